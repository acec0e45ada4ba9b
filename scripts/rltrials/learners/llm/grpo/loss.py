"""The objective: GRPO (Shao et al. 2024), Dr. GRPO (Liu et al. 2025) or DAPO (Yu et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rltrials.learners.llm.completion import Completion
from rltrials.learners.llm.grpo.settings import GRPOSettings
from rltrials.learners.llm.padded_forward import PaddedForward
from rltrials.learners.llm.prefix_tree import PrefixTree
from rltrials.learners.llm.sampling import entropy, log_probabilities


@dataclass(frozen=True)
class Scores:
    """One value for each token that the model picked, answer after answer."""

    log_probabilities: torch.Tensor
    entropies: torch.Tensor


def score(
    forward: PrefixTree | PaddedForward, completions: Sequence[Completion], temperature: float
) -> Scores:
    sequences, places, masks, tokens = [], [], [], []
    for completion in completions:
        places.append([len(completion.question.tokens) - 1 + place for place in completion.decided])
        # Nothing after an answer's last decision needs to be read.
        sequences.append(completion.context[: places[-1][-1] + 1])
        masks += [completion.masks[place] for place in completion.decided]
        tokens += [[completion.tokens[place]] for place in completion.decided]
    policy = log_probabilities(forward.logits(sequences, places), masks, temperature)
    picked = policy.gather(1, torch.tensor(tokens, device=policy.device))
    return Scores(picked.squeeze(1), entropy(policy))


def advantages(returns: np.ndarray, settings: GRPOSettings) -> np.ndarray:
    """How much better each answer did than its group: (groups, answers). Zero in a flat group."""
    centred = returns - returns.mean(axis=1, keepdims=True)
    if settings.scale_rewards == "group":
        centred /= returns.std(axis=1, ddof=1, keepdims=True) + 1e-4
    return np.where(is_flat(returns)[:, None], 0.0, centred)


def is_flat(returns: np.ndarray) -> np.ndarray:
    return np.ptp(returns, axis=1) < 1e-9


def summed_loss(
    new: Scores,
    old: torch.Tensor,
    reference: torch.Tensor | None,
    advantages: Sequence[float],
    lengths: Sequence[int],
    settings: GRPOSettings,
) -> torch.Tensor:
    """The loss of some answers, still to be divided by the `divisor` of the whole update.

    `old` and `reference` are the tokens' log-probabilities when sampled and before training.
    """
    counts = torch.tensor(lengths, device=old.device)
    advantage = old.new_tensor(advantages).repeat_interleave(counts)
    ratio = (new.log_probabilities - old).exp()
    clipped = ratio.clamp(1 - settings.clip_low, 1 + settings.clip_high)
    losses = -torch.min(ratio * advantage, clipped * advantage)
    if reference is not None:
        gap = reference - new.log_probabilities
        losses = losses + settings.kl_coef * ratio * (gap.exp() - gap - 1)
    if settings.entropy_coef:
        losses = losses - settings.entropy_coef * new.entropies
    if settings.loss == "grpo":
        losses = losses / counts.repeat_interleave(counts)
    return losses.sum()


def divisor(lengths: Sequence[int], settings: GRPOSettings) -> int:
    """From the lengths of all answers of an update, those of flat groups included."""
    return {
        "grpo": len(lengths),
        "dr_grpo": len(lengths) * settings.max_new_tokens,
        "dapo": max(sum(lengths), 1),
    }[settings.loss]
