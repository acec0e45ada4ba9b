"""Arms that are not measured alike get no verdict, or one that says so."""

import pytest

from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.study.comparability import comparability_warnings, remarks, withheld
from rltrials.workflow.preflight import check_components

STACK = {"id": "FrameStackObservation", "options": {"stack_size": 2}}
CLIP = {"id": "ClipReward", "options": {"max_reward": 0.5}}
WRAPPERS = """
import gymnasium


class Blind(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 0 * observation


class Bonus(Blind):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest
"""


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({}, None),
        ({"wrappers": [STACK, "sights:Blind"]}, None),
        ({"training_wrappers": [CLIP]}, None),
        ({"wrappers": [STACK, CLIP]}, "wrappers"),
        ({"wrappers": ["sights:Bonus"]}, "wrappers"),
        ({"options": {"sutton_barto_reward": True}}, "options"),
        ({"max_episode_steps": 900}, "max_episode_steps"),
    ],
)
def test_arms_in_unlike_environments_get_no_verdict(lab, changes, key):
    (lab.folder / "sights.py").write_text(WRAPPERS)
    lab.edit(arms={"fast": {"environment": changes}})
    grid = lab.grid()
    assert remarks(grid) == {}
    assert len(comparability_warnings(grid)) == len(withheld(grid)) == bool(key)
    assert not key or f"differ in {key}. That alone" in withheld(grid)["H1"]


def test_a_reward_may_differ_where_another_metric_is_judged(lab):
    lab.edit(
        environment={"metrics": ["upright"]}, arms={"fast": {"environment": {"wrappers": [CLIP]}}}
    )
    grid = lab.grid(metric="upright")
    assert withheld(grid) == {} and "differ in wrappers" in remarks(grid)["H1"]

    changes = {"observation": "symbolic", "rewards": {"tile": 9}}
    lab.write(environment={"kind": "gameboy"}, arms={"slow": {}, "fast": {"environment": changes}})
    assert "differ in rewards" in withheld(lab.grid())["H1"]
    assert comparability_warnings(lab.grid(metric="progress")) == []


def test_a_script_with_its_own_environment_keeps_its_verdict(lab):
    scores = {"files": "log.csv", "key": "score", "final": "last"}
    script = {"kind": "command", "run": "true {seed} {budget}", "scores": scores}
    lab.edit(arms={"slow": {"environment": {"kind": "external"}, "learner": script}})
    (warning,) = comparability_warnings(grid := lab.grid())
    assert withheld(grid) == {} and "slow are self-reported" in warning


def test_a_verdict_is_withheld_or_names_the_difference(lab, play_out):
    lab.write_dial({"a": {"mean": 9}, "b": {}, "c": {"mean": -9}}, seeds=[1, 2, 3, 4, 5])
    claims = [{"id": other, "arm": "a", "beats": other} for other in "bc"]
    arms = {"b": {"environment": {"options": {"gain": 0.5}}}, "c": {"budget": 4}}
    lab.edit(arms=arms, hypotheses=claims, snapshots=1)
    with pytest.raises(UserError, match=r"hypothesis b could get no verdict.*differ in options"):
        check_components(lab.study())
    check_components(lab.study(hypotheses=[]))
    summaries.scores(study := play_out(lab.study()))
    check_components(study)  # It has begun.
    summaries.stats(study)
    unlike, longer = study.stats().comparisons
    assert not unlike.supported and "differ in options" in unlike.sentence
    assert longer.supported and "different numbers of steps" in longer.sentence


def test_a_sweep_is_warned_of_once(lab):
    arms = {f"n{n}": {"environment": {"max_episode_steps": n}} for n in range(10, 20)}
    lab.write(arms=arms, hypotheses=[])
    (warning,) = comparability_warnings(grid := lab.grid())
    assert all(name in warning for name in [*arms, "random"])
    assert len(withheld(grid)) == 55 and "n19 against random" in withheld(grid)


def test_an_effect_within_each_environment_keeps_its_verdict(lab):
    factors = {
        "cap": {"short": {"environment": {"max_episode_steps": 9}}, "long": {}},
        "gamma": {"low": {"learner": {"gamma": 0.5}}, "high": {}},
    }
    claims = [
        {"id": "H1", "factor": "gamma", "level": "high", "beats": "low"},
        {"id": "H2", "interaction": ["cap", "gamma"]},
        {"id": "H3", "factor": "cap", "level": "long", "beats": "short"},
    ]
    lab.write(arms={}, factors=factors, hypotheses=claims)
    assert withheld(lab.grid()).keys() == {"H3"}


def test_unequal_training(lab):
    def judged(**fast):
        grid = lab.grid(budget=2048, arms={"fast": fast})
        return bool(withheld(grid)), bool(remarks(grid))

    assert judged(learner={"n_steps": 50, "batch_size": 50}) == (False, False)
    assert judged(budget=4096) == (False, True)
    assert judged(learner={"n_steps": 2000, "batch_size": 50}) == (True, False)


def test_a_verdict_on_means_of_raw_scores_says_so(lab):
    claim = {"id": "H2", "arm": "fast", "equivalent_to": "slow", "margin": 5}
    lab.edit(suite=["Acrobot-v1", "MountainCar-v0"], hypotheses=[*lab.plan["hypotheses"], claim])
    assert remarks(lab.grid()).keys() == {"H2"}
    lab.edit(suite={task: {"low": -500, "high": 0} for task in lab.plan["suite"]})
    assert remarks(lab.grid()) == {}
