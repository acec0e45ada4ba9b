import re
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from rltrials.jobs.attempt import AttemptRecorder
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import RunKey
from rltrials.watch.pace import jobs_at_once
from rltrials.watch.progress import TimeLeft
from rltrials.watch.status import study_status


def statuses(second):
    """Ten runs of 20 s on two cores, of which one or both are idle for a moment between jobs."""
    for number in range(10):
        start = number // 2 * 20
        done = min(max(second - start, 0), 20)
        running = 0 < done < 19 - number % 2
        state = "running" if running else "done" if done == 20 else "waiting"
        yield SimpleNamespace(
            state=state, seconds_left=20 - done, job_seconds=20 - done, process=None
        )


def test_the_time_left_does_not_jump_between_jobs(lab):
    left = TimeLeft(lab.grid())
    shown = [left.update(list(statuses(second)), 2, second) for second in range(1, 100)]
    assert all(0 < earlier - later < 1.5 for earlier, later in pairwise(shown))
    assert abs(shown[49] - 50) < 2


def attempt(lab, arm, job="train", **fields):
    """Of seed 1. It is running, unless the fields say otherwise."""
    made = AttemptRecorder(lab.run_paths(arm), job, RunKey(arm, 1)).attempt
    return made.model_copy(update=fields)


def training(lab, arm, rate):
    """20 steps in, after 3 s of start-up."""
    return attempt(
        lab, arm, first_step=0, steps=20, steps_per_second=rate, wall_seconds=3 + 20 / rate
    )


def test_jobs_count_by_the_time_that_they_have_worked_of_late(lab, monkeypatch):
    def at_once(*spans, since=0, **fields):
        jobs = [
            made.model_copy(update={"heartbeat": end, "wall_seconds": end - start} | fields)
            for start, end in spans
        ]
        return jobs_at_once(jobs, since)

    made = attempt(lab, "slow", status="done")
    monkeypatch.setattr(time, "time", lambda: 1000)
    assert at_once((990, 991), (997, 998)) == 0.25
    assert at_once((960, 970), (990, 991), (997, 998), since=980) == 0.25
    assert at_once((0, 900)) == 0
    assert at_once((0, 999), (980, 999), status="running") == 2
    assert at_once(*[(995, 996)] * 4, status="running", batch=4) == 1


def sentence(lab, *attempts):
    grid = lab.grid()
    return TimeLeft(grid).sentence(study_status(grid, attempts))


def test_the_first_speed_gives_an_estimate_that_says_what_it_lacks(lab):
    lab.write_dial({"a": {}, "b": {}}, budget=100, snapshots=2)
    assert sentence(lab, attempt(lab, "a")) == ""
    # One job at a time: 80 steps, and three runs of 3 s and 100 steps.
    assert sentence(lab, training(lab, "a", 10)) == (
        "About 47 s left, plus evaluation, if the arms that have yet to start are as fast."
    )
    # Two at a time: 8 s and 16 s, and then 13 s and 23 s.
    both = training(lab, "a", 10), training(lab, "b", 5)
    assert sentence(lab, *both) == "About 39 s left, plus evaluation."


def test_a_batch_takes_one_core_and_the_runs_that_wait_will_share_one(lab):
    lab.write_dial({"a": {}}, budget=100, seeds=list(range(1, 9)))
    # Each is 20 steps in, after 4 s of start-up, and has a quarter of the 6 s so far.
    progress = {"first_step": 0, "steps": 20, "steps_per_second": 10, "wall_seconds": 1.5}
    made = (AttemptRecorder(lab.run_paths("a", n), "train", RunKey("a", n)) for n in range(1, 5))
    batch = [it.attempt.model_copy(update=progress | {"batch": 4}) for it in made]
    assert sentence(lab, *batch) == "About 22 s left, plus evaluation."
    left = [status.seconds_left for status in study_status(lab.grid(), batch)]
    assert left == [8] * 4 + [14] * 4


def test_a_baseline_tells_what_the_evaluation_of_a_snapshot_costs(lab):
    lab.write_dial({"a": {}}, budget=100, snapshots=2, seeds=[1], baselines=["random"])
    baseline = attempt(lab, "random", "evaluate", status="done", wall_seconds=7)
    file = lab.run_paths("random").evaluation(lab.grid().evaluation_key)
    file.parent.mkdir(parents=True)
    file.touch()
    assert sentence(lab, baseline, training(lab, "a", 10)) == "About 22 s left."


def test_a_staged_study_says_how_long_all_its_stages_would_take(lab):
    lab.write_two_stages()
    lab.edit(budget=100)
    said = sentence(lab, training(lab, "a", 10), training(lab, "b", 10))
    assert said.startswith("About 34 s left in this stage, and 47 s if all stages run")


@pytest.mark.slow
def test_a_study_goes_seed_by_seed_and_says_how_long_while_it_runs(lab):
    lab.write_dial({"a": {}, "b": {"mean": 1}}, seeds=[2, 1, 3], snapshots=1)
    (hold := lab.folder / "hold-1").touch()
    output = lab.folder / "started.log"
    workflow = lab.start("results/tiny/scores.csv", "--cores", "1")
    lab.wait_for(lambda: re.search(r"2 done.* About .* left\.", output.read_text()))
    hold.unlink()
    assert workflow.wait() == 0
    attempts = sorted(read_attempts(lab.grid().paths), key=lambda attempt: attempt.started)
    assert [a.seed for a in attempts if a.job == "train"] == [2, 2, 1, 1, 3, 3]
    assert "profile" not in output.read_text()
