"""The kind `bandit`."""

import gymnasium
from gymnasium.spaces import Discrete

from rltrials import Environment, Share


class Bandit(Environment):
    """Pull one of several levers, each of which pays 1 with its own chance."""

    interface = "control"

    chances: tuple[Share, ...] = (0.2, 0.8)
    """How likely each lever is to pay."""

    def make(self, site, task=None):
        return Levers(self.chances)


class Levers(gymnasium.Env):
    def __init__(self, chances):
        self.chances = chances
        self.observation_space, self.action_space = Discrete(1), Discrete(len(chances))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        paid = float(self.np_random.random() < self.chances[action])
        return 0, paid, True, False, {"metrics": {}}
