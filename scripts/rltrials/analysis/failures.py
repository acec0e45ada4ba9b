"""A failure never helps: a claim must hold whatever its arm's failed runs would have scored.

A failed run ranks below every finished one. Without a true floor, its score in the tables is only
an upper bound, which can count against its arm but never for it. And since a failure can also take
away spread or break a tie, a test is repeated with the failed runs at the top.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rltrials.analysis.samples import Array, Sample
from rltrials.analysis.welch import Weighted

LAST = -1e300
"""Below every score, and yet finite, so that failed runs can be put in an order."""
MAX_CASES = 256
"""Past this, the failures are spread over so many tasks that only the extremes are tried."""


def ranked(sample: Sample) -> Sample:
    """As a comparison of ranks sees it."""
    return replace(sample, scores=np.where(sample.lost, LAST, sample.scores))


def lowest_ranks(sample: Sample) -> Iterator[Sample]:
    """With the failed runs below even the other arm's, in each way that ties could have fallen."""
    lost, scores = sample.lost, sample.scores
    if not lost.any():
        yield sample
        return
    order = np.cumsum(lost, axis=0)
    yield replace(sample, scores=np.where(lost, LAST * (1 + order), scores))
    yield replace(sample, scores=np.where(lost, 2 * LAST, scores))


def extreme_ranks(sample: Sample) -> Iterator[Sample]:
    for (raised,) in _raised([sample]):
        ends = np.where(raised, -LAST, 2 * LAST)
        yield replace(sample, scores=np.where(sample.lost, ends, sample.scores))


def largest_p(test: Callable[[Weighted], float], weighted: Weighted, side: int = 0) -> float:
    """Of a test on means that favours the arms whose weights have this sign, or with 0 all."""
    samples = [sample for _, sample in weighted]
    favoured = [i for i, (w, it) in enumerate(weighted) if w * side >= 0 and it.lost.any()]
    if not all(samples[index].true_floor for index in favoured):
        return 1.0
    seen = np.concatenate([sample.scores for sample in samples]).max(axis=0)
    best = samples[0].best if math.isfinite(samples[0].best) else seen
    found = []
    for masks in _raised([samples[index] for index in favoured]):
        case = list(weighted)
        for index, raised in zip(favoured, masks, strict=True):
            weight, sample = weighted[index]
            case[index] = weight, replace(sample, scores=np.where(raised, best, sample.scores))
        found.append(test(case))
    return max(found)


def _raised(samples: Sequence[Sample]) -> Iterator[list[Array]]:
    """Each choice of failed runs to put at the top. Those on one task are interchangeable."""
    places = []  # Of each failed score, among the failed runs of its arm and task.
    for sample in samples:
        runs = sample.lost if sample.independent_tasks else sample.lost.any(axis=1, keepdims=True)
        places.append(np.cumsum(runs, axis=0) * runs)
    counts = [count for own in places for count in own.max(axis=0).tolist()]
    choices = product(*(range(count + 1) for count in counts))
    few = math.prod(count + 1 for count in counts) <= MAX_CASES
    for choice in choices if few else ([0] * len(counts), counts):
        limits = iter(choice)
        yield [
            sample.lost & (own <= [next(limits) for _ in own.T])
            for sample, own in zip(samples, places, strict=True)
        ]
