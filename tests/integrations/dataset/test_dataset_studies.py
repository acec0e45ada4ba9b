"""Whole studies of a data set: evaluation, baselines, verdicts, and the other features."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from rltrials.analysis.evaluations import final_entries
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.evaluator import pass_at_k
from rltrials.workflow.preflight import advice

SEVEN = [1, 2, 3, 4, 5, 6, 7]


@pytest.fixture
def finish(sums, play_out):
    def run(**changes):
        sums.edit(**changes)
        study = play_out(sums.study())
        summaries.scores(study)
        summaries.stats(study)
        return study

    return run


def asked(lab, arm="base"):
    return [int(row["episode"]) for row in lab.table("episodes.csv") if row["arm"] == arm]


def test_every_row_is_asked_once_unless_a_number_is_given(sums, finish):
    study = finish()
    assert asked(sums) == list(range(24))
    assert study.stats().arms["base"].mean == pytest.approx(4 / 24)
    finish(evaluation={"episodes": 20})
    assert len(set(asked(sums))) == 20 and max(asked(sums)) > 19
    assert asked(sums, "taught") == 2 * asked(sums)


def test_pass_at_k_is_the_mean_over_all_choices_of_k_samples():
    samples = [1, 0, 0, 1, 0, 0, 0]
    for k in range(1, 8):
        choices = list(itertools.combinations(samples, k))
        assert pass_at_k(7, 2, k) == pytest.approx(np.mean([any(it) for it in choices]))


def test_samples_are_drawn_at_the_stated_temperature_beside_a_greedy_answer(sums, finish, methods):
    claims = [
        {"id": metric, "arm": "taught", "beats": "base", "metric": metric}
        for metric in ("correct", "correct_pass_at_2")
    ]
    evaluation = {"samples": 5, "temperature": 0.25, "pass_at": [2, 1]}
    study = finish(evaluation=evaluation, hypotheses=claims)
    first, second = final_entries(study)["base"]
    assert first.scores["correct"] == second.scores["correct"] == pytest.approx(4 / 24)
    assert first.scores["correct_sampled"] == pytest.approx(4 / 24 + 20 / 24 * 0.25, abs=0.1)
    assert first.episodes != second.episodes
    for episode in first.episodes:
        passed = int(sum(sample["correct"] for sample in episode.details["samples"]))
        assert episode.metrics["correct_pass_at_1"] == pytest.approx(passed / 5)
        assert episode.metrics["correct_pass_at_2"] == pass_at_k(5, passed, 2)
    assert [entry.n for entry in study.stats().comparisons] == [(2, None), (2, 2)]
    assert "5 sampled answers to each at temperature 0.25" in methods(study)


def test_a_base_with_sampled_actions_is_played_for_each_seed(sums):
    assert sums.grid().seed_counts()["base"] is None
    assert sums.grid(evaluation={"actions": "sampled"}).seed_counts()["base"] == 2


def test_a_gain_on_a_few_questions_is_a_win_only_for_those_questions(sums, finish):
    (over_seeds,) = finish(seeds=SEVEN, analysis={"over": "seeds"}).stats().comparisons
    assert (over_seeds.verdict, over_seeds.questions) == ("better", None)

    del sums.plan["analysis"]["over"]
    (entry,) = finish(environment={"group_by": "first"}).stats().comparisons
    assert len(list(sums.results.glob("runs/*/*/evaluation*"))) == 7, "grouping redoes nothing"
    by_seed = np.var([5 / 12] * 4 + [4 / 12] * 3, ddof=1) / 7
    by_group = np.var([1, 1, 4 / 7] + [0] * 9, ddof=1) / 12
    df = (by_seed + by_group) ** 2 / (by_seed**2 / 6 + by_group**2 / 11) / 2
    t = (2 + 4 / 7) / 12 / math.sqrt(by_seed + by_group)
    assert entry.p == pytest.approx(2 * stats.t.sf(t, df))
    assert entry.verdict == "inconclusive"
    assert "7 seeds against a constant, and 24 questions in 12 groups" in entry.sentence


@pytest.mark.parametrize(("floor", "verdict"), [(0, "better"), (None, "inconclusive")])
def test_a_gain_on_most_questions_bears_a_failed_run_with_a_true_floor(finish, floor, verdict):
    arms = {"taught": {"learner": {"knows": 11, "diverges_with": 7}}}
    seeds = list(range(1, 13))
    (entry,) = finish(seeds=seeds, arms=arms, analysis={"floor": floor}).stats().comparisons
    assert (entry.verdict, entry.failed_runs, entry.difference_of) == (verdict, (1, 0), "mean")
    assert entry.difference == pytest.approx((5 * 10 + 6 * 9 - 2 * (floor == 0)) / 12 / 12)


def test_a_claim_of_speed_stays_one_over_seeds(finish, methods):
    arms = {"taught": {"learner": {"knows": 11}}, "other": {}}
    claim = {"id": "H1", "arm": "taught", "faster_than": "other", "reaches": 0.5, "step_share": 2}
    study = finish(arms=arms, hypotheses=[claim])
    (entry,) = study.stats().comparisons
    assert (entry.questions, entry.step_ratio.censored) == (None, [0, 2])
    assert "and claims of speed, cover seeds alone" in methods(study)


def test_several_test_files_are_several_tasks(sums, finish):
    sums.write_sums("hard/test.jsonl", [(a, 3) for a in range(1, 7)])
    sums.write_sums("easy.jsonl", [(0, 5), (1, 5)])
    found = finish(environment={"test": ["test.jsonl", "hard/test.jsonl", "easy.jsonl"]}).stats()
    means = {task: own.mean for task, own in found.arms["base"].tasks.items()}
    assert means == pytest.approx({"easy": 1, "hard/test": 1 / 6, "test": 4 / 24})
    assert found.comparisons[0].questions == 32


def test_a_suite_normalises_the_spread_of_its_questions_too(sums, finish):
    sums.write_sums("more.jsonl", [(a, 3) for a in range(12)])

    def interval(high):
        suite = {
            name: {"environment": {"test": f"{name}.jsonl"}, "low": 0, "high": high}
            for name in ("test", "more")
        }
        return finish(suite=suite).stats().comparisons[0].difference_ci

    assert interval(0.5) == pytest.approx(2 * np.array(interval(1)))


def test_a_look_counts_the_questions(finish):
    arms = {"taught": {"learner": {"knows": 11}}, "other": {}}
    claim = {"id": "H1", "arm": "taught", "beats": "other"}
    study = finish(seeds=list(range(15)), stages=5, arms=arms, baselines=[], hypotheses=[claim])
    (entry,) = study.stats().comparisons
    assert (entry.verdict, entry.look, entry.questions) == ("better", 1, 24)


@pytest.mark.parametrize(
    ("environment", "task"), [({}, "train"), ({"test": "validation.jsonl"}, "validation")]
)
def test_tuning_never_sees_the_test_file(sums, finish, environment, task):
    sums.write_sums("validation.jsonl", [(a, 5) for a in range(8)])
    tuning = {"space": {"knows": [1, 6]}, "trials": 2, "budget": 2, "environment": environment}
    sums.plan["arms"] = {"taught": {}}
    search = finish(tuning=tuning).grid.searches["taught"]
    assert {entry.task for trial in search.results() for entry in trial.evaluations} == {task}


def test_steps_that_are_prompts_are_said_to_be(sums):
    grpo = {"kind": "grpo", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
    assert not any("A step" in sentence for sentence in advice(sums.study()))
    sums.edit(arms={"taught": {}, "tuned": {"learner": grpo}})
    assert "A step of tuned is one prompt with all of its answers." in advice(sums.study())
    sums.plan["arms"].pop("taught")
    sums.edit(hypotheses=[])
    assert "A step is one prompt with all of its answers." in advice(sums.study())


def test_base_is_played_by_an_arms_learner_if_the_plan_has_none(sums):
    del sums.plan["learner"]
    sums.edit(arms={"taught": {"learner": {"kind": "pupil:Pupil"}}})
    assert "Note: base is played with the learner's settings of taught." in advice(sums.study())
    arms = {name: {"learner": {"kind": "grpo", "model": f"some/{name}"}} for name in "ab"}
    with pytest.raises(UserError, match="the arms start from different models"):
        sums.grid(arms=arms)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"evaluation": {"samples": 2, "pass_at": 3}}, "pass_at 3 needs at least as many"),
        ({"evaluation": {"temperature": 0.5}}, "temperature is that of the `samples`"),
        ({"evaluation": {"episodes": 0}}, "evaluation.episodes: input should be greater"),
        ({"evaluation": {"episodes": 1}}, "form one group"),
        ({"analysis": {"improvement": 0.75}}, "over questions a verdict is on means"),
        ({"arms": {"b": {"environment": {"test": "short/test.jsonl"}}}}, "different numbers"),
    ],
)
def test_what_cannot_be_judged_is_refused(sums, changes, fault):
    sums.write_sums("short/test.jsonl", [(1, 1), (2, 2)])
    with pytest.raises(UserError, match=fault):
        sums.grid(**changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"evaluation": {"samples": 2}},
        {"evaluation": {"episodes": "all"}},
        {"analysis": {"over": "seeds_and_questions"}},
    ],
)
def test_a_task_without_questions_takes_none_of_their_settings(lab, changes):
    with pytest.raises(UserError, match="needs tasks that are lists of questions"):
        lab.grid(**changes)


def test_a_reward_function_of_weight_0_only_evaluates_again(sums):
    (study := sums.study()).freeze()
    keys = {study.grid.evaluation_key}
    for score in (0, 1):
        code = f"def brief(completions, **kwargs):\n    return [{score}] * len(completions)"
        (sums.folder / "extra.py").write_text(code)
        grid = sums.grid(environment={"rewards": {"extra:brief": 0}})
        assert grid.runs.keys() == study.grid.runs.keys()
        keys.add(grid.evaluation_key)
    assert len(keys) == 3
    assert not sums.grid(environment={"rewards": {"extra:brief": 1}}).runs.keys() & grid.runs.keys()
