"""Environments and wrappers with the habits that users' own have."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces

SHARED = random.Random()


class Still(gymnasium.Env):
    observation_space = spaces.Box(0, 9, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), self.pay(action), False, False, {}

    def observe(self):
        return np.zeros(1, np.float32)

    def pay(self, action):
        return 0.0


def generator(name):
    """How to seed it, and how to draw from it."""
    if name == "torch":
        import torch

        return torch.manual_seed, lambda: torch.rand(()).item()
    source = {"random": random, "numpy": np.random, "module": SHARED}[name]
    return source.seed, source.random


class Weather(Still):
    """Seeds a global generator, and pays a draw from it at one step of each episode."""

    def __init__(self, source, at=1, chance=1.0):
        (self.sow, self.draw), self.at, self.chance = generator(source), at, chance

    def reset(self, *, seed=None, options=None):
        self.sow(seed)
        return super().reset(seed=seed)

    def pay(self, action):
        return self.draw() if self.steps == self.at and self.draw() < self.chance else 0.0


class Opponent(Still):
    def pay(self, action):
        return float(self.action_space.sample())


class Dial(Still):
    def pay(self, action):
        return float(action.item() + 1)


class Shows(Still):
    """From a step on, it shows one value all over a Box."""

    def __init__(self, shape, dtype, value, since=0):
        self.observation_space = spaces.Box(0, 255, tuple(shape), dtype)
        self.value, self.since = value, since

    def observe(self):
        return np.full(self.observation_space.shape, self.value * (self.steps >= self.since))


class Arcade(Still):
    """Pays 10 a step for 6 steps, and loses a life every 2."""

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, np.float32), 10.0, self.steps == 6, False, {"level": 7}


class EndAtEachLife(gymnasium.Wrapper):
    over = True

    def reset(self, *, seed=None, options=None):
        if self.over:
            self.last, _ = self.env.reset(seed=seed, options=options)
        return self.last, {}

    def step(self, action):
        self.last, reward, terminated, truncated, _ = self.env.step(action)
        self.over = terminated or truncated
        return self.last, reward, self.unwrapped.steps % 2 == 0, truncated, {}


class Noisy(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + np.random.random()


class Darken(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation / 255


class Painted(Still):
    """It can draw, but its constructor takes no `render_mode`."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def render(self):
        return np.full((4, 4, 3), 9, np.uint8) if self.render_mode == "rgb_array" else None
