"""Our estimates against rliable's.

rliable.library cannot be imported under pandas 3, so its answers are kept in RLIABLE. They come
from rliable 1.2.0, arch 7.2.0, pandas 2.3.3 and NumPy 2.4.6. If the scores or
`bootstrap_indices` change, run this file with Python under pandas 2 to print them again.
"""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import stats

from rltrials.analysis.bootstrap import bootstrap_indices, difference_interval
from rltrials.analysis.estimates import aggregates, band, interval, iqm, mean, median
from rltrials.analysis.proportions import (
    improvement,
    improvement_interval,
    profile,
    rliable_improvement_interval,
    share_interval,
)
from rltrials.analysis.samples import Sample
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis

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
        bootstrap_indices((len(s),) * s.shape[1], RULE.resamples, RULE.seed, i)
        for i, s in enumerate(samples)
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
def test_aggregates_and_their_stored_intervals_equal_rliable(name):
    ours = aggregates(Sample(SCORES), Metric("", best=1), RULE)
    assert [ours[name], *ours["rliable_ci"][name]] == pytest.approx(RLIABLE[name])


def test_improvement_equals_rliable():
    a, b = Sample(SCORES), Sample(OTHER)
    ours = [improvement(a, b), *rliable_improvement_interval(a, b, RULE)]
    assert ours == pytest.approx(RLIABLE["improvement"])


def test_profile_equals_rliable_inside_a_wider_band():
    ours, (shares, low, high) = profile(Sample(SCORES), THRESHOLDS), RLIABLE["profile"]
    assert np.allclose(ours.share, shares)
    assert np.all(np.subtract(ours.high, ours.low) > np.subtract(high, low))


def test_the_stored_interval_agrees_with_rliable_on_its_own_draws():
    low, high = aggregates(Sample(SCORES), Metric(""), Analysis())["rliable_ci"]["iqm"]
    expected = RLIABLE["iqm_on_its_own_draws"][1:]
    assert [low, high] == pytest.approx(expected, abs=0.05 * (high - low))


@pytest.mark.parametrize(("seeds", "factor"), [(5, 2.45), (10, 1.43), (20, 1.17)])
def test_the_percentile_interval_is_stretched_by_a_t_factor(seeds, factor):
    found = aggregates(Sample(np.arange(seeds)[:, None] ** 2.0), Metric(""), RULE)
    ours, plain = np.subtract([found["mean_ci"], found["rliable_ci"]["mean"]], found["mean"])
    assert ours / plain == pytest.approx([factor] * 2, abs=0.005)


def test_a_seed_is_resampled_with_all_its_tasks_unless_they_had_their_own_runs():
    twins = np.arange(6.0)[:, None] * [1, 1]
    linked, apart = (
        interval(mean, Sample(twins, independent_tasks=i), RULE) for i in (False, True)
    )
    assert linked == pytest.approx(interval(mean, Sample(twins[:, :1]), RULE))
    assert np.ptp(apart) < 0.75 * np.ptp(linked)


@pytest.mark.parametrize("statistic", [iqm, mean, median])
def test_too_few_runs_for_an_interval_get_their_range(statistic):
    assert interval(statistic, Sample(np.array([[4.0], [1], [9], [2]])), RULE) == (1, 9)


def test_five_seeds_on_one_task_give_an_iqm_no_more_than_their_range():
    assert interval(iqm, Sample(np.array([[20.0], [120], [35], [118], [60]])), RULE) == (20, 120)


@pytest.mark.parametrize("statistic", [iqm, mean, median])
@pytest.mark.parametrize(("tasks", "separate"), [(1, False), (3, False), (3, True)])
def test_a_band_is_the_interval_of_each_of_its_points(statistic, tasks, separate):
    curve = np.random.default_rng(0).exponential(size=(4, 7, tasks))
    each = [interval(statistic, Sample(point, False, separate), RULE) for point in curve]
    assert pytest.approx(np.array(each)) == band(statistic, curve, separate, RULE).T


@pytest.mark.parametrize("statistic", [iqm, mean])
def test_intervals_cover_on_linked_tasks(statistic):
    random = np.random.default_rng(0)
    studies = random.normal(size=(300, 5, 1)) + random.normal(size=(300, 5, 10))
    ends = np.array([interval(statistic, Sample(scores), RULE) for scores in studies])
    assert np.mean((ends[:, 0] <= 0) & (ends[:, 1] >= 0)) >= 0.95


def test_one_seed_has_no_interval_and_none_leaves_the_metrics_range():
    assert interval(iqm, Sample(np.ones((1, 3))), RULE) is None
    assert interval(mean, Sample(np.array([[0.0], [0], [0.5], [1], [1]])), RULE, limits=(0, 1)) == (
        0,
        1,
    )


def test_five_seeds_that_all_win_leave_doubt():
    low, high = (Sample(np.arange(5.0)[:, None] + shift) for shift in (0, 10))
    assert improvement_interval(high, low) == pytest.approx((0.64, 1), abs=0.005)
    constant = Sample(np.zeros((1, 1)), constant=True)
    assert improvement_interval(high, constant) == pytest.approx((0.025**0.2, 1))


@pytest.mark.parametrize("count", [0, 2, 7])
def test_a_share_has_the_exact_binomial_interval(count):
    assert share_interval(count / 7, 7) == pytest.approx(stats.binomtest(count, 7).proportion_ci())


@pytest.mark.parametrize("seed", range(10))
def test_swapping_arms_mirrors_the_intervals_and_seed_order_changes_nothing(seed):
    random = np.random.default_rng(seed)
    a, b = (Sample(random.integers(5, size=(n, 2)) / 3, False, seed % 2 == 0) for n in (6, 4))
    shuffled = replace(a, scores=random.permutation(a.scores))

    def difference(first, second):
        return difference_interval(iqm, [(1, first), (-1, second)], RULE)

    low, high = difference(a, b)
    assert difference(b, a) == pytest.approx((-high, -low))
    assert difference(shuffled, b) == pytest.approx((low, high))
    for ends in (improvement_interval, lambda *arms: rliable_improvement_interval(*arms, RULE)):
        low, high = ends(a, b)
        assert ends(b, a) == pytest.approx((1 - high, 1 - low))
        assert ends(shuffled, b) == pytest.approx((low, high))


def test_rounding_error_is_a_tie():
    assert improvement(Sample(np.array([[0.1 + 0.2]])), Sample(np.array([[0.3]]))) == 0.5


if __name__ == "__main__":
    print(ask_rliable())
