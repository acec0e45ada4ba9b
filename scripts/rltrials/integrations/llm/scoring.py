"""The log-probabilities of tokens and of whole choices, for sampling and for the loss alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from rltrials.integrations.llm.chat import TokenizedPrompt, Tokens
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import PrefixTree

CHUNK_TOKENS = 64

Forward = PrefixTree | PaddedForward


@dataclass(frozen=True)
class Scores:
    """One value for each decision of the model, answer after answer."""

    log_probabilities: torch.Tensor
    entropies: torch.Tensor | None
    """Only where they were asked for."""


class _Picks(NamedTuple):
    """The tokens of a sequence that are to be scored."""

    sequence: Tokens
    places: Sequence[int]
    masks: Sequence[Tokens]


def log_probabilities(
    logits: torch.Tensor, masks: Sequence[Tokens], temperature: float
) -> torch.Tensor:
    """The policy. An empty mask allows every token."""
    if any(masks):
        rows, tokens = torch.tensor([(row, it) for row, mask in enumerate(masks) for it in mask]).T
        barred = torch.zeros_like(logits, dtype=torch.bool)
        barred[rows.unique()] = True
        barred[rows, tokens] = False
        logits = logits.masked_fill(barred, -torch.inf)
    return (logits if temperature == 1 else logits / temperature).log_softmax(-1)


def entropy(log_probabilities: torch.Tensor) -> torch.Tensor:
    # The floor keeps a barred token's 0 * -inf out of the value and of its gradient.
    return -(log_probabilities.exp() * log_probabilities.clamp(min=-1e4)).sum(-1)


def score(
    forward: Forward, completions: Sequence[Completion], temperature: float, entropies: bool = False
) -> Scores:
    """Of the decisions in finished answers: a choice drawn whole, and then the tokens picked."""
    picks = [
        _Picks(
            it.context,
            [len(it.question.tokens) + place for place in it.decided],
            [it.masks[place] for place in it.decided],
        )
        for it in completions
    ]
    tokens = _score_tokens(forward, picks, temperature, entropies)
    chosen = [it for it in completions if it.choice is not None]
    if not chosen:
        return tokens
    policies = {
        question: log_probabilities(likelihoods(forward, question), (), temperature)
        for question in dict.fromkeys(it.question for it in chosen)
    }

    def joined(of_tokens: torch.Tensor, of_choices: list[torch.Tensor]) -> torch.Tensor:
        parts, choices = [], iter(of_choices)
        own_tokens = of_tokens.split([len(it.places) for it in picks])
        for completion, own in zip(completions, own_tokens, strict=True):
            parts += [own] if completion.choice is None else [next(choices)[None], own]
        return torch.cat([part for part in parts if len(part)])

    return Scores(
        joined(tokens.log_probabilities, [policies[it.question][it.choice] for it in chosen]),
        None
        if tokens.entropies is None
        else joined(tokens.entropies, [entropy(policies[it.question]) for it in chosen]),
    )


def likelihoods(forward: Forward, question: TokenizedPrompt) -> torch.Tensor:
    """The log-likelihood of each ranked choice, less that of the tokens which all start with."""
    choices, start = question.ranked, len(question.tokens)
    shared = [len(set(column)) == 1 for column in zip(*choices, strict=False)]
    first = [*shared, False].index(False)
    rows: dict[Tokens, int] = {}  # Choices that start alike have those tokens scored once.
    picks, paths = [], []
    for choice in choices:
        prefixes = [choice[: place + 1] for place in range(first, len(choice))]
        new = [start + len(prefix) - 1 for prefix in prefixes if prefix not in rows]
        picks.append(_Picks(question.tokens + choice, new, [()] * len(new)))
        paths.append([rows.setdefault(prefix, len(rows)) for prefix in prefixes])
    values = _score_tokens(forward, picks, temperature=1, entropies=False).log_probabilities
    return torch.stack([values[path].sum() for path in paths])


def _score_tokens(
    forward: Forward, picks: Sequence[_Picks], temperature: float, entropies: bool
) -> Scores:
    """The logits exist for CHUNK_TOKENS tokens at a time, and none are kept for the gradient."""
    if not (picks := [it for it in picks if it.places]):
        return Scores(torch.empty(0), torch.empty(0) if entropies else None)
    masks = [mask for it in picks for mask in it.masks]
    tokens = [[it.sequence[place]] for it in picks for place in it.places]
    states = forward.hidden(
        [it.sequence[: it.places[-1]] for it in picks],  # Nothing after the last is read.
        [[place - 1 for place in it.places] for it in picks],
    )
    picked, doubts = [], []
    for index, hidden in enumerate(states.split(CHUNK_TOKENS)):
        chunk = slice(index * CHUNK_TOKENS, (index + 1) * CHUNK_TOKENS)
        leaf = hidden.detach().requires_grad_(hidden.requires_grad)
        policy = log_probabilities(forward.head(leaf), masks[chunk], temperature)
        values = policy.gather(1, torch.tensor(tokens[chunk], device=policy.device)).squeeze(1)
        picked.append(_attach(values, leaf, hidden))
        if entropies:
            doubts.append(_attach(entropy(policy), leaf, hidden))
        del policy, values
    return Scores(torch.cat(picked), torch.cat(doubts) if entropies else None)


def _attach(values: torch.Tensor, leaf: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
    """The same values with the same gradient, in a graph that holds no logits.

    The head is frozen, and each value depends on one row of `leaf`, a detached `hidden`. So its
    gradient can be taken now, and is no larger than that row.
    """
    if not hidden.requires_grad:
        return values.detach()
    (slope,) = torch.autograd.grad(values.sum(), leaf, retain_graph=True)
    return values.detach() + ((hidden - leaf.detach()).float() * slope.float()).sum(-1)
