"""The test that an arm's mean keeps to a limit.

Costs are skewed, and a few seeds seldom show their rare large values. A t test then passes a mean
that lies right at the limit in up to 29% of studies. So the test imagines one more run, far beyond
the worst that was seen. benchmarks/calibration.py measures what is left of that error.
"""

import math
from dataclasses import replace

import numpy as np

from rltrials.analysis.estimates import mean
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Sample, round_for_ties, task_means
from rltrials.analysis.welch import Contrast
from rltrials.plan.decision_rule import REACH
from rltrials.storage.stats import Interval, Verdict


def wary_mean(sample: Sample, side: int, questions: QuestionSpread | None = None) -> Contrast:
    """The mean with one more run, which lies above the others if `side` is 1, and below if -1."""
    scores, runs = sample.scores, np.sort(side * sample.runs, axis=0)
    furthest = np.nanmax(runs, axis=0)
    distance = furthest - task_means(runs) + REACH * (furthest - runs[0])
    # Tasks with runs of their own share that run, as they would not all go wrong at once.
    imagined = task_means(np.sort(scores, axis=0)) + side * distance / math.sqrt(sample.strata)
    return Contrast.of([(1, replace(sample, scores=np.vstack([scores, imagined])))], questions)


def judge_limit(
    sample: Sample, bound: float, questions: QuestionSpread | None
) -> tuple[Verdict, float, float]:
    """The verdict that the scores point to, its p-value, and that of a mean above the bound.

    A failed run keeps to no limit, so an arm that has one is not tested.
    """
    if sample.lost.any():
        return "inconclusive", 1.0, 1.0
    low, high = (wary_mean(sample, side, questions) for side in (-1, 1))
    value, limit = round_for_ties(np.array([mean(sample.scores), bound]))
    # A cost that is always 0 is at most 0.
    p_claim = 0.0 if value == limit and low.error <= 1e-12 * abs(limit) else low.p_above(bound)
    if value >= limit:
        return "within_limit", p_claim, p_claim
    return "beyond_limit", 2 * replace(high, value=-high.value).p_above(-bound), p_claim


def limit_interval(sample: Sample, tail: float, questions: QuestionSpread | None) -> Interval:
    """The limits that the test does not settle."""
    low, high = (wary_mean(sample, side, questions).interval(tail) for side in (-1, 1))
    return low[0], high[1]
