"""What a run shows to its watchers can never fail it."""

import signal

import numpy as np
import pytest

from rltrials.jobs import context
from rltrials.jobs.train import train
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import RunPaths
from rltrials.storage.runs import LiveState, latest_live_state, write_live_state
from rltrials.study.study import Study


@pytest.mark.parametrize("fact", [float("nan"), np.float32(1), KeyError("map")])
def test_a_faulty_live_state_is_warned_of_and_not_taken_again(lab, monkeypatch, fact):
    lab.write_one_run(learner={"kind": "reinforce", "n_steps": 32})
    kind = type(lab.grid().learner)
    calls, plain = [], kind.trainer

    def live_state():
        calls.append(fact)
        if isinstance(fact, Exception):
            raise fact
        return LiveState({"money": fact}, set())

    def trainer(*arguments):
        made = plain(*arguments)
        made.live_state = live_state
        return made

    monkeypatch.setattr(kind, "trainer", trainer)
    monkeypatch.setattr(context, "LIVE_STATE_SECONDS", 0)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Ctrl-C stays pytest's.
    study = Study(lab.plan_file, lab.grid(), None)
    train(study, *study.grid.runs, 1, 0)
    (attempt,) = read_attempts(study.paths)
    (warning,) = attempt.warnings
    assert (attempt.status, attempt.steps, len(calls)) == ("done", 128, 1)
    assert "without live data" in warning


@pytest.mark.parametrize("damage", ["", "[]", '{"format": 1, "reached": 3}'])
def test_an_unreadable_file_is_written_anew(tmp_path, damage):
    (tmp_path / "live.json").write_text(damage)
    write_live_state(RunPaths(tmp_path), 32, LiveState({}, {("map", "woods")}))
    assert latest_live_state(RunPaths(tmp_path)).reached == {"map": {"woods": 32}}
