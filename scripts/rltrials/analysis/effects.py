"""The effect that each test is about, with the interval that agrees with its verdict.

An interval holds the values that the claim's own test does not reject. `allowed` is the largest
p-value with which the claim passes, after the corrections for other hypotheses and for looks.
Samples have higher better.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from rltrials.analysis.failures import ranked, welch_low
from rltrials.analysis.limits import has_spread, limit_interval
from rltrials.analysis.proportions import improvement_interval
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Array, Sample, improvement, round_for_ties, sizes, wins
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_bounds, ratio_interval
from rltrials.analysis.verdicts import LENIENCE, guarded_p, p_sooner, to_beat, zone
from rltrials.analysis.welch import Contrast, Weighted
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.stats import Effect, Evidence, Interval, Matched


def of_scores(
    hypothesis: Hypothesis,
    weighted: Weighted,
    questions: QuestionSpread | None,
    analysis: Analysis,
    evidence: Evidence,
    allowed: float,
) -> Matched:
    if hypothesis.on_means:
        return Matched(effect=_of_means(hypothesis, weighted, questions, evidence, allowed))
    (_, a), (_, b) = weighted
    return Matched(
        effect=of_ranks(a, b, hypothesis.by, analysis, allowed),
        probability_of_improvement_ci=probability_interval(a, b, 0, analysis, allowed),
    )


def _of_means(
    hypothesis: Hypothesis,
    weighted: Weighted,
    questions: QuestionSpread | None,
    evidence: Evidence,
    allowed: float,
) -> Effect:
    """A t interval, widened as its test is for failed runs or for a limit."""
    tail, value = allowed / evidence.sides, Contrast.of(weighted).value
    thresholds, agreed = zone(hypothesis), False
    if evidence.least_p > allowed * LENIENCE:
        low, high = -math.inf, math.inf
    elif hypothesis.limit is not None:
        low, high = limit_interval(weighted[0][1], tail, questions)
        agreed = not has_spread(weighted[0][1], questions)
    else:
        everyone = evidence.verdict_if_significant in ("equivalent", "interaction")
        low = welch_low(weighted, tail, questions, everyone)
        high = -welch_low([(-weight, it) for weight, it in weighted], tail, questions, everyone)
    return Effect(
        of="mean_difference" if len(weighted) > 1 else "mean",
        value=value,
        ci=_ends(*(_snapped(end, thresholds) for end in (min(low, value), max(high, value)))),
        level=1 - 2 * tail,
        thresholds=sorted(set(filter(math.isfinite, thresholds))),
        agreed=agreed,
    )


def of_ranks(a: Sample, b: Sample, by: float, analysis: Analysis, allowed: float) -> Effect:
    """The median difference between a run of each arm on one task (Hodges and Lehmann, 1963).

    A failed run has a rank but no size. Nor does a size say anything where so many runs tie that
    its interval ends on the threshold. The effect is then the probability of improvement.
    """
    if not (a.lost.any() or b.lost.any()):
        tail = allowed / 2
        low, high = _least_shift(a, b, by, analysis, tail), -_least_shift(b, a, 0, analysis, tail)
        if low != by and high != 0:
            return Effect(
                of="median_difference",
                value=_median_difference(a, b),
                ci=_ends(low, high),
                level=1 - allowed,
                thresholds=sorted({0, by}),
            )
    if improvement(ranked(a), ranked(b)) < 0.5:
        by = 0  # Then the test is of `worse`, which takes nothing off.
    return Effect(
        of="probability_of_improvement",
        value=improvement(ranked(a), to_beat(b, by)),
        ci=probability_interval(a, b, by, analysis, allowed),
        level=1 - allowed,
        thresholds=[0.5],
        by=by,
    )


def _differences(a: Sample, b: Sample, threshold: float) -> Array:
    """Those that tie with the threshold, as the test sees it, are set to it."""
    tied = wins(a.scores, b.scores + threshold) == 0.5
    return np.where(tied, threshold, a.scores.T[:, :, None] - b.scores.T[:, None, :])


def _median_difference(a: Sample, b: Sample) -> float:
    """Every task weighs the same, however many pairs of runs it has."""
    differences, pairs = _differences(a, b, 0), sizes(a.scores) * sizes(b.scores)
    order = np.argsort(differences, axis=None)[: pairs.sum()]
    weights = np.repeat(pairs.max() / pairs, differences[0].size)
    below = np.cumsum(weights[order])
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-11, 1 + 1e-11]))
    return float(differences.ravel()[order[middle]].mean())


def _p_beats(a: Sample, b: Sample, analysis: Analysis) -> float:
    """With the rule's threshold on the probability of improvement."""
    return guarded_p(a, b) if improvement(ranked(a), b) > analysis.improvement else 1.0


def _least_shift(a: Sample, b: Sample, threshold: float, analysis: Analysis, tail: float) -> float:
    def beats(shift: float) -> bool:
        return _p_beats(a, b.shifted(shift), analysis) <= tail * LENIENCE

    return _lower_end(beats, _differences(a, b, threshold), threshold)


def _lower_end(rejects: Callable[[float], bool], steps: Array, threshold: float) -> float:
    """Where a test stops rejecting, given the values at which its ranks change.

    A guarded p-value need not rise steadily, so the search keeps to the verdict's side.
    """
    steps = np.unique(np.append(steps[~np.isnan(steps)], threshold))
    reach = np.ptp(steps) + np.abs(steps).max() or 1
    ends = np.append(-math.inf, steps)
    above = np.concatenate([steps[:1] - reach, (steps[:-1] + steps[1:]) / 2, steps[-1:] + reach])
    at = int(np.searchsorted(ends, threshold))
    first, last = (at, len(steps)) if rejects(threshold) else (0, at)
    return float(ends[bisect_left(above, True, first, last, key=lambda it: not rejects(it))])


def probability_interval(
    a: Sample, b: Sample, by: float, analysis: Analysis, allowed: float
) -> Interval:
    """Newcombe's interval, but for an end that lies on another side of 1/2 than the test does."""
    tail, top = allowed / 2, to_beat(b, by)
    low, high = improvement_interval(ranked(a), top, tail)

    def agreeing(end: float, winner: Sample, loser: Sample) -> float:
        if (p := _p_beats(winner, loser, analysis)) > tail * LENIENCE:
            return min(end, 0.5)
        if end > 0.5:
            return end
        # The test-based end of Miettinen (1976).
        share = 1 - float(ndtri(tail) / ndtri(p))
        return 0.5 + max(share * (improvement(ranked(winner), loser) - 0.5), 1e-12)

    return agreeing(low, a, top), 1 - agreeing(1 - high, b, ranked(a))


def of_steps(
    hypothesis: Hypothesis,
    a: StepsToThreshold,
    b: StepsToThreshold,
    analysis: Analysis,
    multiplier: int,
    allowed: float,
) -> Effect:
    """The bootstrap interval, widened where the permutation test fails, as a verdict needs both."""
    share = hypothesis.step_share
    assert share is not None
    slower, tail = max(1.0, share), allowed / 2 * LENIENCE

    def least_passing(arm: StepsToThreshold, other: StepsToThreshold, start: float) -> float:
        """The least share from `start` on at which `arm` is sooner, or 0 if it is at `start`."""
        if p_sooner(arm, other, start) <= tail:
            return 0.0
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.unique(arm.steps[:, None] / other.lower_bounds)
        ratios = ratios[np.isfinite(ratios) & (ratios > start)]
        index = bisect_left(
            ratios, True, key=lambda it: p_sooner(arm, other, it * 1.000001) <= tail
        )
        return float(ratios[index]) if index < len(ratios) else math.inf

    high = max(
        ratio_interval(a.failed_last(), b, analysis, multiplier)[1], least_passing(a, b, share)
    )
    low = ratio_interval(a, b.failed_last(), analysis, multiplier)[0]
    if inverse := least_passing(b, a, 1 / slower):
        low = min(low, 1 / inverse)
    least, most = ratio_bounds(a, b)
    return Effect(
        of="step_ratio",
        value=least if least == most < math.inf else None,
        ci=(finite(low), finite(high)),
        level=1 - 0.05 / multiplier,
        thresholds=sorted({share, slower}),
    )


def in_units(effect: Effect, sign: int, limits: Interval) -> Effect:
    """In the metric's own direction, and within what such a size can be."""
    if effect.of == "probability_of_improvement":
        return effect
    assert effect.value is not None
    ends = effect.ci
    if ends:
        low, high = (None if end is None else sign * end + 0.0 for end in ends[::sign])
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        ends = _ends(max(low, limits[0]), min(high, limits[1]))
    thresholds = sorted(sign * threshold + 0.0 for threshold in effect.thresholds)
    changes = {"value": sign * effect.value + 0.0, "ci": ends, "thresholds": thresholds}
    return effect.model_copy(update=changes)


def _snapped(end: float, thresholds: Interval) -> float:
    """Rounding error must not carry an end across a threshold that its test ties with."""
    rounded = round_for_ties(np.array([end, *thresholds], float))
    return next((t for t, r in zip(thresholds, rounded[1:], strict=True) if r == rounded[0]), end)


def _ends(low: float, high: float) -> tuple[float | None, float | None] | None:
    return (finite(low), finite(high)) if math.isfinite(low) or math.isfinite(high) else None


def finite(value: float) -> float | None:
    """JSON has no infinity."""
    return float(value) if math.isfinite(value) else None
