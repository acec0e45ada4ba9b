"""The steps that runs need to reach a score, where some never do."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rltrials.analysis.bootstrap import TAIL, bootstrap_indices
from rltrials.analysis.samples import Array, round_for_ties
from rltrials.analysis.scores import ArmScores
from rltrials.plan.decision_rule import Analysis


@dataclass(frozen=True)
class StepsToThreshold:
    steps: Array
    """For each seed, the first snapshot at or past the score, or infinity if there is none."""
    budget: float
    failed: Array | bool = False
    """For each seed, whether a run of it failed."""
    constant: bool = False

    @classmethod
    def at(cls, score: float, arm: ArmScores, sign: int) -> Self:
        curves, steps = np.where(arm.floored, np.nan, sign * arm.curves), arm.steps
        reached = round_for_ties(curves) >= round_for_ties(np.array(sign * score))
        first = np.where(reached.any(axis=1), steps[reached.argmax(axis=1)], np.inf)
        return cls(first, float(steps[-1]), np.asarray(arm.failed.any(axis=1)), arm.constant)

    def failed_last(self) -> Self:
        """As a claim in its favour sees it: a run that failed on the way never got there."""
        return replace(self, steps=np.where(self.failed, np.inf, self.steps))

    @property
    def lower_bounds(self) -> Array:
        """The fewest steps that each seed can have needed: a censored one outlasted the budget."""
        return np.minimum(self.steps, self.budget + 1)


def ratio_bounds(a: StepsToThreshold, b: StepsToThreshold) -> tuple[float, float]:
    """The least and the most that the ratio of median steps can be, given the censoring."""
    least = _ratio(np.median(a.lower_bounds), np.median(b.steps), unknown=0)
    most = _ratio(np.median(a.steps), np.median(b.lower_bounds), unknown=np.inf)
    return float(least), float(most)


def ratio_interval(
    a: StepsToThreshold, b: StepsToThreshold, analysis: Analysis, multiplier: int = 1
) -> tuple[float, float]:
    """A 95% bootstrap interval whose ends each assume the worst of the censored runs."""

    def medians(steps: Array, stream: int) -> Array:
        chosen = bootstrap_indices((len(steps),), analysis.resamples, analysis.seed, stream)
        return np.median(np.sort(steps)[chosen[:, :, 0]], axis=1)

    least = _ratio(medians(a.lower_bounds, 0), medians(b.steps, 1), unknown=0)
    most = _ratio(medians(a.steps, 0), medians(b.lower_bounds, 1), unknown=np.inf)
    return (
        float(np.quantile(least, TAIL / multiplier, method="inverted_cdf")),
        float(np.quantile(most, 1 - TAIL / multiplier, method="inverted_cdf")),
    )


def _ratio(top: Array, bottom: Array, unknown: float) -> Array:
    """Two arms that are both there at step 0 have no ratio."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((top == 0) & (bottom == 0), unknown, top / bottom)
