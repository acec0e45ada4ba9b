import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from rltrials.errors import UserError
from rltrials.integrations.gymnasium.factory import Gymnasium


def settings(id="CartPole-v1", **others):
    return Gymnasium(kind="gymnasium", id=id, **others)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"id": "cartpol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"id": "Pendulum"}, "Did you mean 'Pendulum-v1'"),
        ({"id": "Zzzzzz"}, "package:Name-v0"),
        ({"id": "no_such_module:Thing-v0"}, "cannot import 'no_such_module'"),
        ({"id": "CliffWalking-v1"}, "no step limit.*max_episode_steps"),
        ({"options": {"gravity": 3}}, "refuses environment.options.*gravity"),
        ({"options": {"max_episode_steps": 3}}, "refuses environment.options"),
    ],
)
def test_check_names_the_fault(site, given, message):
    with pytest.raises(UserError, match=message):
        settings(**given).check(site)


def test_the_task_is_the_id():
    assert settings().tasks() == ["CartPole-v1"]


def test_a_step_cap_ends_an_endless_environment(site):
    env = settings("CliffWalking-v1", max_episode_steps=3).make(site)
    env.reset(seed=0)
    ends = [env.step(0)[3:] for _ in range(3)]
    assert ends == [(False, {}), (False, {}), (True, {"metrics": {}})]


def test_options_reach_the_constructor(site):
    assert settings("Pendulum-v1", options={"g": 3.5}).make(site).unwrapped.g == 3.5


@pytest.mark.parametrize("id", ["CartPole-v1", "FrozenLake-v1"])
def test_a_saved_state_goes_on_exactly(site, id):
    def play(env):
        steps = []
        for _ in range(40):
            observation, reward, terminated, truncated, _ = env.step(1)
            steps.append((np.asarray(observation).tolist(), reward, terminated, truncated))
            if terminated or truncated:
                env.reset()
        return steps

    first, second = (settings(id, max_episode_steps=6).make(site) for _ in range(2))
    first.reset(seed=5)
    first.step(0)
    second.load_state_dict(first.state_dict())
    assert play(second) == play(first)


class ForgetsItsState(CartPoleEnv, EzPickle):
    def __init__(self):
        CartPoleEnv.__init__(self)
        EzPickle.__init__(self)


class OpensSomethingOnReset(CartPoleEnv):
    def reset(self, **arguments):
        self.handle = threading.Lock()
        return super().reset(**arguments)


@pytest.mark.parametrize("kind", [ForgetsItsState, OpensSomethingOnReset])
def test_no_state_is_offered_where_a_pickle_would_not_be_faithful(site, monkeypatch, kind):
    monkeypatch.setitem(gymnasium.registry, "Odd-v0", EnvSpec("Odd-v0", kind, max_episode_steps=9))
    assert not hasattr(settings("Odd-v0").make(site), "state_dict")


def test_a_state_holds_the_lambdas_of_wrappers(site):
    first, second = (settings("Pendulum-v1", wrappers=["ClipAction"]).make(site) for _ in range(2))
    first.reset(seed=5)
    second.load_state_dict(first.state_dict())
    assert np.array_equal(first.step(np.array([9.0]))[0], second.step(np.array([2.0]))[0])


def test_there_is_no_state_once_the_environment_holds_what_no_pickle_can(site):
    env = settings().make(site)
    env.unwrapped.handle = threading.Lock()
    assert env.state_dict() is None


def test_the_random_baseline_follows_each_episodes_seed(site):
    policy = settings("Pendulum-v1").baseline("random", site)
    policy.begin([10, 10, 20])
    first, same, other = policy.act([0, 1, 2], [None] * 3)
    assert first == same != other
