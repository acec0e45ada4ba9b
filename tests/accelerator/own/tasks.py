"""What the plans of these tests name."""

import zlib

import gymnasium
import numpy as np
from gymnasium import spaces


class Lights(gymnasium.Env):
    """Pays for naming the brighter half of a picture. No two pictures are alike."""

    observation_space = spaces.Dict(
        screen=spaces.Box(0, 255, (36, 36, 1), np.uint8), level=spaces.Box(0, 1, (2,))
    )
    action_space = spaces.Discrete(2)

    def observe(self):
        screen = self.np_random.integers(256, size=(36, 36, 1), dtype=np.uint8)
        self.brighter = int(screen[18:].sum() > screen[:18].sum())
        return {"screen": screen, "level": self.np_random.random(2, np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.brighter)
        return self.observe(), reward, False, False, {}


def checksum(completions, **_):
    """Differs for almost any two answers, so that every group has a gradient."""
    return [zlib.crc32(str(text).encode()) / 2**32 for text in completions]


def script_policy(folder):
    weights = np.load(folder / "weights.npy")
    return lambda observation: int(weights @ observation > 0)
