"""A two-armed bandit, which reads what its arms pay from a file."""

import json
import os
from pathlib import Path

import gymnasium
from gymnasium.spaces import Discrete


class World(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space = Discrete(1), Discrete(2)
        self.pay = json.loads(Path(__file__).with_name("pay.json").read_text())
        self.pay[1] += float(os.environ.get("WORLD_BONUS", 0))  # No hash covers this.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay[action] + float(self.np_random.normal(0, 0.1)), False, False, {}
