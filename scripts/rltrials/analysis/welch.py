"""Tests that allow for unequal spreads. Their degrees of freedom are halved, to allow for skew."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from rltrials.analysis.estimates import mean
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import (
    Sample,
    filled,
    improvement,
    round_for_ties,
    sizes,
    welch_df,
    wins,
)
from rltrials.storage.stats import Interval

Weighted = Sequence[tuple[float, Sample]]


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of the arms' means."""

    value: float
    error: float
    df: float

    @classmethod
    def of(cls, weighted: Weighted, questions: QuestionSpread | None = None) -> Self:
        """Its error is that of the seeds, and that of the questions if their spread is given."""
        value = math.fsum(weight * float(mean(sample.scores)) for weight, sample in weighted)
        terms = [
            (weight**2 * variance, df)
            for weight, sample in weighted
            for variance, df in sample.mean_variances()
        ]
        terms += [(questions.variance, questions.df)] if questions else []
        size = max(abs(weight) * np.abs(filled(sample.scores)).max() for weight, sample in weighted)
        value = 0.0 if abs(value) < 1e-12 * size else value  # Rounding error is no effect.
        error = math.sqrt(math.fsum(variance for variance, _ in terms))
        return cls(value, error, welch_df(terms) / 2 if terms else 1)

    def p_above(self, bound: float) -> float:
        """The one-sided p-value for the contrast being above a bound."""
        if not self.error:
            value, limit = round_for_ties(np.array([self.value, bound], float))
            return float(value <= limit)
        return float(stdtr(self.df, (bound - self.value) / self.error))

    def low(self, tail: float) -> float:
        return self.interval(tail)[0]

    def interval(self, tail: float) -> Interval:
        half = float(stdtrit(self.df, 1 - tail)) * self.error
        return self.value - half, self.value + half


def improvement_contrast(a: Sample, b: Sample) -> Contrast:
    """The probability of improvement, with its error from each seed's share of wins."""
    won = wins(a.scores, b.scores)
    shares = [
        replace(arm, scores=np.where(np.isnan(arm.scores), np.nan, own.T / sizes(other.scores)))
        for arm, other, own in ((a, b, won.sum(axis=2)), (b, a, won.sum(axis=1)))
    ]
    return replace(Contrast.of([(1, arm) for arm in shares]), value=improvement(a, b))
