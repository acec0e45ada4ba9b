"""One run: sample groups, score them on branches, and step the adapter."""

import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import gymnasium
import numpy as np
import torch

from rltrials.api.component import Site
from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.learners.llm import loading
from rltrials.learners.llm.completion import Completion
from rltrials.learners.llm.grpo import loss
from rltrials.learners.llm.grpo.optimizer import Optimizer
from rltrials.learners.llm.grpo.rollouts import Branch, Rollouts
from rltrials.learners.llm.grpo.settings import GRPOSettings
from rltrials.learners.llm.padded_forward import PaddedForward
from rltrials.learners.llm.prefix_tree import PrefixTree
from rltrials.learners.llm.sampling import Sampler

logger = logging.getLogger(__name__)


@dataclass
class Batch:
    """The groups that go through the model together."""

    completions: list[Completion]
    returns: np.ndarray
    """By group and answer."""
    format_rate: float
    logged: list[dict[str, float]]
    """For each answer: its reward under its role's name, and what the environment reported."""
    old: torch.Tensor | None = None
    reference: torch.Tensor | None = None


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
        self._generator = np.random.default_rng(seed)
        model, self.chat = loading.load(settings, site)
        torch.manual_seed(seed)
        self.model = loading.with_new_adapter(model, settings, site)
        self._sampler = Sampler(self.model, settings)
        self._shares_prompts = self._sampler.shares_prompts and not settings.gradient_checkpointing
        if self._sampler.shares_prompts and settings.gradient_checkpointing:
            logger.warning(
                "With gradient_checkpointing, gradients take the slower padded pass, which reads a "
                "prompt once for every answer. Turn it off if memory allows."
            )
        self._optimizer = Optimizer(self.model, settings)
        self._rollouts = Rollouts(env, settings, self._generator)

    def update(self) -> dict[str, float]:
        settings = self._settings
        # Only the odd model draws from torch's generators; this spares saving them.
        torch.manual_seed(int(self._generator.integers(2**63)))
        with loading.out_of_memory(
            f"Lower learner.groups (now {settings.groups}; `accumulation` makes up for it), "
            f"group_size ({settings.group_size}) or max_new_tokens ({settings.max_new_tokens}), "
            "or set `gradient_checkpointing: true`."
        ):
            batches, total = [], 0.0
            for _ in range(settings.accumulation):
                forward = self._forward()
                batches.append(self._collect(forward))
                total += self._backward(batches[-1], forward)
            lengths = [len(each.decided) for batch in batches for each in batch.completions]
            divisor = loss.divisor(lengths, settings)
            norm = self._optimizer.step(divisor, self._learning_rate)
            for _ in range(settings.iterations - 1):
                for batch in batches:
                    self._backward(batch, self._forward())
                self._optimizer.step(divisor, self._learning_rate)
        returns = np.concatenate([batch.returns for batch in batches])
        row = {
            "reward": float(returns.mean()),
            "reward_sd": float(returns.std(axis=1, ddof=1).mean()),
            "loss": total / divisor,
            "flat_groups": float(loss.is_flat(returns).mean()),
            "format_rate": fmean(batch.format_rate for batch in batches),
            "answer_tokens": fmean(lengths),
            "gradient_norm": norm or 0.0,
            "learning_rate": self._learning_rate,
            **_means([row for batch in batches for row in batch.logged]),
        }
        self._count(returns)
        return row

    def state(self) -> bytes:
        state = {
            "steps": self._steps,
            "flat_groups": self._flat_groups,
            "generator": self._generator.bit_generator.state,
            "episodes": self._rollouts.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }
        torch.save(state, buffer := io.BytesIO())
        return buffer.getvalue()

    def restore(self, state: bytes) -> None:
        saved = torch.load(io.BytesIO(state), map_location="cpu", weights_only=True)
        self._steps, self._flat_groups = saved["steps"], saved["flat_groups"]
        self._generator.bit_generator.state = saved["generator"]
        self._rollouts.load_state_dict(saved["episodes"])
        self._optimizer.load_state_dict(saved["optimizer"])

    def snapshot(self, folder: Path) -> None:
        # Left to guess about embeddings, peft would ask the hub.
        self.model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # peft's blank model card.

    def close(self) -> None:
        self._rollouts.close()

    @property
    def _learning_rate(self) -> float:
        decay = self._steps / self._budget if self._settings.schedule == "linear" else 0
        return self._settings.learning_rate * (1 - decay)

    def _forward(self) -> PrefixTree | PaddedForward:
        return PrefixTree(self.model) if self._shares_prompts else PaddedForward(self.model)

    def _completions(self, prompts: Sequence[Prompt], each: int) -> list[Completion]:
        choice_only = self._settings.train_on == "choice"
        questions = [self.chat.tokenize(prompt, choice_only) for prompt in prompts]
        return [Completion(self.chat, it, self._generator) for it in questions for _ in range(each)]

    def _collect(self, forward: PrefixTree | PaddedForward) -> Batch:
        size = self._settings.group_size
        completions = self._completions(self._rollouts.prompts, each=size)
        if isinstance(forward, PrefixTree):
            # With gradients on, so that the loss can use this same pass over the prompts.
            forward.read([completion.question.tokens for completion in completions[::size]])
            self._sampler.write(completions, forward)
        else:
            self._sampler.write(completions)
        answers = [completion.answer() for completion in completions]
        groups = [answers[start : start + size] for start in range(0, len(answers), size)]
        tried = self._rollouts.play(groups, self._respond)
        return Batch(
            completions,
            returns=np.array([[branch.earned for branch in group] for group in tried]),
            format_rate=fmean(branch.valid for group in tried for branch in group),
            logged=[_logged(branch) for group in tried for branch in group],
        )

    def _respond(self, prompts: Sequence[Prompt]) -> list[Answer]:
        completions = self._completions(prompts, each=1)
        # Repeated prompts can multiply the answers, but memory was sized for one batch of them.
        size = self._settings.groups * self._settings.group_size
        for start in range(0, len(completions), size):
            self._sampler.write(completions[start : start + size])
        return [completion.answer() for completion in completions]

    def _backward(self, batch: Batch, forward: PrefixTree | PaddedForward) -> float:
        """Add the batch's gradients, and return its summed loss."""
        settings = self._settings
        flat = loss.is_flat(batch.returns).repeat(settings.group_size)
        # A flat group has no advantages, but those two terms are what can make it vary again.
        regularised = settings.kl_coef > 0 or settings.entropy_coef > 0
        kept = [
            index
            for index, completion in enumerate(batch.completions)
            if completion.decided and (regularised or not flat[index])
        ]
        if not kept:
            return 0.0
        completions = [batch.completions[index] for index in kept]
        if settings.kl_coef and batch.reference is None:
            with torch.no_grad(), self.model.disable_adapter():
                untrained = loss.score(self._forward(), completions, settings.temperature)
            batch.reference = untrained.log_probabilities
        self.model.train(settings.gradient_checkpointing)  # It only acts in training mode.
        scores = loss.score(forward, completions, settings.temperature)
        if batch.old is None:
            batch.old = scores.log_probabilities.detach()
        advantages = loss.advantages(batch.returns, settings).ravel()[kept].tolist()
        lengths = [len(completion.decided) for completion in completions]
        total = loss.summed_loss(scores, batch.old, batch.reference, advantages, lengths, settings)
        self._optimizer.backward(total)
        self.model.eval()
        return total.item()

    def _count(self, returns: np.ndarray) -> None:
        self._steps += len(returns)
        self._flat_groups += int(loss.is_flat(returns).sum())
        enough_seen = self._steps >= min(20, self._budget)
        if enough_seen and self._flat_groups > self._steps / 2 and not self._warned:
            self._warned = True
            logger.warning(
                "In %d of %d groups all answers earned the same, so there was nothing to learn "
                "from. Unless the task is solved, raise temperature, entropy_coef or group_size.",
                self._flat_groups,
                self._steps,
            )


def _logged(branch: Branch) -> dict[str, float]:
    by_role = {} if branch.role == Prompt.role else {f"{branch.role}_reward": branch.earned}
    return by_role | branch.logged


def _means(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    """Each key's mean over the rows that have it."""
    keys = sorted({key for row in rows for key in row})
    return {key: fmean(row[key] for row in rows if key in row) for key in keys}
