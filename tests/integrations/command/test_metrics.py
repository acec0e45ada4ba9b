"""Several metrics from one script's log."""

import pytest

from rltrials.errors import UserError
from rltrials.storage.attempts import read_attempts
from rltrials.study.registration import register
from rltrials.verify.folder import verify

SCRIPT = """
import sys
given = dict(word.split("=") for word in sys.argv[1:])
seed, steps, cost = (int(given[key]) for key in ("seed", "steps", "cost"))
cost += int(given.get("toll", 0)) + 10 * (given["task"] == "far")
with open("log.csv", "w") as log:
    print("step,return,cost,late", file=log)
    for step in (steps // 2, steps):
        row = {"return": 200 - 2 * cost + seed, "cost": cost + seed * step / steps}
        row["late"] = cost if step == steps else ""
        row |= {given["nan"]: "nan"} if "nan" in given and (seed, step) == (1, steps) else {}
        print(step, *row.values(), sep=",", file=log)
open("last.csv", "w").write(f"step,time\\n{steps},{seed}\\n")
"""
CLAIM = {"id": "H2", "arm": "ours", "beats": "base", "metric": "cost"}
LOWER = {"kind": "external", "metrics": {"cost": {"lower_is_better": True}}}


@pytest.fixture
def safe(new_lab):
    lab = new_lab()
    (lab.folder / "train.py").write_text(SCRIPT)
    learner = {
        "kind": "command",
        "run": "python -S {plan}/train.py seed={seed} steps={budget} task={task}",
        "option_format": "{key}={value}",
        "scores": {"files": "log.csv", "key": "return", "final": "last"},
    }
    costs = {"ours": 5, "base": 50}
    arms = {name: {"learner": {"options": {"cost": cost}}} for name, cost in costs.items()}
    lab.plan = {"study": "tiny", "learner": learner, "arms": arms, "environment": LOWER}
    lab.edit(seeds=[1, 2, 3, 4], budget=100, snapshots=2, baselines=[], analysis={"resamples": 100})
    return lab


def log_also(lab, metrics):
    lab.edit(learner={"scores": {"metrics": metrics}})


def test_a_declared_metric_that_a_claim_names_is_read_under_its_name(safe, finish, write_up):
    safe.edit(hypotheses=[CLAIM])
    write_up(study := finish(safe))
    stats, files = study.stats(), study.summaries
    (claim,) = stats.comparisons
    assert (claim.verdict, claim.difference) == ("better", -45)
    cost = stats.arms["ours"].metrics["cost"]
    assert (cost.curve.steps, cost.curve.iqm) == ([50, 100], [6.25, 7.5])
    assert cost.iqm_ci[0] < cost.iqm == 7.5 < cost.iqm_ci[1]
    assert "Further metrics" in files.report.read_text()
    assert "52.5" in (files.paper / "metrics.tex").read_text()
    assert "cost is the last value of cost" in (files.paper / "methods.tex").read_text()
    assert "figures/sample_efficiency_cost" in (files.paper / "main.tex").read_text()
    assert not verify(files.folder, study, ["*"]).faults
    log = next(iter(study.grid.runs.values())).paths.work / "output/log.csv"
    log.write_text(log.read_text().replace(",50.5,", ",0,").replace(",5.5,", ",0,"))
    assert verify(files.folder, study, ()).faults


def test_an_edited_log_is_noticed_in_a_study_that_was_run_from_its_folder(safe):
    log_also(safe, {"time": {"key": "time", "files": "last.csv"}})
    safe.edit(seeds=[1])
    safe.run()
    next(safe.results.glob("runs/ours/*/work/output/last.csv")).write_text("step,time\n100,0\n")
    assert "last.csv" in " ".join(verify(safe.results).faults)


def test_adding_metrics_to_a_tuned_study_with_stages_trains_nothing(safe, finish):
    tuning = {"trials": 1, "budget": 10, "space": {"options.toll": [1, 2]}}
    safe.edit(
        tuning=tuning, seeds=[1, 2, 3, 4, 5], stages=4, hypotheses=[CLAIM | {"metric": "return"}]
    )
    before = finish(safe).stats()
    log_also(safe, {"cost": None, "toll": "late", "time": {"key": "time", "files": "last.csv"}})
    study = finish(safe)
    jobs = [attempt.job for attempt in read_attempts(study.paths)]
    assert (jobs.count("trial"), jobs.count("train")) == (2, 10)
    assert study.stats().comparisons == before.comparisons
    ours = study.stats().arms["ours"].metrics
    assert ours["toll"].curve.steps == [100] and ours["toll"].iqm in (6, 7)
    assert ours["time"].scores == {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5}


def test_another_key_for_a_registered_metric_needs_an_amendment(safe):
    log_also(safe, ["cost"])
    register(safe.plan_file, safe.grid())
    log_also(safe, {"cost": "late"})
    with pytest.raises(UserError, match=r"scores\.metrics\.cost"):
        safe.study()


def test_tuning_goes_by_a_further_metric_in_its_direction(safe, finish):
    space = {"options.toll": {"low": 1, "high": 99, "integer": True}}
    safe.edit(tuning={"trials": 3, "budget": 10, "space": space, "metric": "cost"}, seeds=[1])
    search = finish(safe).grid.searches["ours"]
    costs = [5 + trial.values["options.toll"] + trial.seed for trial in search.results()]
    assert search.winner.score == min(costs) < max(costs)


@pytest.mark.parametrize("key", ["return", "cost"])
def test_a_failed_run_scores_the_floor_of_every_metric(safe, finish, key):
    log_also(safe, ["cost"])
    safe.edit(suite=["near", "far"], seeds=[1, 2], analysis={"floor": {"cost": 99}})
    safe.edit(arms={"ours": {"suite": {"far": {"learner": {"options": {"nan": key}}}}}})
    ours = finish(safe).stats().arms["ours"]
    assert ours.failed == [1]
    assert ours.metrics["cost"].scores == {"1": (6 + 99) / 2, "2": 12}


ROWS = """
import json, sys
seed, log = int(sys.argv[1][5:]), open("log.jsonl", "w")
for step in range(1, 101):
    score = float("nan") if (seed, step) == (1, 30) else step
    print(json.dumps({"step": step, "return": score}), file=log)
    if score != score:
        sys.exit()
    if step % (40 + 10 * (seed % 2)) == 0 or step == 100:
        for file in (log, open("eval.jsonl", "a")):
            print(json.dumps({"eval_step": step, "cost": step + seed}), file=file)
"""


@pytest.mark.parametrize("files", ["log.jsonl", "eval.jsonl"])
def test_a_metric_has_its_own_steps_and_a_run_may_diverge_before_them(safe, finish, files):
    (safe.folder / "train.py").write_text(ROWS)
    cost = {"key": "cost", "files": files, "columns": {"step": "eval_step"}}
    safe.edit(learner={"scores": {"files": "log.jsonl", "metrics": {"cost": cost}}})
    safe.edit(seeds=[1, 2, 3], snapshots=4, analysis={"floor": {"cost": 999}})
    ours = (study := finish(safe)).stats().arms["ours"]
    assert ours.failed == [1] and ours.metrics["cost"].scores == {"1": 999, "2": 102, "3": 103}
    assert not verify(study.paths.folder).faults


def test_arms_without_the_metric_stand_beside_those_with_it(safe, finish, write_up):
    (safe.folder / "old.csv").write_text("seed,score\n1,3\n2,4\n")
    safe.edit(environment={"kind": "gymnasium", "id": "CartPole-v1", "metrics": []})
    safe.edit(seeds=[1, 2], baselines=["random"], evaluation={"episodes": 2})
    safe.edit(arms={"old": {"logs": {"files": "old.csv", "key": "score"}}})
    safe.edit(arms={"ours": {"learner": {"scores": {"metrics": {"length": "late", "cost": None}}}}})
    write_up(study := finish(safe))
    found = {name: list(arm.metrics) for name, arm in study.stats().arms.items()}
    assert found == {"ours": ["cost", "length"], "base": [], "old": [], "random": ["length"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hypotheses": [CLAIM | {"metric": "risk"}]}, "metrics: {risk: eval/risk}"),
        ({"learner": {"scores": {"metrics": ["eval/cost"]}}}, "a name and then its key"),
        ({"learner": {"scores": {"metrics": {"seed": "cost"}}}}, "Rename it"),
        ({"learner": {"scores": {"metrics": {"return": "cost"}}}}, "is the plan's `metric`"),
        ({"learner": {"scores": {"metrics": ["cost"]}, "policy": "a:b"}}, "would have no effect"),
        ({"arms": {"old": {"logs": {"files": "a", "key": "b", "metrics": ["c"]}}}}, "take no"),
        ({"suite": {"a": {}, "b": {"learner": {"scores": {"metrics": "cost"}}}}}, "same metrics"),
        ({"learner": {"scores": {"metrics": ["kost"]}}}, "no metric 'kost'.*does not run again"),
    ],
)
def test_a_metric_that_cannot_be_read_is_refused(safe, finish, change, message):
    safe.edit(**change)
    with pytest.raises(UserError, match=message):
        finish(safe)
