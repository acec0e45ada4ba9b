"""A failure never helps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis
from rltrials.report.text.wording import tested_effect as effect_in_table


def judge(scores, claims, failed=(), floor=None, lower=False, independent=False):
    """`scores` has an array of (seeds, tasks) for each arm, which a run reaches in four steps.

    A run in `failed`, as (arm, seed, task), scores the floor at its last step.
    """
    sign = -1 if lower else 1
    lowest = min(own.min() for own in scores.values()) / 4 if floor is None else floor
    rows = [
        (arm, str(seed), f"t{task}", step, lost, sign * (lowest if lost else score * step / 4))
        for arm, own in scores.items()
        for (seed, task), score in np.ndenumerate(own)
        for step in (1, 2, 3, 4)
        for lost in [step == 4 and (arm, seed, task * independent) in failed]
    ]
    table = pd.DataFrame(rows, columns=["arm", "seed", "task", "step", "failed", "score"])
    design = Design(
        metric="score",
        metrics={"score": Metric("Score", lower)},
        arms=list(scores),
        baselines=[],
        seeds={arm: range(len(own)) for arm, own in scores.items()},
        hypotheses=[Hypothesis(id=f"H{n}", **claim) for n, claim in enumerate(claims, 1)],
        analysis=Analysis(resamples=100),
        registration="registered",
        independent_tasks=independent,
        limits={"score": tuple(sorted((-sign * np.inf, sign * 200)))},
    )
    if floor is not None:
        design = replace(design, true_floors=[("score", task) for task in table.task.unique()])
    keys = table.drop(columns="score").assign(where="", episode="")
    return summarise(ScoreTable(keys, table[["score"]]), None, design)


def column(*scores):
    return np.array(scores, float)[:, None]


def favours(entry, arm):
    winner = {"better": entry.a, "non_inferior": entry.a, "worse": entry.b}.get(entry.verdict)
    return arm == winner or (entry.verdict == "equivalent" and arm in entry.weights)


@pytest.mark.parametrize("seed", range(25))
def test_failing_a_run_gives_its_arm_no_claim(seed):
    random = np.random.default_rng(seed)
    shape, independent = (random.integers(6, 10), random.choice([1, 3])), seed % 2 == 1
    scores = {arm: random.normal(random.uniform(70, 110), 8, shape) for arm in "abc"}
    lower = seed % 3 == 0
    claims = [
        {"arm": "a", "beats": "b"},
        {"arm": "c", "beats": "a", "by": 2},
        {"arm": "a", "equivalent_to": "b", "margin": 25},
        {"arm": "a", "non_inferior_to": "c", "margin": 15},
        {"arm": "a", "faster_than": "c", "reaches": -60 if lower else 60, "step_share": 1},
    ]
    options = {"floor": [None, 0, 40][seed % 5 % 3], "lower": lower, "independent": independent}
    failed = set()
    before = judge(scores, claims, failed, **options).comparisons
    for _ in range(2):
        failed.add(("a", random.integers(shape[0]), random.integers(shape[1]) * independent))
        after = judge(scores, claims, failed, **options).comparisons
        for was, now in zip(before, after, strict=True):
            assert not favours(now, "a") or was.verdict == now.verdict or favours(was, "a")
            assert now.verdict != "equivalent" or was.verdict == "equivalent"
        before = after


def test_a_failed_run_ranks_below_one_that_finished_on_the_floor():
    scores = {"a": column(0, 0, 0, 0), "b": column(5, 6, 7, 8)}
    failed = {("b", seed, 0) for seed in range(4)}
    (entry,) = judge(scores, [{"arm": "a", "beats": "b"}], failed, floor=0).comparisons
    assert (entry.verdict, entry.probability_of_improvement) == ("better", 1)


def test_beating_a_failed_run_by_a_least_effect_takes_that_effect():
    scores = {"a": column(1, 2, 3, 4), "b": column(5, 6, 7, 8)}
    failed = {("b", seed, 0) for seed in range(4)}
    (entry,) = judge(scores, [{"arm": "a", "beats": "b", "by": 10}], failed, floor=0).comparisons
    assert entry.verdict == "inconclusive"


def test_a_failure_does_not_pull_a_better_arm_into_equivalence():
    scores = {"a": column(*range(110, 130)), "b": column(*range(100, 120))}
    claim = {"arm": "a", "equivalent_to": "b", "margin": 12}
    failed = {("a", seed, 0) for seed in range(0, 20, 4)}
    assert not judge(scores, [claim], failed, floor=90).comparisons[0].supported


def test_a_loss_by_failure_does_not_ease_the_correction_of_a_win():
    scores = {"a": column(*range(21, 28), 99), "b": column(*range(30, 35)), "c": column(*range(5))}
    claims = [{"arm": "a", "beats": "c"}, {"arm": "b", "beats": "a"}]
    win, loss = judge(scores, claims, {("a", 7, 0)}).comparisons
    assert loss.p < win.p and win.p_adjusted == pytest.approx(2 * win.p)


def test_a_run_that_fails_after_it_got_there_supports_no_claim_of_speed():
    scores = {"a": column(200, 199, 198, 197, 196, 195), "b": column(51, 52, 53, 54, 55, 56)}
    claim = {"arm": "a", "faster_than": "b", "reaches": 45, "step_share": 0.5}
    assert judge(scores, [claim]).comparisons[0].supported
    assert not judge(scores, [claim], {("a", s, 0) for s in range(6)}).comparisons[0].supported


def test_each_row_of_the_table_has_the_effect_of_its_own_test():
    scores = {"a": column(200, 199, 198, 197), "b": column(51, 52, 53, 54)}
    claims = [
        {"arm": "a", "faster_than": "b", "reaches": 45, "step_share": 0.5},
        {"arm": "a", "beats": "b", "by": 146},
        {"arm": "a", "non_inferior_to": "b", "margin": 1},
    ]
    rows = list(map(effect_in_table, judge(scores, claims).comparisons))
    assert [list(row[:2]) for row in rows] == [
        ["Ratio of median steps", "0.25"],
        ["Median difference", "146"],
        ["Difference of means", "146"],
    ]
    assert rows[2][2].endswith("(96.7%)")  # One-sided, at a third of the level.
