"""rliable's estimates (Agarwal et al., 2021), with intervals that cover and with rliable's."""

import math
from typing import Any

import numpy as np

from rltrials.analysis.bootstrap import (
    Statistic,
    counts,
    degrees_of_freedom,
    in_order,
    percentiles,
    stretched,
)
from rltrials.analysis.samples import Array, Sample, filled, sizes, task_means
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis
from rltrials.storage.stats import FEWEST_FOR_INTERVAL, Interval

UNBOUNDED = (-math.inf, math.inf)


def _iqm(scores: Array) -> Array:
    if np.isnan(scores).any():
        return _weighted_iqm(scores)
    pooled = np.sort(scores.reshape(*scores.shape[:-2], -1), axis=-1)
    cut = pooled.shape[-1] // 4
    middle = pooled[..., cut : pooled.shape[-1] - cut]
    # Averaging equal numbers can change their last digit.
    return np.clip(middle.mean(axis=-1), middle[..., 0], middle[..., -1])


def _weights(scores: Array) -> Array:
    """Of each run of (seeds, tasks), flat. Their mean is 1, and tasks have equal sums."""
    runs = sizes(scores)
    return (~np.isnan(scores) * (runs.sum() / (len(runs) * runs))).ravel()


def _weighted_iqm(scores: Array) -> Array:
    """For tasks with unequal numbers of runs. A run at a cut counts in part."""
    tables = in_order(scores.reshape(-1, *scores.shape[-2:]), independent_tasks=True)
    pooled, weights = tables.reshape(len(tables), -1), _weights(tables[0])
    order = np.argsort(pooled, axis=1, kind="stable")[:, : np.count_nonzero(weights)]
    ordered = np.take_along_axis(pooled, order, axis=1)
    centre = ordered[:, [order.shape[1] // 2]]
    terms = (ordered - centre) * _middle_shares(weights[order].T).T
    return (centre[:, 0] + [math.fsum(own) for own in terms]).reshape(scores.shape[:-2])


def _iqm_deviations(scores: Array, drawn: Array) -> Array:
    points, seeds, tasks = scores.shape
    centred = scores.reshape(points, -1) - _iqm(scores)[:, None]
    drawn = np.broadcast_to(drawn, (seeds, tasks, drawn.shape[-1])).reshape(seeds * tasks, -1)
    if tasks == 1:  # They are sorted already, at every point.
        return centred @ _middle_shares(drawn)
    if (runs := sizes(scores[0]).sum()) < len(drawn):
        drawn = drawn * _weights(scores[0])[:, None]
    orders = np.argsort(centred, axis=1, kind="stable")[:, :runs]
    pairs = zip(centred, orders, strict=True)
    return np.array([own[order] @ _middle_shares(drawn[order]) for own, order in pairs])


def _middle_shares(drawn: Array) -> Array:
    """Each sorted score's weight in each resample's IQM, given how often it was drawn."""
    size, cut = len(drawn), len(drawn) // 4
    below = np.zeros((size + 1, drawn.shape[1]), drawn.dtype)
    for rank, row in enumerate(drawn):  # np.cumsum is far slower along this axis.
        np.add(below[rank], row, out=below[rank + 1])
    return np.diff(below.clip(cut, size - cut), axis=0) * (1 / (size - 2 * cut))


def _task_means(scores: Array) -> Array:
    """Sorted before each sum, so that the order of seeds and of tasks changes no digit."""
    return np.sort(task_means(np.ascontiguousarray(np.sort(scores, axis=-2))), axis=-1)


def _mean_deviations(scores: Array, drawn: Array) -> Array:
    centred = filled(scores - scores[:, :1]) / (sizes(scores[0]) * scores.shape[2])
    runs = centred if drawn.shape[1] > 1 else centred.sum(axis=2)
    return runs.reshape(len(scores), -1) @ (drawn - 1.0).reshape(-1, drawn.shape[-1])


def _median_deviations(scores: Array, drawn: Array) -> Array:
    centred = filled(scores - scores[:, :1]) / sizes(scores[0])
    changes = centred.transpose(2, 0, 1) @ (drawn - 1.0).transpose(1, 0, 2)
    means = task_means(scores).T[..., None]
    return np.median(means + changes, axis=0) - np.median(means, axis=0)


iqm = Statistic(_iqm, _iqm_deviations, freedom=2 / 3, central=True)
mean = Statistic(lambda scores: _task_means(scores).mean(axis=-1), _mean_deviations)
median = Statistic(lambda scores: np.median(_task_means(scores), axis=-1), _median_deviations)


def optimality_gap(best: float, sign: int) -> Statistic:
    def shortfalls(scores: Array) -> Array:
        return np.maximum(sign * (best - scores), 0)

    return Statistic(
        lambda scores: mean(shortfalls(scores)),
        lambda scores, drawn: _mean_deviations(shortfalls(scores), drawn),
    )


def band(
    statistic: Statistic,
    scores: Array,
    independent_tasks: bool,
    analysis: Analysis,
    limits: Interval = UNBOUNDED,
    multiplier: int = 1,
) -> Array:
    """The lows and the highs of the intervals of (points, seeds, tasks), from two seeds on.

    Too few runs for an interval get their range.
    """
    scores = in_order(scores, independent_tasks)
    runs = sizes(scores[0])[: None if independent_tasks else 1]
    value = statistic(scores)
    if runs.sum() < FEWEST_FOR_INTERVAL:
        each = np.column_stack([value, statistic(scores[:, :, None])])
        return np.array([each.min(axis=1), each.max(axis=1)]).clip(*limits)
    deviations = statistic.deviations(scores, counts(scores[0], independent_tasks, analysis))
    freedom = statistic.freedom * degrees_of_freedom(scores, independent_tasks)
    ends = value + stretched(deviations, runs.min(), freedom, multiplier)
    if statistic.central:
        ends = ends.clip(np.nanmin(scores, axis=(1, 2)), np.nanmax(scores, axis=(1, 2)))
    return ends.clip(*limits)


def interval(
    statistic: Statistic,
    sample: Sample,
    analysis: Analysis,
    limits: Interval = UNBOUNDED,
    multiplier: int = 1,
) -> Interval | None:
    """A single seed has none."""
    if sample.seeds == 1:
        return None
    if sample.constant:
        return (float(statistic(sample.scores)),) * 2
    ends = band(
        statistic, sample.scores[None], sample.independent_tasks, analysis, limits, multiplier
    )
    return ends[0].item(), ends[1].item()


def clipped(ends: Interval | None, limits: Interval) -> Interval | None:
    return ends and (max(ends[0], limits[0]), min(ends[1], limits[1]))


def rliable_band(statistic: Statistic, scores: Array, analysis: Analysis) -> Array:
    """The stratified percentile intervals that papers report, of (points, seeds, tasks)."""
    scores = in_order(scores, independent_tasks=True)
    drawn = counts(scores[0], True, analysis)
    return statistic(scores) + percentiles(statistic.deviations(scores, drawn))


def aggregates(
    sample: Sample,
    metric: Metric,
    analysis: Analysis,
    limits: Interval = UNBOUNDED,
    multiplier: int = 1,
) -> dict[str, Any]:
    """IQM, mean, median and optimality gap, with intervals under `NAME_ci` and `rliable_ci`."""
    estimates = {"iqm": (iqm, limits), "mean": (mean, limits), "median": (median, limits)}
    if metric.best is not None:
        sign = -1 if metric.lower_is_better else 1
        widest = max(0, *(sign * (metric.best - limit) for limit in limits))
        estimates["optimality_gap"] = optimality_gap(metric.best, sign), (0, widest)
    found: dict[str, Any] = {"rliable_ci": {}}
    for name, (statistic, bounds) in estimates.items():
        found[name] = float(statistic(sample.scores))
        found[f"{name}_ci"] = interval(statistic, sample, analysis, bounds, multiplier)
        plain = rliable_band(statistic, sample.scores[None], analysis)
        found["rliable_ci"][name] = plain[:, 0].tolist()
    return found
