"""The objective: GRPO (Shao et al. 2024), Dr. GRPO (Liu et al. 2025) or DAPO (Yu et al. 2025)."""

from collections.abc import Sequence

import numpy as np
import torch

from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.integrations.llm.scoring import Scores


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
        losses = losses + settings.kl_coef * ratio * kl(new.log_probabilities, reference)
    if new.entropies is not None:
        losses = losses - settings.entropy_coef * new.entropies
    if settings.loss == "grpo":
        losses = losses / counts.repeat_interleave(counts)
    return losses.sum()


def kl(policy: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """Schulman's estimate for each token, from its two log-probabilities."""
    gap = reference - policy
    return gap.exp() - gap - 1


def clipped_tokens(
    new: torch.Tensor, old: torch.Tensor, advantage: float, settings: GRPOSettings
) -> int:
    """How many tokens of one answer get no gradient from its advantage, because of clipping."""
    ratio = (new - old).exp()
    beyond = ratio > 1 + settings.clip_high if advantage > 0 else ratio < 1 - settings.clip_low
    return int(beyond.sum()) if advantage else 0


def divisor(lengths: Sequence[int], settings: GRPOSettings) -> int:
    """From the lengths of all answers of an update, those of flat groups included."""
    return {
        "grpo": len(lengths),
        "dr_grpo": len(lengths) * settings.max_new_tokens,
        "dapo": max(sum(lengths), 1),
    }[settings.loss]
