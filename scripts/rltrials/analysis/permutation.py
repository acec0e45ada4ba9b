"""Permutation tests over seeds, whose statistic is the probability of improvement.

On one task these are the exact Mann-Whitney test, ties included, and against a constant the
sign-flip test on signs, which unlike the one on sizes holds its level on skewed scores. The
statistic is a sum of whole numbers, so its null distribution is counted without listing the
arrangements (the shift algorithm of Streitberg and Roehmel, 1986).
"""

import math
from collections.abc import Iterator
from functools import lru_cache, reduce

import numpy as np
from scipy.special import ndtr

from rltrials.analysis.samples import Array, Sample, sizes, wins

MAX_OPERATIONS = 2e8
"""Past this, at about 75 seeds a side on one task, the normal approximation takes over."""
Stratum = tuple[tuple[int, ...], int, float]


def p_greater(a: Sample, b: Sample) -> float:
    """The one-sided p-value for `a` scoring higher than `b`.

    Scores are only ever compared within a task. A seed moves with all its tasks, unless these
    are independent, when each task is permuted by itself, and weighs the same as any other.
    """
    if a.constant and b.constant:
        return 1.0
    blocks = list(_blocks(a.scores, b.scores))
    pairs = [len(ours) * len(theirs) for ours, theirs in blocks]
    if a.constant or b.constant:
        net_wins = []
        for (ours, theirs), weight in zip(blocks, _weights(pairs, 64), strict=True):
            signs = (2 * wins(ours, theirs) - 1).reshape(ours.shape[1], -1).astype(int)
            net_wins.append(round(weight) * (signs if a.independent_tasks else signs.sum(axis=0)))
        return _sign_flip_p(np.concatenate(net_wins, axis=None))
    ranked = []
    for (ours, theirs), weight in zip(blocks, _weights(pairs, 4), strict=True):
        pooled = np.concatenate([ours, theirs])
        ranks = (2 * wins(pooled, pooled).sum(axis=2)).astype(int)
        ranks = ranks if a.independent_tasks else ranks.sum(axis=0)[None]
        ranked.append((ranks - ranks.min(axis=1, keepdims=True), len(ours), weight))
    return _rank_sum_p(ranked)


def _blocks(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    """The scores on each set of tasks that have the same numbers of runs."""
    ours, theirs = sizes(a), sizes(b)
    for n, m in sorted(set(zip(ours.tolist(), theirs.tolist(), strict=True))):
        tasks = (ours == n) & (theirs == m)
        yield a[:n, tasks], b[:m, tasks]


def _weights(pairs: list[int], finest: int) -> list[float]:
    """They make tasks with so many pairs of runs weigh the same, and are whole if that is cheap.

    Rounding them, or a task's weighted sum, leaves the test exact.
    """
    scale = min(math.lcm(*pairs), finest * max(pairs))
    return [scale / count for count in pairs]


def _sign_flip_p(net_wins: Array) -> float:
    """The chance that whole numbers sum to as much when each one's sign is a coin toss."""
    sizes = np.abs(net_wins[net_wins != 0])
    chances = np.zeros(sizes.sum() + 1)
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size]
        chances /= 2
    return min(1.0, float(chances[net_wins[net_wins > 0].sum() :].sum()))


def _rank_sum_p(blocks: list[tuple[Array, int, float]]) -> float:
    """The chance that random `chosen` of each row of ranks sum to as much as the first ones.

    A block has its rows of ranks, `chosen`, and the weight of their sums.
    """
    observed, operations, expected, variance = 0, 0.0, 0.0, 0.0
    strata: list[Stratum] = []
    for ranks, chosen, weight in blocks:
        seeds = ranks.shape[1]
        observed += int(np.rint(weight * ranks[:, :chosen].sum(axis=1)).sum())
        operations += seeds * chosen * float(ranks.sum()) * weight**2
        strata += [(tuple(row), chosen, weight) for row in np.sort(ranks, axis=1).tolist()]
    if operations <= MAX_OPERATIONS:
        return min(1.0, float(_total_sums(tuple(sorted(strata)))[observed:].sum()))
    for ranks, chosen, weight in blocks:
        seeds = ranks.shape[1]
        expected += weight * chosen * ranks.mean(axis=1).sum()
        variance += weight**2 * chosen * (seeds - chosen) / (seeds - 1) * ranks.var(axis=1).sum()
    return float(ndtr((expected + 1 - observed) / np.sqrt(variance)))


@lru_cache(maxsize=16)
def _total_sums(strata: tuple[Stratum, ...]) -> Array:
    def weighted(ranks: tuple[int, ...], chosen: int, weight: float) -> Array:
        chances = _subset_sums(ranks, chosen)
        return np.bincount(np.rint(weight * np.arange(len(chances))).astype(int), chances)

    return reduce(np.convolve, (weighted(*stratum) for stratum in strata))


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
