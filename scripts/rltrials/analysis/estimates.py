"""rliable's estimates (Agarwal et al., 2021), each with an interval that covers and with rliable's.

The statistics take scores of the shape (..., seeds, tasks), so a whole bootstrap is one call.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rliable import metrics

from rltrials.analysis.bootstrap import Statistic, percentile_interval, resample, stretched_interval
from rltrials.analysis.samples import Array, Sample
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis
from rltrials.storage.stats import Interval

UNBOUNDED = (-math.inf, math.inf)


def iqm(scores: Array) -> Array:
    pooled = np.sort(scores.reshape(*scores.shape[:-2], -1), axis=-1)
    cut = pooled.shape[-1] // 4
    middle = pooled[..., cut : pooled.shape[-1] - cut]
    # Averaging equal numbers can change their last digit.
    return np.clip(middle.mean(axis=-1), middle[..., 0], middle[..., -1])


def mean(scores: Array) -> Array:
    return _task_means(scores).mean(axis=-1)


def median(scores: Array) -> Array:
    return np.median(_task_means(scores), axis=-1)


def optimality_gap(scores: Array, best: float, sign: int) -> Array:
    return mean(np.maximum(sign * (best - scores), 0))


def _task_means(scores: Array) -> Array:
    """Those of real scores are summed in sorted order, so the order of seeds changes no digit."""
    return (np.sort(scores, axis=0) if scores.ndim == 2 else scores).mean(axis=-2)


def interval(
    statistic: Statistic,
    sample: Sample,
    analysis: Analysis,
    limits: Interval = UNBOUNDED,
    multiplier: int = 1,
) -> Interval | None:
    return clipped(stretched_interval(statistic, [(1, sample)], analysis, multiplier), limits)


def clipped(ends: Interval | None, limits: Interval) -> Interval | None:
    return ends and (max(ends[0], limits[0]), min(ends[1], limits[1]))


def aggregates(
    sample: Sample,
    metric: Metric,
    analysis: Analysis,
    limits: Interval = UNBOUNDED,
    multiplier: int = 1,
) -> dict[str, Any]:
    """IQM, mean, median and optimality gap, with intervals under `NAME_ci` and `rliable_ci`."""
    scores = np.sort(sample.scores, axis=0)
    estimates: dict[str, tuple[float, Statistic, Interval]] = {
        "iqm": (iqm(scores).item(), iqm, limits),
        "mean": (metrics.aggregate_mean(scores), mean, limits),
        "median": (metrics.aggregate_median(scores), median, limits),
    }
    if metric.best is not None:
        sign = -1 if metric.lower_is_better else 1
        estimates["optimality_gap"] = (
            max(0.0, metrics.aggregate_optimality_gap(sign * scores, sign * metric.best)),
            partial(optimality_gap, best=metric.best, sign=sign),
            (0, limits[1] - limits[0]),
        )
    stratified = resample(replace(sample, independent_tasks=True), analysis)
    found: dict[str, Any] = {"rliable_ci": {}}
    for name, (value, statistic, bounds) in estimates.items():
        found[name] = float(value)
        found[f"{name}_ci"] = interval(statistic, sample, analysis, bounds, multiplier)
        found["rliable_ci"][name] = percentile_interval(statistic(stratified))
    return found
