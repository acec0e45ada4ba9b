"""A run gets another allocation only if that will take it further."""

from types import SimpleNamespace

import pytest

from rltrials.errors import Stopped, UserError
from rltrials.jobs.context import RunContext
from rltrials.jobs.stopping import StopRequest
from rltrials.jobs.train import train
from rltrials.storage.attempts import read_attempts
from rltrials.workflow.batches import Batches

SCRIPT = """
trap 'exit 0' TERM
eval "$2"; touch "$3"; sleep 600 & wait
"""
SAVE, LOG = (
    'echo . >> "$1/saved"',
    "[ -e log.csv ] || echo step,score > log.csv; echo 1,$$ >> log.csv",
)


def allocation(lab, monkeypatch):
    """Its status in the ledger, or its error."""
    monkeypatch.setattr(StopRequest, "defer_signals", lambda _: None)
    study = lab.study()
    with pytest.raises((Stopped, UserError)):
        train(study, next(iter(study.grid.runs)), 1, 0)
    last = read_attempts(study.paths)[-1]
    return last.error or last.status


def write_script(lab, work, **plan):
    (lab.folder / "train.sh").write_text(SCRIPT)
    learner = {"kind": "command", "run": "sh {plan}/train.sh {checkpoint}"}
    learner["arguments"] = [work, str(lab.folder.with_name("late")), "{seed}", "{budget}"]
    learner["scores"] = {"files": "log.csv", "key": "score", "final": "last"}
    lab.plan = {"study": "tiny", "learner": learner, "arms": {"a": {}}, "seeds": [1]} | plan
    lab.edit(budget=2, snapshots=1)


@pytest.mark.parametrize(
    ("work", "ends"),
    [
        (SAVE, ["requeued"]),
        (":", ["saved nothing in {checkpoint}"]),
        (f"{SAVE}; {LOG}", ["requeued", "logged no later step than before"]),
    ],
)
def test_a_script_that_does_not_resume_is_not_queued_for_ever(lab, monkeypatch, work, ends):
    late = lab.folder.with_name("late")
    monkeypatch.setattr(StopRequest, "reason", lambda _: "requeued" if late.exists() else None)
    monkeypatch.setattr("rltrials.integrations.command.training.POLL_SECONDS", 0.02)
    write_script(lab, work)
    for end in ends:
        late.unlink(missing_ok=True)
        assert end in allocation(lab, monkeypatch)
    (name,) = lab.grid().runs
    excused = Batches(lab.study(), None).blameless("train", [name], ())
    assert bool(excused) == (end == "requeued")


def test_nor_is_a_learner_that_writes_no_checkpoint(lab, monkeypatch):
    lab.write_walkers({"a": {}}, seeds=[1])
    monkeypatch.setattr(StopRequest, "reason", lambda _: "requeued")
    assert allocation(lab, monkeypatch) == "requeued"
    monkeypatch.setattr(RunContext, "should_checkpoint", lambda _: False)
    assert "wrote no checkpoint" in allocation(lab, monkeypatch)


def test_scripts_take_turns_only_with_their_own_arm(lab, monkeypatch):
    arms = {"a": {}, "b": {"learner": {"options": {"slow": True}}}}
    write_script(lab, SAVE, arms=arms, seeds=[1, 2])
    study = lab.study()
    monkeypatch.setenv("RLTRIALS_PLAN", str(study.frozen_file))
    batches = Batches(study, SimpleNamespace(on_cluster=True))
    formed = batches.form("train", list(study.grid.runs), [], slots=1)
    assert [[study.run(name).arm.name for name in batch] for batch in formed] == [
        ["a", "a"],
        ["b", "b"],
    ]
