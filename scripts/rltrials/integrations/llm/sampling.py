"""Writes answers with a model."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import torch

from rltrials.errors import Diverged
from rltrials.integrations.llm.chat import TokenizedPrompt, Tokens
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.loading import Model
from rltrials.integrations.llm.packed_decoder import SHORTEST_ANSWER, PackedDecoder, can_pack
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import PrefixTree, Rows, unsupported_reason
from rltrials.integrations.llm.scoring import Forward, entropy, likelihoods, log_probabilities
from rltrials.integrations.llm.settings import ModelSettings

FEWEST_IN_ROWS = 3
"""With fewer tokens to come, copying the prompts to rows costs more than it saves."""

_LIKELIEST = -1.0
"""In place of a uniform draw."""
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
        """Finish the completions, going on from what `tree` has read. Returns the larger tree."""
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
            tokens = self._pick(completions, tree.logits(contexts))
            # The tree serves choices, whose forced tokens it reads at once, and a few tokens.
            if not any(it.allowed for it in completions) and _room(completions) >= FEWEST_IN_ROWS:
                self._write_rows(completions, Rows(tree, contexts), tokens)

    @torch.inference_mode()
    def _write_rows(
        self, completions: Sequence[Completion], rows: Rows, tokens: torch.Tensor
    ) -> None:
        while going := [row for row, completion in enumerate(completions) if not completion.done]:
            if len(going) < len(completions):
                completions, tokens = [completions[row] for row in going], tokens[rows.keep(going)]
            logits = rows.logits([it.last for it in completions], tokens, _room(completions))
            tokens = self._pick(completions, logits)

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
            _require_finite(float((logits := policies[completion.question]).max()))
            policy = log_probabilities(logits, (), self._settings.temperature)
            draw = completion.generator.random() if completion.generator else _LIKELIEST
            completion.choice = int(self._draw(policy.exp()[None], [draw]))
            completion.log_probabilities.append(float(policy[completion.choice]))
            completion.entropies.append(float(entropy(policy)))
            completion.entropy = float(entropy(logits.log_softmax(-1)))

    def _write_padded(self, completions: Sequence[Completion]) -> None:
        for completion in completions:
            if completion.choice is not None:
                completion.write_forced()
        if unfinished := [completion for completion in completions if not completion.done]:
            PaddedForward(self._model).write(unfinished, self._pick)

    def _pick(self, completions: Sequence[Completion], logits: torch.Tensor) -> torch.Tensor:
        """Add one token to each completion that is not done. Returns the tokens on the device.

        The device gets the draws, and gives back a few numbers for each row in one transfer.
        """
        masks = [it.allowed for it in completions]
        # A forced token takes no random number, so that both passes write the same answers.
        draws = [
            it.generator.random() if it.generator and len(mask) != 1 and not it.done else _LIKELIEST
            for it, mask in zip(completions, masks, strict=True)
        ]
        if any(masks) or max(draws) != _LIKELIEST:
            policy = log_probabilities(logits, masks, self._settings.temperature)
            tokens = self._draw(policy.exp(), draws)
            picked = policy.gather(1, tokens[:, None])[:, 0]
            found = {"peak": logits.amax(-1), "picked": picked, "entropy": entropy(policy)}
        else:
            peak, tokens = logits.max(-1)
            found = {"peak": peak}
        openings = [it.openings for it in completions]
        if max(map(len, openings)) > 1:
            found["doubt"] = _entropies_among(openings, logits)
        table = torch.stack([tokens.float(), *found.values()], 1).tolist()
        for completion, mask, among, row in zip(completions, masks, openings, table, strict=True):
            if completion.done:
                continue
            own = dict(zip(found, row[1:], strict=True))
            _require_finite(own["peak"])
            if completion.generator and len(mask) != 1:
                completion.log_probabilities.append(own["picked"])
                completion.entropies.append(own["entropy"])
            if len(among) > 1:
                completion.entropy = (completion.entropy or 0.0) + own["doubt"]
            completion.write(int(row[0]))
        return tokens

    def _draw(self, chances: torch.Tensor, draws: Sequence[float]) -> torch.Tensor:
        """Invert each row's distribution at its uniform draw."""
        if max(draws) == _LIKELIEST:
            return chances.argmax(-1)
        if self._settings.top_p < 1:
            ranked, order = chances.sort(descending=True)
            beyond = ranked.cumsum(-1) - ranked >= self._settings.top_p
            chances = chances.scatter(-1, order, ranked.masked_fill(beyond, 0))
        precise = torch.float32 if chances.is_mps else torch.float64
        uniform = torch.tensor(draws, dtype=precise)[:, None].to(chances.device, non_blocking=True)
        totals = chances.cumsum(-1, dtype=precise)
        tokens = torch.searchsorted(totals, uniform * totals[:, -1:], right=True)
        tokens = tokens.clamp(max=chances.shape[1] - 1)
        if _LIKELIEST in draws or not chances.is_cpu:
            # A parallel sum may not be monotonic, and so rounding could land on a barred token.
            drawn = (uniform >= 0) & (chances.gather(1, tokens) > 0)
            tokens = tokens.where(drawn, chances.argmax(-1, keepdim=True))
        return tokens[:, 0]


def _room(completions: Sequence[Completion]) -> int:
    return max((it.room for it in completions if not it.done), default=0)


def _entropies_among(openings: Sequence[Tokens], logits: torch.Tensor) -> torch.Tensor:
    most = max(map(len, openings))
    index = torch.tensor([it + (-1,) * (most - len(it)) for it in openings], device=logits.device)
    among = logits.gather(1, index.clamp(min=0)).masked_fill(index < 0, -torch.inf)
    return entropy(among.log_softmax(-1))


def _require_finite(peak: float) -> None:
    if not peak < torch.inf:  # A NaN fails this too.
        raise Diverged(
            "The model's output is no longer finite. "
            "Lower learner.learning_rate, or use a precision other than fp16."
        )
