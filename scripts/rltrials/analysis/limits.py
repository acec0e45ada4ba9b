"""The test that an arm's mean keeps to a limit.

Costs are skewed, and a few seeds seldom show their rare large values. A t test then passes a mean
that lies right at the limit in up to 29% of studies. So the test imagines one more run, far beyond
the worst that was seen. benchmarks/calibration.py measures what is left of that error.

Runs that all agree give no scale for that run: a cost that strikes a fifth of seeds is 0 in all of
five in a third of studies. Only the metric's bounds then say how far a rare run can lie.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from rltrials.analysis.estimates import mean
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Sample, round_for_ties, task_means
from rltrials.analysis.welch import Contrast
from rltrials.plan.decision_rule import REACH
from rltrials.storage.stats import Interval, Verdict


@dataclass(frozen=True)
class Agreed:
    """The mean of runs that all score one value.

    By Markov's inequality, a run gets from the `worst` score to that value no more often than
    the share of the way at which the true mean lies.
    """

    value: float
    draws: float
    """The seeds, or the groups of questions where it also extends to those and they are fewer."""
    worst: float

    def p_above(self, bound: float) -> float:
        value, limit = round_for_ties(np.array([self.value, bound], float))
        if value <= limit or math.isinf(self.worst):
            return 1.0
        if bound <= self.worst:
            return 0.0
        return ((bound - self.worst) / (self.value - self.worst)) ** self.draws

    def low(self, tail: float) -> float:
        return self.value - (1 - tail ** (1 / self.draws)) * (self.value - self.worst)


def has_spread(sample: Sample, questions: QuestionSpread | None) -> bool:
    found = Contrast.of([(1, sample)], questions)
    return found.error > 1e-12 * abs(found.value)


def wary_mean(sample: Sample, questions: QuestionSpread | None) -> Contrast | Agreed:
    """For a claim that it lies above a bound: with one more run, far below the others."""
    if not has_spread(sample, questions):
        draws = min(sample.seeds or 1, questions.df + 1 if questions else math.inf)
        return Agreed(float(mean(sample.scores)), draws, sample.worst)
    scores, runs = sample.scores, np.sort(-sample.runs, axis=0)
    furthest = np.nanmax(runs, axis=0)
    distance = furthest - task_means(runs) + REACH * (furthest - runs[0])
    # Tasks with runs of their own share that run, as they would not all go wrong at once.
    imagined = task_means(np.sort(scores, axis=0)) - distance / math.sqrt(sample.strata)
    return Contrast.of([(1, replace(sample, scores=np.vstack([scores, imagined])))], questions)


def _mirrored(sample: Sample) -> Sample:
    return replace(sample, scores=-sample.scores, best=-sample.worst, worst=-sample.best)


def judge_limit(
    sample: Sample, bound: float, questions: QuestionSpread | None
) -> tuple[Verdict, float, float]:
    """The verdict that the scores point to, its p-value, and that of a mean above the bound.

    A failed run keeps to no limit, so an arm that has one is not tested.
    """
    if sample.lost.any():
        return "inconclusive", 1.0, 1.0
    value, limit = round_for_ties(np.array([mean(sample.scores), bound]))
    p_claim = wary_mean(sample, questions).p_above(bound)
    if value >= limit:
        return "within_limit", p_claim, p_claim
    return "beyond_limit", 2 * wary_mean(_mirrored(sample), questions).p_above(-bound), p_claim


def limit_interval(sample: Sample, tail: float, questions: QuestionSpread | None) -> Interval:
    """The limits that the test does not settle."""
    low, high = (wary_mean(it, questions).low(tail) for it in (sample, _mirrored(sample)))
    return low, -high
