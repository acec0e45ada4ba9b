"""One run: sample groups, score them on branches, and step the adapter."""

import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast

import gymnasium
import numpy as np
import torch

from rltrials.api.component import Site
from rltrials.api.text import Prompt, TextEnv
from rltrials.errors import UserError
from rltrials.integrations.dataset.rewards import TrainerState
from rltrials.integrations.llm import loading, snapshots
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.grpo import loss
from rltrials.integrations.llm.grpo.optimizer import Optimizer
from rltrials.integrations.llm.grpo.rollouts import Branch, Rollouts, in_conversation
from rltrials.integrations.llm.grpo.samples import (
    Trajectory,
    describe,
    logged,
    returns_of,
    samples_of,
    transcripts,
)
from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import PrefixTree
from rltrials.integrations.llm.sampling import Sampler
from rltrials.integrations.llm.scoring import Forward, Scores, score
from rltrials.storage.runs import TrainingAnswers

logger = logging.getLogger(__name__)

KL_EVERY = 10
"""Updates between two measurements of the KL divergence, where the loss does not need it."""

T = TypeVar("T")


@dataclass
class Update:
    """What one update has gathered so far."""

    minibatches: list[list[list[Trajectory]]]
    """Each minibatch's samples, in lists that go through the model together."""
    groups: list[list[Branch]] = field(default_factory=list)
    kl: list[torch.Tensor] = field(default_factory=list)
    clipped: int = 0
    """Tokens, over all passes."""


class GRPOTrainer:
    def __init__(
        self, settings: GRPOSettings, env: gymnasium.Env, site: Site, seed: int, steps: int
    ) -> None:
        if not isinstance(env, TextEnv):
            raise TypeError(f"GRPO trains on a TextEnv, not on {type(env).__name__}.")
        self._settings = settings
        self._budget = steps
        self._steps = self._flat_groups = 0
        self._warned = False
        self._state = TrainerState(self._optimizer_steps(steps))
        self._generator = np.random.default_rng(seed)
        self._site, self._seed = site, seed
        self._rollouts = Rollouts(env, settings, self._generator)
        self.warm_start(settings.first_adapter(site))
        self._shares_prompts = self._sampler.shares_prompts and not settings.gradient_checkpointing
        if self._sampler.shares_prompts and settings.gradient_checkpointing:
            logger.warning(
                "With gradient_checkpointing, gradients take the slower padded pass, which reads a "
                "prompt once for every answer. Turn it off if memory allows."
            )

    def warm_start(self, snapshot: Path | None) -> None:
        for name in ("model", "_sampler", "_optimizer", "_start"):  # Two models may not fit.
            vars(self).pop(name, None)
        settings, self._started_from = self._settings, snapshot
        self.model, self.chat = loading.to_train(settings, self._site, snapshot, self._seed)
        if not loading.is_plain(self.model):
            raise UserError(
                "Our GRPO trains plain LoRA on inner layers, and this adapter has more, such as "
                "DoRA or a head of its own. Use `kind: trl`."
            )
        self._sampler = Sampler(self.model, settings)
        self._optimizer = Optimizer(self.model, settings)
        adapted = snapshots.parts(settings, self._site, snapshot)[1]
        weights = [it for it in self.model.parameters() if it.requires_grad and adapted]
        self._start = [(it, it.detach().clone()) for it in weights]
        """Each weight of the adapter and its first value, unless the adapter is new."""

    def update(self) -> dict[str, float]:
        settings = self._settings
        # Only the odd model draws from torch's generators; this spares saving them.
        torch.manual_seed(int(self._generator.integers(2**63)))
        self._state.global_step = self._optimizer_steps(self._steps)
        update = Update([[] for _ in range(settings.minibatches)])
        with loading.out_of_memory(
            "Set learner.gradient_batch to a few answers, lower groups (now "
            f"{settings.groups}; `accumulation` makes up for it), group_size "
            f"({settings.group_size}) or max_new_tokens ({settings.max_new_tokens}), "
            "or set `gradient_checkpointing: true`."
        ):
            total = sum(self._collect(update) for _ in range(settings.accumulation))
            first, *later = update.minibatches * settings.iterations
            norm = self._step(first)
            for minibatch in later:
                for samples in minibatch:
                    self._backward(samples, self._forward(), update)
                self._step(minibatch)
        tokens = sum(sum(_lengths(minibatch)) for minibatch in (first, *later))
        row = {
            **describe(update.groups),
            "loss": total / loss.divisor(_lengths(first), settings),
            **({"kl": torch.cat(update.kl).mean().item()} if update.kl else {}),
            "clip_fraction": update.clipped / max(tokens, 1),
            "gradient_norm": norm or 0.0,
            "learning_rate": self._learning_rate,
            **logged(update.groups),
        }
        self._last_group = update.groups[0]
        self._count(returns_of(update.groups))
        return row

    def training_answers(self) -> TrainingAnswers:
        return transcripts(self._last_group)

    def saves_environments(self) -> bool:
        return not self._state.told_budget

    def state(self) -> bytes:
        state = {
            "steps": self._steps,
            "flat_groups": self._flat_groups,
            "told_budget": self._state.told_budget,
            "generator": self._generator.bit_generator.state,
            "episodes": self._rollouts.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }
        torch.save(state, buffer := io.BytesIO())
        return buffer.getvalue()

    def restore(self, state: bytes) -> None:
        saved = torch.load(io.BytesIO(state), map_location="cpu", weights_only=True)
        self._steps, self._flat_groups = saved["steps"], saved["flat_groups"]
        self._state.told_budget = saved.get("told_budget", False)
        self._generator.bit_generator.state = saved["generator"]
        self._rollouts.load_state_dict(saved["episodes"])
        self._optimizer.load_state_dict(saved["optimizer"])

    def snapshot(self, folder: Path) -> None:
        # Left to guess about embeddings, peft would ask the hub.
        self.model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # peft's blank model card.
        snapshots.keep_base(self._settings, self._site, self._started_from, folder)

    def close(self) -> None:
        self._rollouts.close()

    @property
    def _learning_rate(self) -> float:
        decay = self._steps / self._budget if self._settings.schedule == "linear" else 0
        return self._settings.learning_rate * (1 - decay)

    def _optimizer_steps(self, steps: int) -> int:
        settings = self._settings
        return steps // settings.stride * settings.iterations * settings.minibatches

    def _forward(self) -> Forward:
        return PrefixTree(self.model) if self._shares_prompts else PaddedForward(self.model)

    def _completions(self, prompts: Sequence[Prompt], each: int) -> list[Completion]:
        choice_only = self._settings.train_on == "choice"
        questions = [self.chat.tokenize(prompt, choice_only) for prompt in prompts]
        return [Completion(self.chat, it, self._generator) for it in questions for _ in range(each)]

    def _collect(self, update: Update) -> float:
        """Play a batch of groups, and add the gradients of those in the first minibatch.

        Returns their summed loss.
        """
        settings, forward = self._settings, self._forward()
        played, answers = len(update.groups), settings.stride * settings.group_size
        groups = self._play(forward)
        update.groups += groups
        parts: list[list[Trajectory]] = [[] for _ in update.minibatches]
        by_branch = [own for group in groups for own in samples_of(group, settings)]
        for index, own in enumerate(by_branch, start=played * settings.group_size):
            parts[index * settings.minibatches // answers] += own
        for minibatch, part in zip(update.minibatches, parts, strict=True):
            minibatch.append(part)
        if settings.kl_coef or self._steps // settings.stride % KL_EVERY == 0:
            update.kl += self._kl([it for own in by_branch for it in own if it.completions])
        # The later minibatches are trained after the weights have changed.
        later = [sample for part in parts[1:] for sample in self._with_gradient(part)]
        for sample, values in zip(later, self._log_probabilities(later), strict=True):
            sample.old = values
        return self._backward(parts[0], forward, update)

    def _play(self, forward: Forward) -> list[list[Branch]]:
        size = self._settings.group_size
        completions = self._completions(self._rollouts.prompts, each=size)
        tree = None
        if isinstance(forward, PrefixTree) and self._settings.gradient_batch is None:
            # With gradients on, so that the loss can use this same pass over the prompts, and
            # over the choices that are ranked.
            forward.read(
                [
                    question.tokens + choice[:-1]
                    for question in (completion.question for completion in completions[::size])
                    for choice in question.ranked or [()]
                ]
            )
            tree = forward
        tree = self._sampler.write(completions, tree)

        def respond(prompts: Sequence[Prompt]) -> list[Completion]:
            nonlocal tree
            replies = self._completions(prompts, each=1)
            # A chat's earlier turns are in the tree, so only what is new has to be read.
            tree = tree if all(map(in_conversation, prompts)) else None
            self._sampler.choose(replies, tree)
            # Repeated prompts can multiply the answers, but memory was sized for one batch of them.
            for batch in _batches(replies, len(completions)):
                read = self._sampler.write(batch, tree)
                tree = tree and read
            return replies

        return self._rollouts.play(_batches(completions, size), respond, self._state)

    def _kl(self, samples: Sequence[Trajectory]) -> list[torch.Tensor]:
        """Of each sample's tokens. It also keeps the reference that the loss needs."""
        with self._starting_adapter() if self._start else self.model.disable_adapter():
            references = self._log_probabilities(samples)
        divergences = []
        for sample, reference in zip(samples, references, strict=True):
            sample.reference = reference
            sampled = [value for it in sample.completions for value in it.log_probabilities]
            divergences.append(loss.kl(reference.new_tensor(sampled), reference))
        return divergences

    @contextmanager
    def _starting_adapter(self) -> Iterator[None]:
        """Swapped, since a copy in place would spoil the graph of the pass over the prompts."""
        current = [weight.data for weight, _ in self._start]
        for weight, start in self._start:
            weight.data = start
        try:
            yield
        finally:
            for (weight, _), data in zip(self._start, current, strict=True):
                weight.data = data

    @torch.no_grad()
    def _log_probabilities(self, samples: Sequence[Trajectory]) -> list[torch.Tensor]:
        found: list[torch.Tensor] = []
        for batch in _batches(samples, self._settings.gradient_batch):
            scores = self._score(self._forward(), batch)
            found += scores.log_probabilities.split([sample.length for sample in batch])
        return found

    def _score(self, forward: Forward, samples: Sequence[Trajectory]) -> Scores:
        completions = [completion for sample in samples for completion in sample.completions]
        settings = self._settings
        return score(forward, completions, settings.temperature, settings.entropy_coef > 0)

    def _with_gradient(self, samples: Sequence[Trajectory]) -> list[Trajectory]:
        # A flat group has no advantages, but those two terms are what can make it vary again.
        regularised = self._settings.kl_coef > 0 or self._settings.entropy_coef > 0
        return [it for it in samples if it.completions and (regularised or not it.flat)]

    def _backward(self, samples: Sequence[Trajectory], forward: Forward, update: Update) -> float:
        """Add the samples' gradients, and return their summed loss."""
        settings, total = self._settings, 0.0
        self.model.train(settings.gradient_checkpointing)  # It only acts in training mode.
        for batch in _batches(self._with_gradient(samples), settings.gradient_batch):
            scores, lengths = self._score(forward, batch), [sample.length for sample in batch]
            now = scores.log_probabilities.detach().split(lengths)
            for sample, values in zip(batch, now, strict=True):
                if sample.old is None:
                    sample.old = values
                else:
                    update.clipped += loss.clipped_tokens(
                        values, sample.old, sample.advantage, settings
                    )
            old = _joined([sample.old for sample in batch])
            reference = _joined([it.reference for it in batch]) if settings.kl_coef else None
            advantages = [sample.advantage for sample in batch]
            summed = loss.summed_loss(scores, old, reference, advantages, lengths, settings)
            self._optimizer.backward(summed)
            total += summed.item()
            forward = self._forward()  # The backward pass has used up this one's graph.
        self.model.eval()
        return total

    def _step(self, minibatch: Sequence[Sequence[Trajectory]]) -> float | None:
        divisor = loss.divisor(_lengths(minibatch), self._settings)
        return self._optimizer.step(divisor, self._learning_rate)

    def _count(self, returns: np.ndarray) -> None:
        self._steps += len(returns)
        self._flat_groups += int(loss.is_flat(returns).sum())
        enough_seen = self._steps >= min(20, self._budget)
        if enough_seen and self._flat_groups > self._steps / 2 and not self._warned:
            self._warned = True
            logger.warning(
                "In %d of %d groups all answers earned the same, so there was nothing to learn "
                "from. Unless the task is solved, raise temperature, entropy_coef or group_size. "
                "If the reward is a random draw, set `independent_draws: true`.",
                self._flat_groups,
                self._steps,
            )


def _batches(items: Sequence[T], size: int | None) -> list[Sequence[T]]:
    size = size or len(items) or 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def _lengths(minibatch: Sequence[Sequence[Trajectory]]) -> list[int]:
    return [sample.length for samples in minibatch for sample in samples]


def _joined(parts: Sequence[torch.Tensor | None]) -> torch.Tensor:
    return torch.cat(cast(list[torch.Tensor], parts))
