"""The bootstrap over seeds, with percentile intervals that are stretched until they cover.

With few seeds the percentile interval is too narrow. Each end's distance from the estimate is
therefore multiplied by the ratio of a t interval's width to that of a normal one. The degrees of
freedom are halved, to allow for skew. benchmarks/calibration.py measures the coverage.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from rltrials.analysis.samples import Array, Sample, welch_df
from rltrials.plan.decision_rule import Analysis
from rltrials.storage.stats import Interval

TAIL = 0.025
Statistic = Callable[[Array], Array]
"""From scores of the shape (..., seeds, tasks) to a number for each leading index."""


@lru_cache(maxsize=8)
def bootstrap_indices(shape: tuple[int, ...], resamples: int, seed: int, stream: int) -> Array:
    """Which seeds each resample takes: (resamples, *shape). Streams are independent."""
    generator = np.random.default_rng([seed, stream])
    return generator.integers(shape[0], size=(resamples, *shape), dtype=np.int16)


def resample(sample: Sample, analysis: Analysis, stream: int = 0) -> Array:
    """Runs drawn with replacement: (resamples, seeds, tasks).

    They are sorted first, so an interval does not depend on what the seeds are called.
    """
    scores = sample.scores
    shape = (len(scores), sample.strata)
    chosen = bootstrap_indices(shape, analysis.resamples, analysis.seed, stream)
    if sample.independent_tasks:
        return np.sort(scores, axis=0)[chosen, np.arange(scores.shape[1])]
    return scores[np.lexsort(scores.T)][chosen[:, :, 0]]


def percentile_interval(replicates: Array) -> list[Any]:
    """The plain 95% interval along the first axis."""
    return np.percentile(replicates, [100 * TAIL, 100 * (1 - TAIL)], axis=0).tolist()


def stretched_interval(
    statistic: Statistic,
    weighted: Sequence[tuple[float, Sample]],
    analysis: Analysis,
    multiplier: int = 1,
) -> Interval | None:
    """The 95% interval of a weighted sum of the samples' statistics, or None with a single seed.

    The `multiplier` of a look divides the share that each tail leaves out.
    """
    if any(sample.seeds == 1 for _, sample in weighted):
        return None
    value = sum(weight * float(statistic(sample.scores)) for weight, sample in weighted)
    deviations, terms = np.zeros(analysis.resamples), []
    # The scores choose the streams, so that swapping two arms mirrors the interval exactly.
    varying = [pair for pair in weighted if np.ptp(pair[1].scores, axis=0).any()]
    varying.sort(key=lambda pair: sorted(pair[1].scores.tolist()))
    for stream, (weight, sample) in enumerate(varying):
        replicates = statistic(resample(sample, analysis, stream)) - statistic(sample.scores)
        deviations += weight * replicates
        count = len(sample.scores)
        variance = weight**2 * replicates.var() * count / (count - 1)
        terms.append((variance, welch_df(sample.mean_variances())))
    if not terms:
        return value, value
    fewest = min(len(sample.scores) for _, sample in varying)
    t = stdtrit(welch_df(terms) / 2, 1 - TAIL / multiplier)
    factor = float(math.sqrt(fewest / (fewest - 1)) * t / ndtri(1 - TAIL))
    low, high = percentile_interval(deviations)
    return value + factor * min(low, 0), value + factor * max(high, 0)
