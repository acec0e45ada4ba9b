"""`return` can be given bounds, which no interval leaves."""

import math

import pytest

from rltrials.errors import UserError
from rltrials.jobs import summaries


def analysed(lab, play_out):
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    return lab.json("stats.json")


def bounded(worst, best, **keys):
    return {"metrics": {"return": {"worst": worst, "best": best, **keys}}}


def test_bounds_cut_the_intervals_and_run_nothing_again(lab, play_out):
    lab.write_dial({"a": {}}, seeds=[1, 2, 3, 4, 5])
    before, jobs = analysed(lab, play_out)["arms"]["a"], {*lab.results.rglob("attempts/*")}
    worst = min(before["scores"].values()) - 0.01
    assert before["mean_ci"][0] < worst and jobs
    lab.edit(environment=bounded(worst, 50, label="Reward"))
    stats = analysed(lab, play_out)
    assert stats["arms"]["a"]["mean_ci"] == [worst, before["mean_ci"][1]]
    assert stats["metrics"]["return"]["label"] == "Reward"
    assert {*lab.results.rglob("attempts/*")} == jobs


def test_each_task_of_a_suite_keeps_to_its_own_bounds_also_when_normalised(lab, play_out):
    suite = {
        name: {"environment": {"options": {"gain": gain}}, "low": 0, "high": gain}
        for name, gain in (("small", 1), ("large", 10))
    }
    lab.write_dial({"a": {}}, seeds=[1, 2, 3, 4, 5], suite=suite)
    before = analysed(lab, play_out)["arms"]["a"]["tasks"]
    worst = {task: min(before[task]["scores"].values()) - 0.001 for task in suite}
    lab.edit(suite={task: {"environment": bounded(worst[task], 1000)} for task in suite})
    arm = analysed(lab, play_out)["arms"]["a"]
    for task in suite:
        assert before[task]["mean_ci"][0] < arm["tasks"][task]["mean_ci"][0] == worst[task]
    least = min(worst["small"], worst["large"] / 10)
    assert least <= arm["mean_ci"][0] and arm["optimality_gap_ci"][1] <= 1 - least < math.inf


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (bounded(500, 0), "`best` must be higher than `worst`"),
        (bounded(0, 500, per_episode="sum"), "Take `per_episode` out"),
    ],
)
def test_what_cannot_hold_for_a_return_is_refused(lab, given, error):
    lab.edit(environment=given)
    with pytest.raises(UserError, match=error):
        lab.grid()
