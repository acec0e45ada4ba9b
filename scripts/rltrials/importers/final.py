"""From a run's curve to one score, and to a curve on steps that all runs share.

`steps` and `values` have an entry for each point. The steps are sorted, and may repeat.
"""

from collections.abc import Iterable

import numpy as np

from rltrials.importers.curve import Array

MAX_BINS = 100


def final_window(steps: Array, rule: str) -> Array:
    """Which points count: those at the `last` step, or for `10%` those after 90% of it."""
    if rule == "last":
        return steps == steps[-1]
    percent = float(rule.removesuffix("%"))
    later = steps * 100.0 > steps[-1] * (100 - percent)
    return later | (steps == steps[-1]) | (percent == 100)


def final_score(steps: Array, values: Array, rule: str) -> float:
    """The mean of the points that count. It is not finite if one of them is not."""
    with np.errstate(invalid="ignore"):
        return float(values[final_window(steps, rule)].mean())


def bin_edges(runs: Iterable[Array], most: int = MAX_BINS) -> Array:
    """The last step of each of some equal bins, given the steps of each run.

    The bins reach the end of the longest run, and are as wide as a typical run's longest gap.
    """
    runs = list(runs)
    end = max(int(steps[-1]) for steps in runs)
    gaps = [np.diff(steps).max() for steps in runs if steps[0] < steps[-1]]
    count = int(np.clip(end // np.median(gaps), 1, most)) if gaps else 1
    return np.array([end * index // count for index in range(1, count + 1)])


def bin_means(steps: Array, values: Array, edges: Array) -> Array:
    """The mean of the finite values up to each edge and after the one before, or else NaN."""
    used = np.isfinite(values) & (steps <= edges[-1])
    bins = np.searchsorted(edges, steps[used])
    counts = np.bincount(bins, minlength=len(edges))
    sums = np.bincount(bins, values[used], minlength=len(edges))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
