"""What reaches a user's code, and what a change to it redoes."""

import multiprocessing
import shutil

import gymnasium
import pytest

from rltrials.errors import UserError
from rltrials.integrations.gymnasium.wrappers import pickles_exactly
from rltrials.study.study import Study

WEIGHED = """
import gymnasium
from rltrials import Environment

class Weighed(Environment):
    interface = "control"
    evaluation_only = ("test_mass",)
    test_mass: int = 1

    def make(self, site, task=None):
        return gymnasium.make("CartPole-v1")
"""


def redone(lab, first, second):
    """Whether going from one environment block to another trains, and evaluates, again."""
    before, after = (lab.grid(environment=block) for block in (first, second))
    return set(before.runs) != set(after.runs), before.evaluation_key != after.evaluation_key


def test_options_arrive_as_written(lab):
    options = {"M": 1.0, "m": 0.1, "rows": ["  S ", " #G "], "Deep": {"A": 1, "a": 2}}
    lab.edit(environment={"options": options})
    lab.edit(arms={"fast": {"environment": {"options": {"m": 0.5, "Deep": {"a": 3}}}}})
    arms = lab.grid().arms
    assert arms["slow"].environment.options == options
    assert arms["fast"].environment.options == options | {"m": 0.5, "Deep": {"A": 1, "a": 3}}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"pay": {0: 1}}, "key 0 is not text"), ({"x": ".inf"}, "large number")],
)
def test_options_that_would_arrive_otherwise_are_refused(lab, options, message):
    with pytest.raises(UserError, match=message):
        lab.grid(environment={"options": options})


def test_a_metrics_label_redoes_nothing(lab):
    labelled = {"metrics": {"won": {"label": "Won it", "best": 1}}}
    assert redone(lab, {"metrics": ["won"]}, labelled) == (False, False)


def test_a_task_that_is_only_evaluated_retrains_nothing(lab):
    def held_out(steps):
        return {"tasks": {"a": {}, "b": {"max_episode_steps": steps}}, "train_on": ["a"]}

    assert redone(lab, {"tasks": {"a": {}}}, held_out(5)) == (False, True)
    assert redone(lab, held_out(5), held_out(6)) == (False, True)
    assert redone(lab, held_out(5), held_out(5) | {"train_on": []})[0]


def test_a_setting_that_only_evaluation_reads_evaluates_again(lab):
    (lab.folder / "weighed.py").write_text(WEIGHED)
    lab.write(environment={"kind": "weighed:Weighed"})
    assert redone(lab, {"test_mass": 2}, {"test_mass": 5}) == (False, True)


def test_a_moved_study_finds_the_code_that_moved_with_it(lab):
    (lab.folder / "weighed.py").write_text(WEIGHED)
    lab.write(environment={"kind": "weighed:Weighed"})
    study = Study(lab.plan_file, lab.grid(), None)
    study.freeze()
    moved = shutil.move(lab.folder, lab.folder.with_name("moved"))
    (found,) = Study.stored(moved / "results/tiny")
    assert (found.plan_file, set(found.grid.runs)) == (moved / "plan.yaml", set(study.grid.runs))


def test_an_environment_that_shares_a_lock_trains_without_saving_its_state():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.lock = multiprocessing.Lock()
    assert not pickles_exactly(env, reset=True)
