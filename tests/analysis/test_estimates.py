import numpy as np
import pytest
from rliable import library, metrics

from rltrials.analysis.estimates import aggregates, draws, improvement, iqm, profile
from rltrials.api.environment import Metric
from rltrials.plan.hypotheses import Analysis

RULE = Analysis(resamples=200)
SCORES = np.sort(np.random.default_rng(0).normal(0.5, [0.2, 1, 3], (7, 3)).round(1), axis=0)


@pytest.fixture
def same_draws(monkeypatch):
    """Hand rliable our resamples, so that its intervals must equal ours to the last digits."""

    def supply(*shapes_and_streams):
        streams = [draws(shape, RULE.resamples, RULE.seed, s) for shape, s in shapes_and_streams]
        queue = (chosen for resample in zip(*streams, strict=True) for chosen in resample)
        monkeypatch.setattr(np.random, "choice", lambda *_, **__: next(queue))

    return supply


@pytest.mark.parametrize("name", ["iqm", "mean", "median", "optimality_gap"])
def test_aggregates_equal_rliable(name, same_draws):
    same_draws((SCORES.shape, 0))
    function = getattr(metrics, f"aggregate_{name}")
    points, intervals = library.get_interval_estimates(
        {"a": SCORES}, lambda scores: np.array([function(scores)]), reps=RULE.resamples
    )
    ours = aggregates(SCORES, Metric("", best=1), RULE)
    assert [ours[name], *ours[f"{name}_ci"]] == pytest.approx([*points["a"], *intervals["a"][:, 0]])


def test_improvement_equals_rliable(same_draws):
    other = (SCORES[2:] + 0.5).round(1)
    same_draws((SCORES.shape, 0), (other.shape, 1))
    points, intervals = library.get_interval_estimates(
        {"a": [SCORES, other]}, metrics.probability_of_improvement, reps=RULE.resamples
    )
    assert improvement(SCORES, other, RULE) == pytest.approx([points["a"], *intervals["a"][:, 0]])


def test_profile_equals_rliable(same_draws):
    same_draws((SCORES.shape, 0))
    thresholds = np.array([-1, 0.4, 0.5, 2])
    shares, bands = library.create_performance_profile({"a": SCORES}, thresholds, reps=200)
    ours = profile(SCORES, thresholds, RULE)
    assert np.allclose([ours["share"], ours["low"], ours["high"]], [shares["a"], *bands["a"]])


def test_interval_agrees_with_rliable_on_its_own_draws():
    _, intervals = library.get_interval_estimates(
        {"a": SCORES}, lambda scores: np.array([metrics.aggregate_iqm(scores)]), reps=2000
    )
    ours = iqm(SCORES, Analysis())
    assert ours[1:] == pytest.approx(intervals["a"][:, 0], abs=0.15 * (ours.high - ours.low))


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
