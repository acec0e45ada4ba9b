"""One arm's final scores, and what the tests and intervals need to know of their spread."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Sample:
    scores: Array
    """(seeds, tasks)"""
    constant: bool = False
    independent_tasks: bool = False
    """Each task had training runs of its own. Otherwise one run played all of a seed's tasks."""
    failed: Array | None = None
    """Which of the scores stand for a failed run."""
    true_floor: bool = False
    """Those are the least that a run can score, and not just the least that was seen."""
    best: float = math.inf
    """The most that a run can score."""

    @property
    def lost(self) -> Array:
        return np.zeros(self.scores.shape, bool) if self.failed is None else self.failed

    @property
    def seeds(self) -> int | None:
        return None if self.constant else len(self.scores)

    @property
    def strata(self) -> int:
        """The runs of each seed."""
        return self.scores.shape[1] if self.independent_tasks else 1

    @property
    def runs(self) -> Array:
        """The score of each: (seeds, strata)"""
        if self.independent_tasks:
            return self.scores
        return np.ascontiguousarray(np.sort(self.scores, axis=1)).mean(axis=1, keepdims=True)

    def first(self, seeds: int | None) -> Self:
        return replace(self, scores=self.scores[:seeds], failed=self.lost[:seeds])

    def shifted(self, shift: float) -> Self:
        return replace(self, scores=self.scores + shift)

    def mean_variances(self) -> list[tuple[float, float]]:
        """The independent terms of the variance of the mean, with their degrees of freedom."""
        count = len(self.scores)
        if count < 2:
            return []
        # Sorted and centred, so that neither an order nor rounding error adds a digit.
        runs = np.ascontiguousarray(np.sort(self.runs, axis=0))
        variances = (runs - runs[0]).var(axis=0, ddof=1) / (count * self.strata**2)
        return [(variance, count - 1) for variance in sorted(variances.tolist())]


def welch_df(terms: Iterable[tuple[float, float]]) -> float:
    """The Welch-Satterthwaite degrees of freedom of a sum of variances, each given with its own."""
    variances, dfs = np.array(sorted(terms)).T
    if not variances.any():
        return float(dfs.sum())
    shares = variances / variances.sum()
    return float(1 / (shares**2 / dfs).sum())


def round_for_ties(values: Array) -> Array:
    """Rounded to about 12 digits, so that 0.1 + 0.2 ties with 0.3."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**40), exponent - 40)


def wins(a: Array, b: Array) -> Array:
    """1 where a seed of `a` beats a seed of `b`, and 1/2 for a tie: (tasks, a seeds, b seeds)."""
    left, right = round_for_ties(a).T[:, :, None], round_for_ties(b).T[:, None, :]
    return (left > right) + 0.5 * (left == right)
