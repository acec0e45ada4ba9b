import json
import math

import pytest

from rltrials.errors import UserError
from rltrials.export.policy import PolicyExport
from rltrials.jobs import summaries
from rltrials.jobs.context import find_divergence, reports_nan
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.fail import count_as_failed
from rltrials.jobs.train import train
from rltrials.storage.attempts import read_attempts
from rltrials.study.registration import register
from rltrials.watch.status import study_status

SEEDS = [1, 2, 3, 4]


def analysed(lab, play_out):
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    return study, lab.json("stats.json")


def returns(lab, **where):
    rows = (row for row in lab.table("scores.csv") if where.items() <= row.items())
    return [float(row["return"]) for row in rows]


def test_a_nan_scores_the_worst_score_seen_from_then_on(lab, play_out, methods):
    shaky = {"mean": 9, "diverges": [2], "plays_nan": [3]}
    lab.write_dial({"shaky": shaky, "sound": {}}, seeds=SEEDS)
    study, stats = analysed(lab, play_out)
    worst = min(returns(lab, arm="sound"))
    before, after = returns(lab, arm="shaky", seed="2")
    assert before > 5 and [after, *returns(lab, arm="shaky", seed="3")] == [worst] * 3
    arms = stats["arms"]
    assert (arms["shaky"]["n"], arms["shaky"]["failed"], arms["sound"]["failed"]) == (4, [2, 3], [])
    assert arms["shaky"]["failure_rate_ci"] == pytest.approx([0.0676, 0.9324], abs=1e-4)
    assert "Failed runs (2 of shaky) ranked last" in stats["comparisons"][0]["sentence"]
    assert "2 of 4 for shaky and 0 of 4 for sound" in methods(study)
    states = [status.state for status in study_status(study.grid)]
    assert states == ["done", "diverged", "diverged", *["done"] * 5]
    assert [a.job for a in read_attempts(study.paths) if a.status == "diverged"] == [
        "train",
        "evaluate",
    ]
    study.freeze()
    with pytest.raises(UserError, match="failed, so it has no final policy"):
        PolicyExport(lab.run_folder("shaky", 2))


@pytest.mark.parametrize("floor", [-50, 50])
def test_a_registered_floor_is_no_better_than_a_finished_run(lab, play_out, floor):
    lab.write_dial({"a": {"diverges": [1]}}, seeds=SEEDS, analysis={"floor": floor}, snapshots=1)
    analysed(lab, play_out)
    failed, *finished = returns(lab)
    assert failed == min(floor, *finished)


def test_a_failed_run_reaches_no_target_even_if_the_floor_is_above_it(lab, play_out):
    claim = {"id": "H1", "arm": "a", "faster_than": "b", "reaches": -50, "step_share": 0.5}
    lab.write_dial(
        {"a": {"plays_nan": [1, 2], "diverges": [3]}, "b": {}}, seeds=SEEDS, hypotheses=[claim]
    )
    ratio = analysed(lab, play_out)[1]["comparisons"][0]["step_ratio"]
    assert ratio["steps"] == [[None, None, 1, 1], [1] * 4]


def test_a_nan_in_one_evaluation_says_nothing_of_another(lab, play_out):
    lab.write_dial({"a": {"plays_nan": [1]}})
    grid = play_out(lab.study()).grid
    run = next(iter(grid.runs.values()))
    assert grid.failure(run).cause == "diverged"
    assert lab.grid(evaluation={"actions": "sampled"}).failure(run) is None


def test_with_no_score_at_all_the_error_names_the_floor(lab, play_out):
    lab.write_dial({"a": {"diverges": [1]}}, seeds=[1], snapshots=1)
    with pytest.raises(UserError, match=r"set analysis\.floor"):
        analysed(lab, play_out)


def test_a_seed_that_always_crashes_is_counted_by_a_deviation(lab, play_out):
    lab.write_dial({"a": {"crashes": [2]}, "b": {}}, seeds=SEEDS)
    register(lab.plan_file, lab.grid())
    study = lab.study()
    finished, crashing, waiting, *_ = study.grid.runs.values()
    train(study, finished.name, 1, 0)
    evaluate(study, finished.name, 1, 0)
    with pytest.raises(UserError, match="the dial came off"):
        train(study, crashing.name, 1, 0)
    for run, message in ((finished, "its scores stand"), (waiting, "did not crash")):
        with pytest.raises(UserError, match=message):
            count_as_failed(study, run, "I dislike it")

    count_as_failed(study, crashing, "It crashes each time")
    _, stats = analysed(lab, play_out)
    assert (stats["registration"], stats["arms"]["a"]["failed"]) == ("amended", [2])
    (deviation,) = stats["registered"]["deviations"]
    assert (deviation["why"], deviation["results_existed"]) == ("It crashes each time", True)
    assert returns(lab, arm="a", seed="2") == [min(returns(lab, run_failed="0"))] * 2


@pytest.mark.parametrize(
    ("column", "values", "step"),
    [
        ("loss", [1, 2, math.nan, math.inf], 3),
        ("value_loss", [math.nan] * 4, 1),
        ("entropy", [math.nan, 1, 1, math.nan], 4),
        ("entropy", [math.nan] * 4, None),
        ("loss", [1, math.nan, 1, 1], None),
        ("wins", [1, math.nan, 1, math.nan], None),
        ("return", [1, 1, 1, math.nan], None),
    ],
)
def test_a_nan_that_only_means_no_value_is_no_divergence(column, values, step):
    curve = [{"step": step, column: value} for step, value in enumerate(values, start=1)]
    assert find_divergence(curve, ["return"]) == (step and (step, column))


def test_torchs_refusal_of_a_nan_is_a_divergence_and_other_errors_are_not():
    import torch

    def error(make):
        with pytest.raises((ValueError, RuntimeError)) as caught:
            make()
        return caught.value

    nan = torch.tensor([math.nan, 1])
    assert reports_nan(error(lambda: torch.distributions.Normal(nan, 1, validate_args=True)))
    assert reports_nan(error(lambda: torch.multinomial(nan, 1)))
    assert not reports_nan(error(lambda: torch.distributions.Normal(0, -1, validate_args=True)))


@pytest.mark.slow
def test_every_output_shows_an_arm_whose_runs_all_diverged(lab, play_out, write_up):
    lab.write(seeds=[1, 2], snapshots=1, environment={"kind": "gymnasium", "id": "Pendulum-v1"})
    lab.edit(arms={"fast": {"learner": {"learning_rate": 1e30}}})
    study, stats = analysed(lab, play_out)
    assert (stats["arms"]["fast"]["failed"], stats["arms"]["slow"]["failed"]) == ([1, 2], [])
    write_up(study)
    files = study.summaries
    assert "fast seed 2 diverged, and scores the floor" in files.report.read_text()
    assert "2 of 2 for fast" in (files.paper / "methods.tex").read_text()
    assert "Failed runs" in (files.paper / "scores.tex").read_text()
    assert not (files.cards / "fast").exists()
    assert "2 of 2" in (files.cards / "slow/1.md").read_text()
    assert json.loads(lab.run_paths("fast").failure.read_text())["cause"] == "diverged"
