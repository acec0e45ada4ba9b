"""One arm's final scores, and what the tests and intervals need to know of their spread."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Sample:
    scores: Array
    """(seeds, tasks). Of independent tasks, one with fewer runs than another ends in NaN."""
    constant: bool = False
    independent_tasks: bool = False
    """Each task had training runs of its own. Otherwise one run played all of a seed's tasks."""
    failed: Array | None = None
    """Which of the scores stand for a failed run."""
    true_floor: bool = False
    """Those are the least that a run can score, and not just the least that was seen."""
    best: float = math.inf
    worst: float = -math.inf
    """The most and the least that a run can score."""

    @property
    def lost(self) -> Array:
        return np.zeros(self.scores.shape, bool) if self.failed is None else self.failed

    @property
    def seeds(self) -> int | None:
        """The fewest on any task."""
        return None if self.constant else int(sizes(self.scores).min())

    @property
    def stratum_sizes(self) -> tuple[int, ...]:
        return tuple(sizes(self.scores)[: self.strata].tolist())

    @property
    def effective_seeds(self) -> float | None:
        """So many on every task would make a mean over tasks as precise: their harmonic mean."""
        fewest = self.seeds
        return fewest and fewest / float(np.mean(fewest / np.sort(sizes(self.scores))))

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
        # Sorted and centred, so that neither an order nor rounding error adds a digit.
        runs = np.ascontiguousarray(np.sort(self.runs, axis=0))
        counts = sizes(runs)
        variances = squares(runs) / np.maximum(counts - 1, 1) / (counts * self.strata**2)
        terms = zip(variances.tolist(), (counts - 1).tolist(), strict=True)
        return sorted((variance, df) for variance, df in terms if df)


def padded(columns: Sequence[Array]) -> Array:
    """(seeds, tasks, ...) from each task's runs, with NaN where a task has no more."""
    table = np.full((max(map(len, columns)), len(columns), *columns[0].shape[1:]), np.nan)
    for task, column in enumerate(columns):
        table[: len(column), task] = column
    return table


def sizes(scores: Array) -> Array:
    """The number of runs on each task, of (..., seeds, tasks)."""
    return scores.shape[-2] - np.isnan(scores).sum(axis=-2)


def filled(scores: Array, value: float = 0) -> Array:
    return np.where(np.isnan(scores), value, scores)


def task_means(scores: Array) -> Array:
    return filled(scores).sum(axis=-2) / sizes(scores)


def squares(scores: Array) -> Array:
    """Each task's sum of squared distances from its mean."""
    centred = scores - scores[..., :1, :]
    return (filled(centred - task_means(centred)[..., None, :]) ** 2).sum(axis=-2)


def mean_share(totals: Array, counts: Array) -> Array:
    """The mean over tasks of `totals / counts`. No order of the tasks changes a digit."""
    most = counts.max()
    return np.sort(totals * most / counts, axis=-1).sum(axis=-1) / (most * len(counts))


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
    """1 where a seed of `a` beats a seed of `b`, and 1/2 for a tie: (tasks, a seeds, b seeds).

    It is 0 where a task lacks either.
    """
    left, right = round_for_ties(a).T[:, :, None], round_for_ties(b).T[:, None, :]
    return (left > right) + 0.5 * (left == right)


def improvement(a: Sample, b: Sample) -> float:
    """The probability that a run of `a` scores higher than a run of `b`, averaged over tasks."""
    won = wins(a.scores, b.scores).sum(axis=(1, 2))
    return float(mean_share(won, sizes(a.scores) * sizes(b.scores)))
