"""The time of training at each snapshot, under a clock that the test turns."""

import time

import pytest

import rltrials
from rltrials.jobs import context

LEARNER = """
import time
from dial import Guess

class Timed(Guess):
    '''It compiles for 1000 s, and then takes 1 s a step, or 3 s in the second half.'''

    late_log: bool = False

    def run_training(self, environment, site, context):
        def log(step):
            context.log(step, {})
            for due in context.due_snapshots():
                with context.snapshot(due) as folder:
                    (folder / "action.json").write_text("0")

        time.turned += 500
        context.should_stop()
        time.turned += 1000
        for step in range(1, 41):
            time.turned += 1 if step <= 20 else 3
            if not self.late_log:
                log(step)
            context.should_stop()
        for step in range(1, 41) if self.late_log else ():
            log(step)
"""


def test_start_up_is_left_out_where_a_log_shows_it(lab, finish, monkeypatch):
    monkeypatch.setattr(time, "turned", 0, raising=False)
    monkeypatch.setattr(context, "time", type("Clock", (), {"monotonic": lambda: time.turned}))
    (lab.folder / "timed.py").write_text(LEARNER)
    arms = {"live": {}, "late": {"late_log": True}}
    lab.write_dial(arms, learner={"kind": "timed:Timed"}, budget=40, snapshots=4, seeds=[1])
    finish(lab)
    (axes,) = rltrials.load(lab.results).plot("training_time").axes
    live, late = (line.get_xdata() * 60 for line in axes.lines)
    assert axes.get_xlabel() == "Training time (minutes)"
    assert live == pytest.approx([10, 20, 50, 80], abs=1.1)
    assert late[-1] == pytest.approx(1080)


def test_a_run_has_the_whole_time_of_its_batch_once_the_others_have_ended(lab, finish, monkeypatch):
    monkeypatch.setattr(time, "turned", 0, raising=False)
    monkeypatch.setattr(context, "time", type("Clock", (), {"monotonic": lambda: time.turned}))
    lab.write_walkers({"long": {}, "short": {"drift": 1}}, budget=400, snapshots=1, seeds=[1])
    lab.edit(arms={"short": {"budget": 40}}, resources={"train": {"seeds_per_job": 2}})
    code = lab.folder / "walkers.py"
    step = "        self.step += 1\n"
    code.write_text(code.read_text().replace(step, f"{step}        time.turned += 1\n"))
    finish(lab)
    (axes,) = rltrials.load(lab.results).plot("training_time").axes
    assert [line.get_xdata()[-1] * 60 for line in axes.lines] == pytest.approx([400, 40], abs=1)
