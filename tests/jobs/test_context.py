"""A learner that owns its loop."""

import json
import os
import signal

import pytest

from rltrials import UserError
from rltrials.errors import Stopped
from rltrials.jobs.estimate_cost import estimate_cost
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.saved_policies import SavedPolicies
from rltrials.jobs.train import train
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import read_curve
from rltrials.storage.runs import EvaluationRecord
from rltrials.study.study import Study

LEARNER = """
import os
import signal

from rltrials import Learner


def die(where):
    if os.environ.get("DIE") == where:
        os.kill(os.getpid(), signal.SIGKILL)


class Counting(Learner):
    # Its episodes have no common length, so it has no stride.

    interface = "control"
    fault: str = ""

    def run_training(self, environment, site, context):
        step, total = context.start_step, 0
        if context.resume_folder:
            total = int((context.resume_folder / "deep/total").read_text())
        while step < context.budget and not context.should_stop():
            length = 1000 if self.fault == "leaps" else 7 + total % 5
            step, total = step + length, total + length * context.seed
            if 30 < step < 42 and os.environ.get("INTERRUPT"):
                signal.raise_signal(signal.SIGINT)
            context.log(-1 if self.fault == "backwards" else step, {"total": total})
            if self.fault == "leaves":
                return
            if self.fault == "delays" and step < context.budget:
                continue
            for due in [100] if self.fault == "early" else context.due_snapshots():
                if self.fault != "forgets":
                    with context.snapshot(due) as folder:
                        (folder / "total").write_text(str(total))
                    die(f"after snapshot {due}")
            if context.should_checkpoint():
                with context.checkpoint() as folder:
                    (folder / "deep").mkdir()
                    (folder / "deep/total").write_text(str(total))
                die("after a checkpoint")

    def policy(self, environment, site, snapshot, greedy, final):
        die(f"before evaluation {snapshot.name}")
        return Constant(int((snapshot / "total").read_text()) % 2)


class Constant:
    def __init__(self, action):
        self.action = action

    def begin(self, seeds):
        pass

    def act(self, episodes, observations):
        return [self.action] * len(episodes)
"""


@pytest.fixture
def counting(lab):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    (lab.folder / "counting.py").write_text(LEARNER)

    def make(results="results", **learner):
        lab.write_one_run(
            learner={"kind": "counting:Counting", **learner},
            budget=100,
            resources={"checkpoint_seconds": 0},
        )
        study = Study(lab.plan_file, lab.grid(results=lab.folder / results), None)
        return study, next(iter(study.grid.runs.values()))

    yield make
    for number, handler in handlers.items():
        signal.signal(number, handler)


def outcome(run):
    totals = [(run.snapshot(step) / "total").read_text() for step in (50, 100)]
    return totals, read_curve(run.paths.curve)


def test_it_is_stopped_resumed_and_evaluated_like_any_other(counting, monkeypatch):
    study, undisturbed = counting("undisturbed")
    train(study, undisturbed.name, 1, 0)

    study, run = counting()
    monkeypatch.setitem(os.environ, "INTERRUPT", "1")
    with pytest.raises(Stopped):
        train(study, run.name, 1, 0)
    with pytest.raises(UserError, match="no checkpoint yet"):
        SavedPolicies(run)
    monkeypatch.delitem(os.environ, "INTERRUPT")
    train(study, run.name, 1, 0)
    assert outcome(run) == outcome(undisturbed)
    first, second = read_attempts(study.paths)
    assert (first.status, second.status, second.first_step) == ("interrupted", "done", first.steps)

    evaluate(study, run.name, 1, 0)
    entries = json.loads(study.grid.evaluation_file(run).read_text())["evaluations"]
    assert [entry["step"] for entry in entries] == [50, 100]


@pytest.mark.slow
def test_the_ledger_counts_all_work_that_a_killed_job_has_saved(counting, lab, monkeypatch):
    """Each job dies long before its first heartbeat."""
    study, run = counting()
    for where in ("after a checkpoint", "after snapshot 100", "before evaluation 100"):
        monkeypatch.setenv("DIE", where)
        lab.run("results/tiny/scores.csv", "--retries", 0, succeeds=False)
    monkeypatch.delenv("DIE")
    lab.scores()
    attempts = read_attempts(study.paths)
    end = read_curve(run.paths.curve)[-1]["step"]
    assert [(a.first_step, a.steps) for a in attempts if a.job == "train"] == [(0, 7), (7, end - 7)]
    entries = EvaluationRecord.read(study.grid.evaluation_file(run)).evaluations
    played = [attempt.evaluation_steps for attempt in attempts if attempt.job == "evaluate"]
    assert played == [entry.steps_played for entry in entries]


def test_its_cost_can_be_estimated(counting):
    study, _ = counting()
    cost = estimate_cost(study, study.grid.arms["slow"], seconds=0)
    assert min(cost.rate, cost.checkpoint_bytes, cost.kept_bytes, cost.evaluation_seconds) > 0
    assert not study.paths.has_results()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("leaves", "returned at step 7 without the snapshot of step 50"),
        ("early", "snapshot of step 100 is not due"),
        ("forgets", "a resumed run could not write it"),
        ("delays", "without the snapshot of step 50, which would hold a later policy"),
        ("leaps", "no policy is of the budget of 100"),
        ("backwards", "logged step -1 after step 0"),
    ],
)
def test_a_loop_that_breaks_the_rules_is_told_how(counting, fault, message):
    study, run = counting(fault=fault)
    with pytest.raises(UserError, match=message):
        train(study, run.name, 1, 0)
    assert not run.paths.trained.exists()
