"""Environments and short cuts for these tests. Workers import this, so it imports no torch."""

import os
import random
import sys
import time
from contextlib import closing, contextmanager

import gymnasium
import numpy as np
from gymnasium import spaces

from rltrials.api.environment import Environment
from rltrials.api.learner import BatchMember
from rltrials.errors import UserError
from rltrials.integrations.gymnasium.factory import Gymnasium
from rltrials.plan.kinds import build_learner
from rltrials_studies.gameboy.factory import GameBoy

NORMALIZED = {"normalize_observations": True, "normalize_rewards": True}
TREATED = GameBoy(
    observation="hybrid",
    symbols=["features", "counts", "tiles"],
    frame_stack=3,
    start=["post_intro", "post_companion"],
    start_sampling="least_visited",
    evaluation_starts="post_errand",
    max_steps=7,
)


def learner(kind="recurrent_ppo", **given):
    small = {"n_envs": 3, "n_steps": 16} | (
        {} if kind == "a2c" else {"batch_size": 24, "n_epochs": 2}
    )
    return build_learner({"kind": kind, **small, **given}, {}, "learner")


def gym(id="CartPole-v1", **given):
    return Gymnasium(kind="gymnasium", id=id, **given)


def stacked(environment, site, *runs, updates=4):
    """Each run is a learner and a seed."""
    members = [BatchMember(it, environment, seed, updates * it.stride) for it, seed in runs]
    return closing(members[0].learner.batch_trainer(members, site))


class Alone:
    """A batch of one, with the methods of its run."""

    def __init__(self, batch):
        self.batch = batch

    def __getattr__(self, name):
        return getattr(self.batch.runs[0], name)

    def update(self):
        (row,) = self.batch.update([0])
        if isinstance(row, Exception):
            raise row
        return row


@contextmanager
def running(settings, environment, site, seed=1, updates=4):
    with stacked(environment, site, (settings, seed), updates=updates) as batch:
        yield Alone(batch)


def weights(run):
    return np.concatenate([weight.ravel() for weight in run.weights().values()])


class Stagger(gymnasium.Wrapper):
    """Ends an episode after 5 to 24 steps, by its seed: for good if even, else by time limit."""

    def reset(self, *, seed=None, options=None):
        self.length = self.left = 5 + seed % 20
        return self.env.reset(seed=seed)

    def step(self, action):
        observation, reward, *_ = self.env.step(action)
        self.left -= 1
        ended, even = self.left == 0, self.length % 2 == 0
        return observation, reward, ended and even, ended and not even, {"metrics": {}}


class Unseeable(gymnasium.Wrapper):
    def live_state(self, with_screen):
        raise KeyError("no screen")


class UnseeableGame(GameBoy):
    def make(self, site, task=None):
        return Unseeable(super().make(site, task))


class StaggeredGame(GameBoy):
    def make(self, site, task=None):
        return Stagger(super().make(site, task))


class CounterEnv(gymnasium.Env):
    """Pays 2 for each of five steps, and cannot save its state. Buttons are numbered 3 and 4."""

    observation_space = spaces.Dict(count=spaces.Discrete(6), level=spaces.Box(0, 1, (2, 2)))

    def __init__(self, fault, actions):
        self.fault, self.action_space, self.episodes = fault, actions, 0

    def observe(self):
        return {"count": self.count, "level": np.ones((2, 2), np.float32)}

    def reset(self, *, seed=None, options=None):
        self.count, self.seed = 0, seed
        self.episodes += 1
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        match self.fault:
            case "user":
                raise UserError("the cartridge fell out")
            case "bug":
                raise KeyError("a slip")
            case "exit":
                os._exit(3)
            case "hang":
                print("hanging", flush=True)
                time.sleep(60)
        self.count += 1
        metrics = {
            "seed": self.seed,
            "has_torch": "torch" in sys.modules,
            "second_only": 7 if self.episodes == 2 else None,
            "never": None,
        }
        reward = {"nan": np.nan, "huge": 1e30}.get(self.fault, 2.0)
        return self.observe(), reward, self.count == 5, False, {"metrics": metrics}


class Knobs(gymnasium.Env):
    """Pays 1 a step for each knob that is at its best setting."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, binary=False):
        self.best = np.array([[1, 0], [0, 1]] if binary else [[2, -1], [1, 0]])
        self.action_space = (
            spaces.MultiBinary((2, 2))
            if binary
            else spaces.MultiDiscrete([[2, 3], [3, 2]], np.int32, start=[[1, -1], [0, 0]])
        )

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space and action.dtype == self.action_space.dtype
        return np.ones(1, np.float32), float((action == self.best).sum()), False, False, {}


def knobs(binary=False):
    return gym("ppo_cases:Knobs", options={"binary": binary}, max_episode_steps=3)


class Careless(gymnasium.Env):
    """Draws from the global generators, and never seeds them."""

    observation_space, action_space = spaces.Box(-9, 9, (3,)), spaces.Box(-1, 1, (9,))

    def __init__(self):
        import torch  # noqa: F401

        self.fault = ""

    def observe(self):
        drawn = [random.gauss(), np.random.normal(), sys.modules["torch"].rand(()).item()]
        return np.float32(drawn) * (np.nan if self.fault == "observation" else 1)

    def reset(self, *, seed=None, options=None):
        if self.fault == "reset":
            raise KeyError("a slip")
        return self.observe(), {}

    def step(self, action):
        if self.fault == "step":
            raise KeyError("a slip")
        assert action in self.action_space
        reward = np.nan if self.fault == "reward" else np.random.random() + action.sum()
        return self.observe(), reward, random.random() < 0.1, False, {}


class Counter(Environment):
    kind: str = "counter"
    fault: str = ""
    spared: int = 0
    """A process that the fault does not strike."""
    discrete: bool = True

    def make(self, site, task=None):
        actions = (
            spaces.Discrete(2, start=3) if self.discrete else spaces.Tuple([spaces.Discrete(2)])
        )
        return CounterEnv("" if os.getpid() == self.spared else self.fault, actions)

    def baseline(self, name, site):
        raise KeyError(name)
