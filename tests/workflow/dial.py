"""A study that costs nothing: a run's score is a setting of its learner, plus noise."""

import json
import math
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import rltrials


class Dial(gymnasium.Env):
    """One step, whose reward is the action."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Box(-100, 100, (), np.float64)

    def __init__(self, gain=1.0):
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.gain * (float(action) + self.np_random.normal(0, 0.01)), True, False, {}


class Fixed:
    def __init__(self, action):
        self.action = np.float64(action)

    def begin(self, seeds):
        pass

    def act(self, episodes, observations):
        return [self.action for _ in episodes]


class Guess(rltrials.Learner):
    interface = "control"

    mean: float = 0
    options: dict[str, Any] = {}  # noqa: RUF012
    diverges: tuple[int, ...] = ()
    """Seeds whose loss is NaN after the first step."""
    plays_nan: tuple[int, ...] = ()
    crashes: tuple[int, ...] = ()
    own_seed: int | None = None

    def run_training(self, environment, site, context):
        seed = context.seed
        while Path(f"hold-{seed}").exists():
            time.sleep(0.05)
        if seed in self.crashes:
            raise KeyError("the dial came off")
        mean = self.mean + sum(self.options.values())
        used = seed if self.own_seed is None else self.own_seed
        score = np.random.default_rng([used, abs(hash(mean))]).normal(mean)
        for step in range(context.start_step + 1, context.budget + 1):
            context.log(step, {"loss": math.nan if seed in self.diverges and step > 1 else 1.0})
            for due in context.due_snapshots():
                with context.snapshot(due) as folder:
                    action = math.nan if seed in self.plays_nan else score
                    (folder / "action.json").write_text(json.dumps(action))

    def policy(self, environment, site, snapshot, greedy, final):
        return Fixed(json.loads((snapshot / "action.json").read_text()))
