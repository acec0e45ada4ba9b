"""Our estimates against rliable's.

rliable.library cannot be imported under pandas 3, so its answers are kept in RLIABLE. They come
from rliable 1.2.0, arch 7.2.0, pandas 2.3.3 and NumPy 2.4.6. If the scores or
`bootstrap_indices` change, run this file with Python under pandas 2 to print them again.
"""

from unittest import mock

import numpy as np
import pytest

from rltrials.analysis.estimates import aggregates, bootstrap_indices, improvement, iqm, profile
from rltrials.api.environment import Metric
from rltrials.plan.hypotheses import Analysis

RULE = Analysis(resamples=200)
SCORES = np.sort(np.random.default_rng(0).normal(0.5, [0.2, 1, 3], (7, 3)).round(1), axis=0)
OTHER = (SCORES[2:] + 0.5).round(1)
THRESHOLDS = np.array([-1, 0.4, 0.5, 2])
AGGREGATES = ("iqm", "mean", "median", "optimality_gap")

# Each is the value, then the two ends of its interval.
RLIABLE = {
    "iqm": [0.3272727273, 0.1090909091, 0.7729545455],
    "mean": [0.2857142857, -0.1910714286, 0.738452381],
    "median": [0.4285714286, 0.1425, 0.7153571429],
    "optimality_gap": [0.8523809524, 0.5094047619, 1.2763095238],
    "improvement": [0.1428571429, 0.0475, 0.2857142857],
    "profile": [
        [0.9047619048, 0.4285714286, 0.3333333333, 0.0476190476],
        [0.7619047619, 0.2380952381, 0.1428571429, 0.0],
        [1.0, 0.619047619, 0.5238095238, 0.1428571429],
    ],
    "iqm_on_its_own_draws": [0.3272727273, 0.1181818182, 0.6909090909],
}


def same_draws(*samples):
    """Hand rliable our resamples, so that its intervals must equal ours to the last digits."""
    streams = [
        bootstrap_indices(s.shape, RULE.resamples, RULE.seed, i) for i, s in enumerate(samples)
    ]
    queue = (chosen for resample in zip(*streams, strict=True) for chosen in resample)
    return mock.patch("numpy.random.choice", side_effect=queue)


def ask_rliable():
    from rliable import library, metrics

    def estimate(function, scores, reps=RULE.resamples):
        points, intervals = library.get_interval_estimates(
            {"a": scores}, lambda *samples: np.array([function(*samples)]), reps=reps
        )
        return [*points["a"], *intervals["a"][:, 0]]

    answers = {}
    for name in AGGREGATES:
        with same_draws(SCORES):
            answers[name] = estimate(getattr(metrics, f"aggregate_{name}"), SCORES)
    with same_draws(SCORES, OTHER):
        answers["improvement"] = estimate(metrics.probability_of_improvement, [SCORES, OTHER])
    with same_draws(SCORES):
        shares, bands = library.create_performance_profile(
            {"a": SCORES}, THRESHOLDS, reps=RULE.resamples
        )
    answers["profile"] = [shares["a"], *bands["a"]]
    np.random.seed(0)
    answers["iqm_on_its_own_draws"] = estimate(metrics.aggregate_iqm, SCORES, reps=50_000)
    return {name: np.round(answer, 10).tolist() for name, answer in answers.items()}


@pytest.mark.parametrize("name", AGGREGATES)
def test_aggregates_equal_rliable(name):
    ours = aggregates(SCORES, Metric("", best=1), RULE)
    assert [ours[name], *ours[f"{name}_ci"]] == pytest.approx(RLIABLE[name])


def test_improvement_equals_rliable():
    assert improvement(SCORES, OTHER, RULE) == pytest.approx(RLIABLE["improvement"])


def test_profile_equals_rliable():
    ours = profile(SCORES, THRESHOLDS, RULE)
    assert np.allclose([ours.share, ours.low, ours.high], RLIABLE["profile"])


def test_interval_agrees_with_rliable_on_its_own_draws():
    ours = iqm(SCORES, Analysis())
    assert ours == pytest.approx(RLIABLE["iqm_on_its_own_draws"], abs=0.05 * (ours.high - ours.low))


def test_seeds_are_rows():
    value, low, high = iqm(np.arange(1.0, 6)[:, None], RULE)
    assert low < value == 3 < high


@pytest.mark.parametrize("seed", range(10))
def test_swapping_arms_mirrors_the_interval_and_seed_order_changes_nothing(seed):
    random = np.random.default_rng(seed)
    a, b = random.integers(5, size=(6, 2)), random.integers(5, size=(4, 2))
    value, low, high = improvement(a, b, RULE)
    assert improvement(b, a, RULE) == pytest.approx((1 - value, 1 - high, 1 - low))
    assert improvement(random.permutation(a), b, RULE) == (value, low, high)


def test_rounding_error_is_a_tie():
    assert improvement(np.array([[0.1 + 0.2]]), np.array([[0.3]]), RULE).value == 0.5


if __name__ == "__main__":
    print(ask_rliable())
