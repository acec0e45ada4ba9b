"""rliable's estimates (Agarwal et al., 2021), with its stratified bootstrap done in whole arrays.

Scores have the shape (seeds, tasks). Each task's scores are sorted before they are resampled,
so an interval does not depend on what the seeds are called.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rliable import metrics

from rltrials.api.environment import Metric
from rltrials.plan.hypotheses import Analysis
from rltrials.storage.stats import Profile

Array = NDArray[Any]
TAILS = (2.5, 97.5)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@lru_cache(maxsize=4)
def bootstrap_indices(shape: tuple[int, ...], resamples: int, seed: int, stream: int) -> Array:
    """Which seeds each resample takes: (resamples, seeds, tasks). Streams are independent."""
    generator = np.random.default_rng([seed, stream])
    return generator.integers(shape[0], size=(resamples, *shape), dtype=np.int16)


@lru_cache(maxsize=4)
def _counts(shape: tuple[int, ...], resamples: int, seed: int, stream: int) -> Array:
    """How often each resample takes each seed: (tasks, resamples, seeds)."""
    seeds, tasks = shape
    rows = np.arange(tasks * resamples).reshape(tasks, resamples, 1) * seeds
    cells = rows + bootstrap_indices(shape, resamples, seed, stream).transpose(2, 0, 1)
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)


def resample(scores: Array, analysis: Analysis, stream: int = 0) -> Array:
    """Seeds drawn with replacement within each task: (resamples, seeds, tasks)."""
    chosen = bootstrap_indices(scores.shape, analysis.resamples, analysis.seed, stream)
    return np.sort(scores, axis=0)[chosen, np.arange(scores.shape[1])]


def interval(replicates: Array) -> list[Any]:
    """The 95% percentile interval along the first axis."""
    return np.percentile(replicates, TAILS, axis=0).tolist()


def iqm(scores: Array, analysis: Analysis) -> Estimate:
    if np.ptp(scores) == 0:  # Averaging equal numbers can change their last digit.
        return Estimate(*[float(scores.flat[0])] * 3)
    value = float(metrics.aggregate_iqm(np.sort(scores, axis=0)))
    if len(scores) == 1:
        return Estimate(value, value, value)
    pooled = np.sort(resample(scores, analysis).reshape(analysis.resamples, -1), axis=1)
    cut = scores.size // 4
    return Estimate(value, *interval(pooled[:, cut : scores.size - cut].mean(axis=1)))


def aggregates(scores: Array, metric: Metric, analysis: Analysis) -> dict[str, Any]:
    """IQM, mean, median and optimality gap, each with its interval under `NAME_ci`."""
    scores = np.sort(scores, axis=0)
    resampled = resample(scores, analysis)
    task_means = resampled.mean(axis=1)
    middle = iqm(scores, analysis)
    gap, gap_interval = None, None
    if metric.best is not None:
        sign = -1 if metric.lower_is_better else 1
        gap = max(0.0, float(metrics.aggregate_optimality_gap(sign * scores, sign * metric.best)))
        gap_interval = interval(np.maximum(sign * (metric.best - resampled), 0).mean(axis=(1, 2)))
    return {
        "iqm": middle.value,
        "iqm_ci": [middle.low, middle.high],
        "mean": float(metrics.aggregate_mean(scores)),
        "mean_ci": interval(task_means.mean(axis=1)),
        "median": float(metrics.aggregate_median(scores)),
        "median_ci": interval(np.median(task_means, axis=1)),
        "optimality_gap": gap,
        "optimality_gap_ci": gap_interval,
    }


def profile(scores: Array, thresholds: Array, analysis: Analysis) -> Profile:
    """The share of scores above each threshold, with a pointwise band."""
    above = np.sort(scores, axis=0).T[:, :, None] > thresholds
    counts = _counts(scores.shape, analysis.resamples, analysis.seed, 0)
    low, high = interval(np.tensordot(counts, above, axes=([0, 2], [0, 1])) / scores.size)
    return Profile(share=above.mean(axis=(0, 1)).tolist(), low=low, high=high)


def round_for_ties(values: Array) -> Array:
    """Rounded to about 12 digits, so that 0.1 + 0.2 ties with 0.3."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**40), exponent - 40)


def wins(a: Array, b: Array) -> Array:
    """1 where a seed of `a` beats a seed of `b`, and 1/2 for a tie: (tasks, a seeds, b seeds)."""
    left, right = round_for_ties(a).T[:, :, None], round_for_ties(b).T[:, None, :]
    return (left > right) + 0.5 * (left == right)


def improvement(a: Array, b: Array, analysis: Analysis) -> Estimate:
    """The probability that a run of `a` scores higher than a run of `b`, averaged over tasks."""
    a, b = np.sort(a, axis=0), np.sort(b, axis=0)
    # The scores choose the streams, so that swapping the arms mirrors the interval exactly.
    stream = int(a.tolist() > b.tolist())
    counts_a = _counts(a.shape, analysis.resamples, analysis.seed, stream)
    counts_b = _counts(b.shape, analysis.resamples, analysis.seed, 1 - stream)
    won = wins(a, b)
    replicates = np.einsum("trj,trj->r", counts_a @ won, counts_b) / won.size
    return Estimate(float(won.mean()), *interval(replicates))
