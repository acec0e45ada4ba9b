"""Writes answers with a model."""

import logging
from collections.abc import Sequence

import torch

from rltrials.errors import Diverged
from rltrials.learners.llm.grpo.chat import Tokens
from rltrials.learners.llm.grpo.draft import Draft
from rltrials.learners.llm.grpo.loading import Model
from rltrials.learners.llm.grpo.plain import PlainPass
from rltrials.learners.llm.grpo.settings import GRPO
from rltrials.learners.llm.grpo.tree import TokenTree, obstacle


def log_probabilities(
    logits: torch.Tensor, masks: Sequence[Tokens], temperature: float
) -> torch.Tensor:
    """The policy, for sampling and for the loss alike. An empty mask allows every token."""
    if any(masks):
        barred = torch.zeros_like(logits, dtype=torch.bool)
        for row, mask in enumerate(masks):
            if mask:
                barred[row] = True
                barred[row, list(mask)] = False
        logits = logits.masked_fill(barred, -torch.inf)
    return (logits / temperature).log_softmax(-1)


def entropy(log_probabilities: torch.Tensor) -> torch.Tensor:
    # The floor keeps a barred token's 0 * -inf out of the value and of its gradient.
    return -(log_probabilities.exp() * log_probabilities.clamp(min=-1e4)).sum(-1)


class Sampler:
    def __init__(self, model: Model, settings: GRPO) -> None:
        self._model = model
        self._settings = settings
        self.shares_prompts = obstacle(model) is None
        if not self.shares_prompts:
            logging.getLogger(__name__).warning(
                "Using the slower plain pass, which reads a prompt once for every answer: %s.",
                obstacle(model),
            )

    @torch.no_grad()
    def write(self, drafts: Sequence[Draft], tree: TokenTree | None = None) -> None:
        """Finish the drafts, starting from what `tree` has already read."""
        if not self.shares_prompts:
            PlainPass(self._model).write(drafts, self._pick)
            return
        tree = tree.fork() if tree else TokenTree(self._model)
        while True:
            for draft in drafts:
                draft.write_forced()
            if not (drafts := [draft for draft in drafts if not draft.done]):
                return
            contexts = [draft.context for draft in drafts]
            self._pick(drafts, tree.logits(contexts, [[-1]] * len(drafts)))

    def _pick(self, drafts: Sequence[Draft], logits: torch.Tensor) -> None:
        """Add one token to each draft."""
        if logits.isnan().any() or logits.isposinf().any():
            raise Diverged(
                "The model's output is no longer finite. "
                "Lower learner.learning_rate, or use a precision other than fp16."
            )
        masks = [draft.allowed for draft in drafts]
        chances = log_probabilities(logits, masks, self._settings.temperature).exp()
        # A forced token takes no random number, so that both passes write the same answers.
        draws = [
            draft.generator.random() if draft.generator and len(mask) != 1 else None
            for draft, mask in zip(drafts, masks, strict=True)
        ]
        for draft, row, token in zip(drafts, logits, self._draw(chances, draws), strict=True):
            if len(draft.openings) > 1:
                doubt = entropy(row[list(draft.openings)].log_softmax(-1))
                draft.entropy = (draft.entropy or 0.0) + float(doubt)
            draft.write(token)

    def _draw(self, chances: torch.Tensor, draws: Sequence[float | None]) -> list[int]:
        """Invert each row's distribution at its uniform draw; without one, take the likeliest."""
        likeliest = chances.argmax(-1).tolist()
        if all(draw is None for draw in draws):
            return likeliest
        if self._settings.top_p < 1:
            ranked, order = chances.sort(descending=True)
            beyond = ranked.cumsum(-1) - ranked >= self._settings.top_p
            chances = chances.scatter(-1, order, ranked.masked_fill(beyond, 0))
        totals = chances.cpu().double().cumsum(-1)
        return [
            best if draw is None else int(torch.searchsorted(total, draw * total[-1], right=True))
            for best, total, draw in zip(likeliest, totals, draws, strict=True)
        ]
