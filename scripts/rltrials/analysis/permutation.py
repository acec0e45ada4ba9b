"""Permutation tests over seeds, whose statistic is the probability of improvement.

On one task these are the exact Mann-Whitney test, ties included, and against a constant the
sign-flip test on signs, which unlike the one on sizes holds its level on skewed scores. The
statistic is a sum of whole numbers, so its null distribution is counted without listing the
arrangements (the shift algorithm of Streitberg and Roehmel, 1986).
"""

from functools import lru_cache, reduce

import numpy as np
from scipy.special import ndtr

from rltrials.analysis.samples import Array, Sample, wins

MAX_OPERATIONS = 2e8
"""Past this, at about 75 seeds a side on one task, the normal approximation takes over."""


def p_greater(a: Sample, b: Sample) -> float:
    """The one-sided p-value for `a` scoring higher than `b`.

    Scores are only ever compared within a task. A seed moves with all its tasks, unless these
    are independent, when each task is permuted by itself.
    """
    if a.constant and b.constant:
        return 1.0
    if a.constant or b.constant:
        signs = (2 * wins(a.scores, b.scores) - 1).reshape(a.scores.shape[1], -1).astype(int)
        return _sign_flip_p(signs.ravel() if a.independent_tasks else signs.sum(axis=0))
    pooled = np.concatenate([a.scores, b.scores])
    ranks = (2 * wins(pooled, pooled).sum(axis=2)).astype(int)
    return _rank_sum_p(ranks if a.independent_tasks else ranks.sum(axis=0)[None], len(a.scores))


def _sign_flip_p(net_wins: Array) -> float:
    """The chance that whole numbers sum to as much when each one's sign is a coin toss."""
    sizes = np.abs(net_wins[net_wins != 0])
    chances = np.zeros(sizes.sum() + 1)
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size]
        chances /= 2
    return min(1.0, float(chances[net_wins[net_wins > 0].sum() :].sum()))


def _rank_sum_p(ranks: Array, chosen: int) -> float:
    """The chance that random `chosen` of each row of ranks sum to as much as the first ones."""
    ranks = ranks - ranks.min(axis=1, keepdims=True)
    observed, seeds = ranks[:, :chosen].sum(), ranks.shape[1]
    if seeds * chosen * float(ranks.sum()) > MAX_OPERATIONS:
        expected = chosen * ranks.mean(axis=1).sum()
        variance = chosen * (seeds - chosen) / (seeds - 1) * ranks.var(axis=1).sum()
        return float(ndtr((expected + 1 - observed) / np.sqrt(variance)))
    strata = tuple(sorted(map(tuple, np.sort(ranks, axis=1).tolist())))
    return min(1.0, float(_total_sums(strata, chosen)[observed:].sum()))


@lru_cache(maxsize=16)
def _total_sums(strata: tuple[tuple[int, ...], ...], chosen: int) -> Array:
    return reduce(np.convolve, (_subset_sums(ranks, chosen) for ranks in strata))


@lru_cache(maxsize=1024)
def _subset_sums(ranks: tuple[int, ...], chosen: int) -> Array:
    """The chance of each sum of `chosen` of the sorted ranks."""
    width = sum(ranks[-chosen:]) + 1
    ways = np.zeros((chosen + 1, width))
    ways[0, 0] = 1
    for seen, rank in enumerate(ranks):
        # Only the sizes that can still end at `chosen`, and only the sums that they can have.
        fewest, most = max(chosen - len(ranks) + seen, 0), min(seen, chosen - 1)
        start, end = sum(ranks[:fewest]), sum(ranks[seen - most : seen]) + 1
        ways[fewest + 1 : most + 2, start + rank : end + rank] += ways[fewest : most + 1, start:end]
    return ways[chosen] / ways[chosen].sum()
