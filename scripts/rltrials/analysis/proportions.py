"""Shares of runs: failures, performance profiles, and the probability of improvement."""

import numpy as np
from scipy.special import betaincinv, ndtri

from rltrials.analysis.bootstrap import TAIL, counts, percentiles
from rltrials.analysis.samples import Array, Sample, filled, improvement, mean_share, sizes, wins
from rltrials.analysis.welch import improvement_contrast
from rltrials.plan.decision_rule import Analysis
from rltrials.storage.stats import Interval, Profile


def clopper_pearson(share: Array | float, runs: float, tail: float = TAIL) -> tuple[Array, Array]:
    """The exact binomial interval. It is conservative where a run counts as a part of a success."""
    count = np.asarray(share) * runs
    low = np.where(count > 0, betaincinv(count, runs - count + 1, tail), 0.0)
    return low, np.where(count < runs, betaincinv(count + 1, runs - count, 1 - tail), 1.0)


def share_interval(share: float, runs: float, tail: float = TAIL) -> Interval:
    low, high = clopper_pearson(share, runs, tail)
    return float(low), float(high)


def profile(sample: Sample, thresholds: Array, multiplier: int = 1) -> Profile:
    """The share of scores above each threshold, with a pointwise band."""
    above = (sample.scores > thresholds[:, None, None]).sum(axis=1)
    share = mean_share(above, sizes(sample.scores))
    low = high = share
    if seeds := sample.effective_seeds:
        low, high = clopper_pearson(share, seeds * sample.strata, TAIL / multiplier)
    return Profile(share=share.tolist(), low=low.tolist(), high=high.tolist())


def improvement_by_seed(a: Sample, b: Sample) -> list[float]:
    """Of each seed of `a` that has a run on every task."""
    won = wins(a.scores[: a.seeds], b.scores).sum(axis=2).T
    return mean_share(won, sizes(b.scores)).tolist()


def improvement_interval(a: Sample, b: Sample, tail: float = TAIL) -> Interval:
    """Newcombe's (2006) interval, which has a width even when every run of one arm wins."""
    estimate, n, m = improvement(a, b), a.effective_seeds, b.effective_seeds
    if not (n and m):
        runs = (n or m or 0) * a.strata
        return share_interval(estimate, runs, tail) if runs else (estimate, estimate)
    z = float(ndtri(1 - tail))

    def excess(p: float, observed: float) -> float:
        spread = 1 + ((n + m) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        return (observed - p) ** 2 - z**2 * p * (1 - p) * spread / (n * m * a.strata)

    def lower_end(observed: float) -> float:
        low, high = 0.0, observed
        while high - low > 1e-13:  # Importing scipy.optimize would take far longer.
            middle = (low + high) / 2
            low, high = (middle, high) if excess(middle, observed) > 0 else (low, middle)
        return low

    low, high = lower_end(estimate), 1 - lower_end(1 - estimate)
    if a.strata == 1:
        return low, high
    # Its variance assumes a shape of the scores. Over many tasks the observed one is known better.
    half = z * improvement_contrast(a, b).error
    return max(min(low, estimate - half), 0), min(max(high, estimate + half), 1)


def rliable_improvement_interval(a: Sample, b: Sample, analysis: Analysis) -> list[float]:
    """The stratified percentile interval that papers report."""
    arms = [np.sort(sample.scores, axis=0) for sample in (a, b)]
    # The scores choose the streams and the order of tasks, so that names move no draw.
    ours, theirs = (sorted(filled(scores, np.inf).T.tolist()) for scores in arms)
    swapped = ours > theirs
    first, second = arms[::-1] if swapped else arms
    tasks = np.lexsort(-np.concatenate([first, second])[::-1])
    first, second = first[:, tasks], second[:, tasks]
    won = wins(first, second)
    won *= (won[0].size / (sizes(first) * sizes(second)))[:, None, None]
    rows, columns = (
        counts(scores, True, analysis, stream).transpose(1, 0, 2).astype(float)
        for stream, scores in enumerate((first, second))
    )
    shares = np.einsum("tir,tir->r", rows, won @ columns) / won.size
    return percentiles(1 - shares if swapped else shares).tolist()
