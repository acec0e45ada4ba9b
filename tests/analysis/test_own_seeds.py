"""Independent tasks may differ in their seeds, and in how many they have."""

import json
import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import rltrials
from rltrials.analysis.permutation import p_greater
from rltrials.analysis.samples import Sample, padded

BEATS = {"id": "beats", "arm": "a", "beats": "b"}
CLAIMS = [
    BEATS,
    {"id": "area", "arm": "a", "beats": "b", "score": "area"},
    {"id": "same", "arm": "a", "equivalent_to": "b", "margin": 9},
    {"id": "limit", "arm": "a", "at_least": -9},
]
UNEVEN = {"a": (6, 4, 5), "b": (5, 7, 5)}


def table(counts=UNEVEN, seed=0, steps=(1, 2, 3), apart=100):
    """`a` is better by 2. The seeds of each task begin `apart` from those of the one before."""
    random = np.random.default_rng(seed)
    rows = [
        (arm, f"t{task}", apart * task + run, step, random.normal(2 * (arm == "a") + task))
        for arm, own in counts.items()
        for task, count in enumerate(own)
        for run, step in product(range(count), steps)
    ]
    return pd.DataFrame(rows, columns=["arm", "task", "seed", "step", "score"])


def analyze(scores, claims=CLAIMS, **options):
    return rltrials.analyze(scores, independent_tasks=True, hypotheses=claims, **options)


def numbers(study):
    """Without what is listed by seed or by task."""
    arms = study.arms.drop(columns=["failed", "copies", "scores"], errors="ignore")
    named = ["tasks", "task_differences", "improvement_by_seed", "remarks", "sentence"]
    curves = [
        (arm["curve"] | {"seeds": None}, arm["profile"]) for arm in study.stats["arms"].values()
    ]
    return arms.to_dict(), study.comparisons.drop(columns=named).to_dict(), curves


def assert_same(first, second):
    assert repr(numbers(first)) == repr(numbers(second))


def test_the_numbers_of_seeds_change_nothing():
    even = {"a": (5, 5, 5), "b": (6, 6, 6)}
    assert_same(analyze(table(even)), analyze(table(even, apart=0)))


@pytest.mark.parametrize("seed", range(3))
def test_names_and_order_change_nothing(seed):
    scores = table(seed=seed).round(seed)
    names = {"t0": "z", "t1": "x", "t2": "y"}
    other = scores.assign(task=scores.task.map(names), seed=999 - scores.seed)
    assert_same(analyze(scores), analyze(other.sample(frac=1, random_state=seed)))


def test_every_task_weighs_the_same_and_every_run_counts(tmp_path):
    scores = {"a": {"few": [0, 2], "many": [10, 11, 12, 13, 14, 18]}, "b": {"few": [1, 3, 5]}}
    scores["b"]["many"] = [1, 2, 3, 4]
    study = analyze(scores, [BEATS])
    a, claim = study.arms.loc["a"], study.comparisons.loc["beats"]
    assert (a["n"], a["runs"], a["mean"], a["median"]) == (2, 8, 7, 7)
    assert a["iqm"] == pytest.approx(np.mean([2, 2, 2, 10, 11, 12]))  # With `few` three times over.
    assert claim["probability_of_improvement"] == pytest.approx((1 / 6 + 1) / 2)
    assert claim["effect"]["value"] == (1 + 6) / 2
    assert any("2 of a on few, against 6" in warning for warning in study.warnings)
    report = study.save(tmp_path).read_text()
    assert "2 to 6" in report and "5 on many" in report
    assert "null" not in json.dumps(study.stats["arms"]["a"]["curve"])


@pytest.mark.parametrize("seed", range(3))
def test_the_permutation_test_is_exact(seed):
    random = np.random.default_rng(seed)
    a, b = ([random.integers(5, size=n) for n in own] for own in ((2, 3, 4), (3, 2, 3)))

    def share(ours, theirs):
        return np.mean(np.sign(np.subtract.outer(ours, theirs)))

    def shares(ours, theirs):
        pooled = np.append(ours, theirs)
        splits = map(list, combinations(range(len(pooled)), len(ours)))
        return [share(pooled[chosen], np.delete(pooled, chosen)) for chosen in splits]

    totals = np.sum(list(product(*map(shares, a, b))), axis=1)
    expected = np.mean(totals >= sum(map(share, a, b)) - 1e-9)
    samples = (Sample(padded(arm), independent_tasks=True) for arm in (a, b))
    assert p_greater(*samples) == pytest.approx(expected)


def test_against_a_constant_a_task_with_many_runs_does_not_decide():
    runs = Sample(padded([np.ones(6), -np.ones(2)]), independent_tasks=True)
    totals = [np.mean(it[:6]) + np.mean(it[6:]) for it in product((1, -1), repeat=8)]
    expected = np.mean(np.array(totals) >= -1e-9)
    assert p_greater(runs, Sample(np.zeros((1, 2)), True, True)) == pytest.approx(expected)


def test_a_copy_on_one_task_counts_once():
    scores = table()
    copy = scores.query("arm == 'a' and seed == 101").assign(seed=150)
    study = analyze(pd.concat([scores, copy]))
    assert study.stats["arms"]["a"]["copies"] == {"150 on t1": "101 on t1"}
    assert_same(study, analyze(scores))


def test_final_scores_that_ignore_the_seed_are_one_run_on_each_task():
    scores = table({"a": (5, 5, 5), "b": (5, 7, 5)}, steps=[1])
    first = scores.groupby(["arm", "task"]).score.transform("first")
    scores["score"] = first.where(scores.arm == "a", scores.score)
    assert analyze(scores, [BEATS]).arms.loc["a", "runs"] == 3
    assert analyze(scores, [BEATS], analysis={"deterministic": ["a"]}).arms.loc["a", "constant"]


@pytest.mark.parametrize("tasks", [["t1"], ["t1", "t2"]])
def test_a_further_metric_gives_copies_away(tasks):
    scores = table(steps=[1]).assign(cost=lambda it: it.score, score=1.0)
    scores["cost"] = scores.groupby(["arm", "task"]).cost.transform("first")
    study = analyze(scores, [BEATS | {"metric": "cost", "tasks": tasks}], metric="score")
    assert study.comparisons.n["beats"] == (1, 1)


def test_an_arm_is_not_equivalent_to_its_copy():
    scores = table({"a": UNEVEN["a"]}, steps=[1])
    study = analyze(pd.concat([scores, scores.assign(arm="b", seed=scores.seed + 9)]), CLAIMS[2:3])
    assert "have the same runs" in study.comparisons.loc["same", "withheld"]


@pytest.mark.parametrize("seed", range(3))
def test_a_failure_never_helps(seed):
    scores = table(seed=seed)
    before = analyze(scores, analysis={"floor": -5}).comparisons
    failed = (scores.arm == "a") & (scores.seed == (5, 100, 203)[seed])
    study = analyze(scores.assign(run_failed=failed), analysis={"floor": -5})
    assert (study.comparisons.p >= before.p).all() and study.comparisons.p["limit"] == 1
    assert study.stats["arms"]["a"]["failed"] == [f"{(5, 100, 203)[seed]} on t{seed}"]
    assert all(map(math.isfinite, study.arms.loc["a", "iqm_ci"]))


def test_a_task_with_one_run_leaves_a_verdict_by_ranks_and_no_interval():
    study = analyze(table({"a": (1, 9, 9), "b": (1, 9, 9)}))
    assert study.arms.loc["a", "iqm_ci"] is None
    assert list(study.comparisons.verdict) == [*["better"] * 2, *["too_few_seeds"] * 2]


def test_what_needs_a_seed_across_tasks_is_refused():
    faster = {"id": "H", "arm": "a", "faster_than": "b", "reaches": 1, "step_share": 0.5}
    with pytest.raises(rltrials.UserError, match="a does not have the same seeds on every task"):
        analyze(table(), [faster])
    assert analyze(table(), [faster | {"tasks": ["t1"]}]).comparisons.n["H"] == (4, 7)
    with pytest.raises(rltrials.UserError, match="exclude_unstable takes each seed's mean"):
        analyze(table(UNEVEN | {"random": (2, 2, 2)}), analysis={"exclude_unstable": True})


def test_an_arm_still_needs_every_task():
    with pytest.raises(rltrials.UserError, match=r"no score for b seed 0 on t1") as refusal:
        analyze(table({"a": (3, 4), "b": (3,)}))
    assert "independent_tasks" not in str(refusal.value)
