"""Puts the logs of an arm's runs on steps that they share, in bins where they have none."""

from collections.abc import Iterable, Sequence

import numpy as np

from rltrials.importers.curve import Array, Curve
from rltrials.importers.steps import SAME, final_score, final_window

MAX_UNBINNED_STEPS = 200
MAX_BINS = 100


def with_finals(
    by_arm: Sequence[Sequence[Curve]], rule: str, for_areas: bool
) -> tuple[list[Curve], int]:
    """Curves on steps that an arm's runs share, each ending in its score, and a bin's width.

    `for_areas`, a run keeps the bins that others lack, so that it shows how much is left out.
    """
    arms = [(runs, _shared_steps(runs)) for runs in by_arm]
    binned = [curve for runs, steps in arms if steps is None for curve in runs]
    edges = bin_edges(curve.steps for curve in binned) if binned else np.zeros(1, int)
    regular = []
    for runs, shared in arms:
        end = max(curve.steps[-1] for curve in runs)
        if shared is None and end >= (1 - SAME) * edges[-1]:
            end = edges[-1]
        steps = edges if shared is None else shared
        means = np.array([bin_means(curve.steps, curve.values, steps) for curve in runs])
        scored = np.isfinite(means) | [steps >= curve.failed_since for curve in runs]
        kept = (steps < end) & scored.all(axis=0)
        for curve, values, own in zip(runs, means, scored, strict=True):
            if for_areas:
                kept = (steps < end) & own
                values = values if shared is not None else _at_edges(curve, values, edges)
            final = final_score(curve.steps, curve.values, rule)
            faulty = final_window(curve.steps, rule) & ~np.isfinite(curve.values)
            where = curve.where[faulty.argmax() if faulty.any() else -1]
            failed = (
                None
                if curve.failed is None
                else np.append(steps[kept] >= curve.failed_since, curve.failed.any())
            )
            points = [*steps[kept], end], [*values[kept], final]
            regular.append(Curve.of(curve.names, *points, where, failed=failed))
    return regular, int(edges[0]) if len(edges) > 1 else 0


def _at_edges(curve: Curve, means: Array, edges: Array) -> Array:
    """A bin's mean lags behind its last step, so an area would favour an arm that has no bins."""
    steps = np.where(np.isfinite(curve.values), curve.steps, np.nan)
    middles, filled = bin_means(curve.steps, steps, edges), np.isfinite(means)
    return np.interp(edges, middles[filled], means[filled]) if filled.any() else means


def bin_edges(runs: Iterable[Array]) -> Array:
    """The last step of each of some equal bins, given the steps of each run.

    The bins reach the end of the longest run, and are as wide as a typical run's longest gap.
    """
    runs = list(runs)
    end = max(int(steps[-1]) for steps in runs)
    gaps = [np.diff(steps).max() for steps in runs if steps[0] < steps[-1]]
    count = int(np.clip(end // np.median(gaps), 1, MAX_BINS)) if gaps else 1
    return np.array([end * index // count for index in range(1, count + 1)])


def bin_means(steps: Array, values: Array, edges: Array) -> Array:
    """The mean of the finite values up to each edge and after the one before, or else NaN."""
    used = np.isfinite(values) & (steps <= edges[-1])
    bins = np.searchsorted(edges, steps[used])
    counts = np.bincount(bins, minlength=len(edges))
    sums = np.bincount(bins, values[used], minlength=len(edges))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _shared_steps(runs: Sequence[Curve]) -> np.ndarray | None:
    """The steps of the shortest run, if they are few and the others have just those until then."""
    shortest = np.unique(min(runs, key=lambda curve: curve.steps[-1]).steps)
    same = len(shortest) <= MAX_UNBINNED_STEPS and all(
        np.array_equal(np.unique(curve.steps[curve.steps <= shortest[-1]]), shortest)
        for curve in runs
    )
    return shortest if same else None
