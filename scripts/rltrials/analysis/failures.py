"""A failure never helps: a claim must hold whatever its arm's failed runs would have scored.

A failed run ranks below every finished one. Without a true floor, its score in the tables is only
an upper bound, which can count against its arm but never for it. And since a failure can also take
away spread or break a tie, a test is repeated with the failed runs at the top.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Array, Sample
from rltrials.analysis.welch import Contrast, Weighted, improvement_contrast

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


def brunner_munzel_p(a: Sample, b: Sample) -> float:
    """The one-sided p-value for a probability of improvement above 1/2, or 0 if there is none.

    A constant has none, and nor have arms whose scores do not overlap.
    """
    ends = [np.where(raised, -LAST, 2 * LAST) for (raised,) in _raised([a])]
    if a.strata > 1 and a.lost.any():  # Amid its arm, a run leaves the fewest degrees of freedom.
        ends += list(np.nanquantile(ranked(a).scores, [0.5, 0.75, 1], axis=0, method="higher"))
    cases = (replace(a, scores=np.where(a.lost, end, a.scores)) for end in ends)
    contrasts = [improvement_contrast(case, b) for case in cases if a.seeds and b.seeds]
    varying = _with_least_df([contrast for contrast in contrasts if contrast.error > 1e-12])
    return max((contrast.p_above(0.5) for contrast in varying), default=0.0)


def welch_p(
    weighted: Weighted, bound: float, questions: QuestionSpread | None, two_sided: bool = False
) -> float:
    """The one-sided p-value for a contrast of means above a bound.

    That favours the arms with a positive weight, or all of them if it is half of a claim.
    """
    return max((it.p_above(bound) for it in _cases(weighted, questions, two_sided)), default=1.0)


def welch_low(
    weighted: Weighted, tail: float, questions: QuestionSpread | None, two_sided: bool = False
) -> float:
    """The bound at which `welch_p` equals `tail`."""
    lows = (it.low(tail) for it in _cases(weighted, questions, two_sided))
    return min(lows, default=-math.inf)


def _cases(weighted: Weighted, questions: QuestionSpread | None, two_sided: bool) -> list[Contrast]:
    """Each way in which the failed runs must be tried, or none if their floor is unknown."""
    failed = [i for i, (w, it) in enumerate(weighted) if (w > 0 or two_sided) and it.lost.any()]
    samples = [weighted[index][1] for index in failed]
    if not all(sample.true_floor for sample in samples):
        return []
    seen = np.concatenate([sample.scores for _, sample in weighted])
    # With no best possible score, the top is as far above the best seen as the floor is below.
    best = weighted[0][1].best
    top = best if math.isfinite(best) else 2 * np.nanmax(seen, axis=0) - np.nanmin(seen, axis=0)
    # A few failures understate their rate, and a t test does not know that.
    worse = [(w, _one_more(it) if i in failed else it) for i, (w, it) in enumerate(weighted)]
    contrasts = [Contrast.of(worse, questions)] if failed else []
    for masks in _raised(samples):
        case = list(weighted)
        for index, sample, raised in zip(failed, samples, masks, strict=True):
            case[index] = (
                case[index][0],
                replace(sample, scores=np.where(raised, top, sample.scores)),
            )
        contrasts.append(Contrast.of(case, questions))
    return _with_least_df(contrasts)


def _one_more(sample: Sample) -> Sample:
    """With its best run failed too, on each task that has a failure."""
    scores, runs = sample.scores, sample.runs
    best = np.arange(len(runs))[:, None] == np.nanargmax(runs, axis=0)
    worst = np.nanmin(scores, axis=0)
    return replace(sample, scores=np.where(best & sample.lost.any(axis=0), worst, scores))


def _with_least_df(contrasts: Sequence[Contrast]) -> list[Contrast]:
    df = min((contrast.df for contrast in contrasts), default=1)
    return [replace(contrast, df=df) for contrast in contrasts]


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
