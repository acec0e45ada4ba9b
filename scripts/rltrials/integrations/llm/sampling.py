"""Writes answers with a model."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import torch

from rltrials.errors import Diverged
from rltrials.integrations.llm.chat import TokenizedPrompt
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.loading import Model
from rltrials.integrations.llm.packed_decoder import SHORTEST_ANSWER, PackedDecoder, can_pack
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import PrefixTree, unsupported_reason
from rltrials.integrations.llm.scoring import Forward, entropy, likelihoods, log_probabilities
from rltrials.integrations.llm.settings import ModelSettings

_prompt_tokens = attrgetter("tokens")


class Sampler:
    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._model = model
        self._settings = settings
        self.shares_prompts = unsupported_reason(model) is None
        if not self.shares_prompts:
            logging.getLogger(__name__).warning(
                "Using the slower padded pass, which reads a prompt once for every answer: %s.",
                unsupported_reason(model),
            )

    @cached_property
    def _packed(self) -> PackedDecoder | None:
        return PackedDecoder(self._model) if can_pack(self._model) else None

    @torch.no_grad()
    def write(
        self, completions: Sequence[Completion], tree: PrefixTree | None = None
    ) -> PrefixTree | None:
        """Finish the completions, starting from what `tree` has read. Returns all that was read."""
        self.choose(completions, tree)
        if not self.shares_prompts:
            self._write_padded(completions)
            return None
        pays_back = any(it.question.free_tokens >= SHORTEST_ANSWER for it in completions)
        packed = self._packed if pays_back else None
        if packed:
            packed.read_adapter()
        tree = (tree or PrefixTree(self._model)).fork(packed)
        while True:
            for completion in completions:
                completion.write_forced()
            completions = [completion for completion in completions if not completion.done]
            if not completions:
                return tree
            contexts = [completion.context for completion in completions]
            self._pick(completions, tree.logits(contexts))

    @torch.no_grad()
    def choose(self, completions: Sequence[Completion], tree: PrefixTree | None = None) -> None:
        """Draw the choice of each completion that still awaits one by likelihood."""
        waiting = [it for it in completions if it.question.ranked and it.choice is None]
        questions = sorted(dict.fromkeys(it.question for it in waiting), key=_prompt_tokens)
        policies: dict[TokenizedPrompt, torch.Tensor] = {}
        # A tree for each prompt, since every token attends over its whole row, masked or not.
        for _, alike in groupby(questions, key=_prompt_tokens):
            forward: Forward = PaddedForward(self._model)
            if self.shares_prompts:
                forward = tree.fork() if tree else PrefixTree(self._model)
            policies |= {question: likelihoods(forward, question) for question in alike}
        for completion in waiting:
            _require_finite(logits := policies[completion.question])
            policy = log_probabilities(logits, (), self._settings.temperature)
            draw = completion.generator.random() if completion.generator else None
            (completion.choice,) = self._draw(policy.exp()[None], [draw])
            completion.log_probabilities.append(float(policy[completion.choice]))
            completion.entropies.append(float(entropy(policy)))
            completion.entropy = float(entropy(logits.log_softmax(-1)))

    def _write_padded(self, completions: Sequence[Completion]) -> None:
        for completion in completions:
            if completion.choice is not None:
                completion.write_forced()
        if unfinished := [completion for completion in completions if not completion.done]:
            PaddedForward(self._model).write(unfinished, self._pick)

    def _pick(self, completions: Sequence[Completion], logits: torch.Tensor) -> None:
        """Add one token to each completion."""
        _require_finite(logits)
        masks = [completion.allowed for completion in completions]
        policy = log_probabilities(logits, masks, self._settings.temperature)
        # A forced token takes no random number, so that both passes write the same answers.
        draws = [
            completion.generator.random() if completion.generator and len(mask) != 1 else None
            for completion, mask in zip(completions, masks, strict=True)
        ]
        tokens = self._draw(policy.exp(), draws)
        picked, entropies = policy[range(len(tokens)), tokens].tolist(), entropy(policy).tolist()
        for index, (completion, row) in enumerate(zip(completions, logits, strict=True)):
            if len(masks[index]) != 1:
                completion.log_probabilities.append(picked[index])
                completion.entropies.append(entropies[index])
            if len(completion.openings) > 1:
                doubt = entropy(row[list(completion.openings)].log_softmax(-1))
                completion.entropy = (completion.entropy or 0.0) + float(doubt)
            completion.write(tokens[index])

    def _draw(self, chances: torch.Tensor, draws: Sequence[float | None]) -> list[int]:
        """Invert each row's distribution at its uniform draw; without one, take the likeliest."""
        likeliest = chances.argmax(-1).tolist() if None in draws else [0] * len(draws)
        if all(draw is None for draw in draws):
            return likeliest
        if self._settings.top_p < 1:
            ranked, order = chances.sort(descending=True)
            beyond = ranked.cumsum(-1) - ranked >= self._settings.top_p
            chances = chances.scatter(-1, order, ranked.masked_fill(beyond, 0))
        totals = chances.cpu().cumsum(-1, dtype=torch.float64)
        return [
            best if draw is None else int(torch.searchsorted(total, draw * total[-1], right=True))
            for best, total, draw in zip(likeliest, totals, draws, strict=True)
        ]


def _require_finite(logits: torch.Tensor) -> None:
    if not logits.max() < torch.inf:  # A NaN fails this too.
        raise Diverged(
            "The model's output is no longer finite. "
            "Lower learner.learning_rate, or use a precision other than fp16."
        )
