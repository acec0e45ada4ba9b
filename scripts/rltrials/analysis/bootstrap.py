"""The bootstrap over seeds, with percentile intervals that are stretched until they cover.

With few seeds the percentile interval is too narrow. Each end's distance from the estimate is
therefore multiplied by the ratio of a t interval's width to that of a normal one, with fewer
degrees of freedom than usual, to allow for skew. benchmarks/calibration.py measures the coverage.

A resample is stored as the number of times that it takes each run, so that most statistics of all
resamples are one product of matrices. Scores have the shape (points, seeds, tasks), where the
points are, for instance, the steps of a curve.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, stdtrit

from rltrials.analysis.samples import (
    Array,
    Sample,
    filled,
    round_for_ties,
    sizes,
    squares,
    welch_df,
)
from rltrials.plan.decision_rule import Analysis
from rltrials.storage.stats import Interval

TAIL = 0.025


@dataclass(frozen=True)
class Statistic:
    of: Callable[[Array], Array]
    """From scores of the shape (..., seeds, tasks) to a number for each leading index."""
    deviations: Callable[[Array, Array], Array]
    """From `in_order` scores and `counts` to each resample's change in it: (points, resamples)"""
    freedom: float = 1 / 2
    """The share of the usual degrees of freedom that its intervals have."""
    central: bool = False
    """Its true value is so near the median that five runs mostly lie on both sides of it."""

    def __call__(self, scores: Array) -> Array:
        return self.of(scores)


@lru_cache(maxsize=8)
def bootstrap_indices(strata: tuple[int, ...], resamples: int, seed: int, stream: int) -> Array:
    """Which seeds each resample takes from strata of these sizes: (resamples, seeds, strata).

    Streams are independent.
    """
    generator, shape = np.random.default_rng([seed, stream]), (resamples, max(strata), len(strata))
    return generator.integers(strata if len(set(strata)) > 1 else strata[0], None, shape, np.int16)


@lru_cache(maxsize=8)
def _counts(runs: tuple[int, ...], resamples: int, seed: int, stream: int) -> Array:
    seeds, strata = max(runs), len(runs)
    chosen = bootstrap_indices(runs, resamples, seed, stream).astype(np.intp)
    cells = (chosen * strata + np.arange(strata)) * resamples + np.arange(resamples)[:, None, None]
    found = np.bincount(cells[:, np.arange(seeds)[:, None] < runs].ravel(), minlength=cells.size)
    return found.reshape(seeds, strata, resamples).astype(np.int16)


def counts(scores: Array, independent_tasks: bool, analysis: Analysis, stream: int = 0) -> Array:
    """How often each resample takes each run of (seeds, tasks): (seeds, strata, resamples)"""
    runs = sizes(scores).tolist() if independent_tasks else [len(scores)]
    return _counts(tuple(runs), analysis.resamples, analysis.seed, stream)


def in_order(scores: Array, independent_tasks: bool) -> Array:
    """Seeds and tasks in an order that the scores alone decide, so that no name moves a draw."""
    if scores.shape[-1] == 1:
        return np.sort(scores, axis=-2)
    by_task = np.sort(scores, axis=-2)
    # Their numbers of runs come first, so that these are in one order at every point.
    ranking = np.concatenate([sizes(scores)[..., None, :], by_task], axis=-2)
    columns = _order(-np.swapaxes(ranking, -1, -2))[..., None, :]
    if independent_tasks:
        return np.take_along_axis(by_task, columns, axis=-1)
    scores = np.take_along_axis(scores, columns, axis=-1)
    # Seeds with the same scores on different tasks are told apart by what others scored there.
    keys, overlap = [np.sort(scores, axis=-1)], np.ones((*scores.shape[:-1], 1))
    for _ in range(2):
        overlap = scores @ (np.swapaxes(scores, -1, -2) @ overlap)
        keys.append(round_for_ties(overlap))
    rows = _order(np.concatenate([*keys, scores], axis=-1))
    return np.take_along_axis(scores, rows[..., None], axis=-2)


def _order(rows: Array) -> Array:
    """The order of a dictionary."""
    return np.lexsort(np.moveaxis(rows, -1, 0)[::-1])


def percentiles(replicates: Array) -> Array:
    """The ends of the plain 95% interval of the last axis, along a new first one."""
    ordered = np.sort(replicates, axis=-1)  # Several times as fast as np.percentile.
    part, below = np.modf(np.array([TAIL, 1 - TAIL]) * (ordered.shape[-1] - 1))
    low, high = ordered[..., below.astype(int)], ordered[..., below.astype(int) + 1]
    return np.moveaxis(low + part * (high - low), -1, 0)


def degrees_of_freedom(scores: Array, independent_tasks: bool) -> Array:
    """Those of the seeds, or Welch's over tasks that have runs of their own."""
    runs = sizes(scores[0])
    freedom = np.full(len(scores), runs.min() - 1.0)
    if not independent_tasks:
        return freedom
    relative = (runs.min() - 1) / (runs - 1)
    variances = squares(scores) / runs * relative
    total = variances.sum(axis=1, keepdims=True)
    shares = np.divide(variances, total, out=np.ones_like(variances), where=total > 0)
    return freedom / (shares**2 * relative).sum(axis=1).clip(max=1)


def stretched(deviations: Array, seeds: int, freedom: Array | float, multiplier: int) -> Array:
    """How far each end lies from the estimate. A look's `multiplier` divides each tail's share."""
    t = stdtrit(freedom, 1 - TAIL / multiplier)
    low, high = math.sqrt(seeds / (seeds - 1)) * t / ndtri(1 - TAIL) * percentiles(deviations)
    return np.array([np.minimum(low, 0), np.maximum(high, 0)])


def difference_interval(
    statistic: Statistic,
    weighted: Sequence[tuple[float, Sample]],
    analysis: Analysis,
    multiplier: int = 1,
) -> Interval | None:
    """The 95% interval of a weighted sum of the samples' statistics, or None with a single seed."""
    if any(sample.seeds == 1 for _, sample in weighted):
        return None
    value = math.fsum(weight * float(statistic(sample.scores)) for weight, sample in weighted)
    varying = [
        (in_order(sample.scores[None], sample.independent_tasks), weight, sample)
        for weight, sample in weighted
        if filled(sample.scores - sample.scores[0]).any()
    ]
    if not varying:
        return value, value
    # The scores choose the streams, so that swapping two arms mirrors the interval exactly.
    varying.sort(key=lambda it: filled(it[0], math.inf).tolist())
    total, terms = np.zeros(analysis.resamples), []
    for stream, (scores, weight, sample) in enumerate(varying):
        seeds = sizes(sample.scores).min()
        drawn = counts(scores[0], sample.independent_tasks, analysis, stream)
        total += (own := weight * statistic.deviations(scores, drawn)[0])
        freedom = degrees_of_freedom(scores, sample.independent_tasks).item()
        terms.append((own.var() * seeds / (seeds - 1), freedom))
    fewest = min(sizes(sample.scores).min() for *_, sample in varying)
    low, high = value + stretched(total, fewest, statistic.freedom * welch_df(terms), multiplier)
    return float(low), float(high)
