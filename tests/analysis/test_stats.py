import json
import math

import numpy as np
import pytest
from scipy import stats

from rltrials.analysis.paired import paired_statistics
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis

ARMS = {"a": [6, 7, 8, 9, 30], "b": [1, 2, 3, 4, 5], "random": [0, 1, 0, 1, 0], "base": 2.0}


def test_arms(study):
    result = study(ARMS)
    json.dumps(result.model_dump(), allow_nan=False)
    a, base = result.arms["a"], result.arms["base"]
    assert (a.n, a.iqm, a.mean, a.optimality_gap) == (5, 8, 12, 2)
    assert a.scores == {"1": 6, "2": 7, "3": 8, "4": 9, "5": 30}
    assert (base.n, base.iqm_ci, base.baseline) == (1, (2, 2), True)
    assert [entry.id for entry in result.comparisons] == [None] * 6


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_and_arms_changes_nothing(study, seed):
    random = np.random.default_rng(seed)
    arms = {name: random.normal(size=(6, 3)).tolist() for name in "abc"}

    def episodes(rows):
        return [[*row[:-1], row[-1] + noise] for row in rows for noise in (0.1, 1e6, -1e6)]

    def shuffled(rows):
        return sorted(episodes(rows), key=lambda _: random.random())

    claim = {"arm": "a", "beats": "c"}
    backwards = dict(reversed(arms.items()))
    assert study(arms, claim, edit=episodes) == study(backwards, claim, edit=shuffled)


def test_episodes_are_not_seeds(study):
    assert study(ARMS, edit=lambda rows: rows * 100) == study(ARMS)


@pytest.mark.parametrize(
    ("arms", "changes", "message"),
    [
        ({"a": [1, math.nan]}, {}, "line 3: a seed 2 has no finite score"),
        ({"a": [1, [math.inf, 1]]}, {}, "a seed 2 has no finite score"),
        ({"a": [1, 2]}, {"seeds": {"a": [1, 2, 3]}}, "no score for a seed 3"),
        ({"a": [1, 2]}, {"seeds": {"a": [1]}}, "seed 2, which the plan does not list"),
        ({"a": [1, 2]}, {"baselines": ["b"]}, "no scores for b"),
        ({"a": [[1, 2], [1], [1, 2]]}, {}, "a seed 2 ends at step 100"),
    ],
)
def test_a_faulty_run_stops_the_analysis_and_is_named(study, arms, changes, message):
    with pytest.raises(UserError, match=message):
        study(arms, **changes)


def test_curves_are_aligned_on_steps(study):
    result = study({"a": [[1, 2, 3], [3, 4, 5]]}, edit=lambda rows: rows[1:])
    assert result.arms["a"].curve.steps == [200, 300]
    assert result.arms["a"].curve.iqm == [3, 4]
    assert any("lack: 1 of a" in warning for warning in result.warnings)


@pytest.mark.parametrize("exclude", [False, True])
def test_an_unstable_arm_is_left_out_only_if_the_plan_says_so(study, exclude):
    arms = {
        "shaky": [[0, 1], [1, 1], [5, 5], [5, 5], [5, 5]],
        "sound": [[0, 0], [5, 0], [5, 5], [5, 5], [5, 5]],  # One stuck seed is 20%, not over it.
        "random": [1] * 5,
    }
    result = study(arms, analysis=Analysis(exclude_unstable=exclude))
    assert [arm.unstable for arm in result.arms.values()] == [True, False, False]
    assert [arm.excluded for arm in result.arms.values()] == [exclude, False, False]
    assert "shaky is unstable: 2 of 5 seeds (1, 2)" in result.warnings[0]
    assert ("was not tested" in result.comparisons[0].sentence) == exclude


def test_arms_are_paired_with_the_baseline_that_a_hypothesis_names(study):
    result = study(ARMS, {"arm": "a", "beats": "base"})
    assert (result.paired_baseline, len(result.paired)) == ("base", 4)
    entry = result.paired[2]
    assert (entry.arm, entry.mean_difference, entry.win_rate) == ("a", 10, 1)
    assert (entry.before, entry.after) == ([1, 2, 3], [11, 12, 13])
    assert entry.p_t is entry.cohens_d is None
    assert study(ARMS).paired_baseline == "random"


def test_paired_statistics():
    before, after = np.array([1.0, 2, 3, 4, 5, 6]), np.array([2.0, 4, 6, 8, 5, 1])
    result = paired_statistics(after, before, 1)
    assert result["ci"][0] < result["mean_difference"] == 5 / 6 < result["ci"][1]
    assert result["p_t"] == pytest.approx(stats.ttest_rel(after, before).pvalue)
    assert result["p_wilcoxon"] == pytest.approx(stats.wilcoxon(after, before).pvalue)
    assert result["p_mann_whitney"] == pytest.approx(stats.mannwhitneyu(after, before).pvalue)
    assert result["cohens_d"] == pytest.approx(5 / 6 / np.std([1, 2, 3, 4, 0, -5], ddof=1))
    assert (result["win_rate"], result["tie_rate"]) == (4 / 6, 1 / 6)
    assert paired_statistics(after, before, -1)["win_rate"] == 1 / 6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("after", "before"), [([1], [0]), ([1, 1], [1, 1]), ([1, 1], [0, 0])])
def test_degenerate_pairs_give_null_not_nan(after, before):
    result = paired_statistics(np.array(after, float), np.array(before, float), 1)
    json.dumps(result, allow_nan=False)
    assert result["p_t"] is None


def test_a_seed_scores_its_mean_over_tasks_and_is_drawn_at_its_iqm(study):
    def four_tasks(rows):
        return [[*row[:2], f"t{k}", row[3], k * row[4]] for row in rows for k in (0, 1, 2, 97)]

    arm = study({"a": [1, 2]}, edit=four_tasks).arms["a"]
    assert (arm.scores, arm.curve.seeds) == ({"1": 25, "2": 50}, {"1": [1.5], "2": [3]})
