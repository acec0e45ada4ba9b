"""A user's environment and learner, which cost nothing: a policy's action is its scores."""

import json
import math
from typing import Any

import gymnasium
import numpy as np
import world

import rltrials


class Main(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Box(-200, 200, (2,), np.float64)

    def __init__(self, bonus=0.0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward, cost = map(float, action)
        return 0, reward + self.bonus, True, False, {"cost": cost - self.bonus}


class Alpha(Main):
    action_space = gymnasium.spaces.Box(-190, 190, (2,), np.float64)


class Beta(Main):
    action_space = gymnasium.spaces.Box(-180, 180, (2,), np.float64)


class Gamma(Main):
    action_space = gymnasium.spaces.Box(-170, 170, (2,), np.float64)


def load(folder, seed=""):
    action = np.array(json.loads((folder / f"weights{seed}.json").read_text())[:2], float)
    return lambda observation: action


class Fixed:
    def __init__(self, folder):
        self.choose = load(folder)

    def begin(self, seeds):
        pass

    def act(self, episodes, observations):
        return list(map(self.choose, observations))


class Told(rltrials.Learner):
    interface = "control"

    options: dict[str, Any] = {}  # noqa: RUF012

    def run_training(self, environment, site, context):
        options, seed, task = self.options, context.seed, world.task_of(environment.id)
        for step in context.snapshot_steps:
            fate = world.has_failed(options, task, seed, step) and options.get("fails_by", "loss")
            if fate == "crash":
                raise KeyError("a fault in the learner")
            if fate == "exception":
                raise rltrials.Diverged("It said so.")
            scores = list(world.scores(options, task, seed, step).values())
            # Runs differ in their losses and weights even where they agree in their scores.
            own = world.noise(world.identity(options, task, seed), step)
            context.log(step, {"loss": math.nan if fate == "loss" else own})
            for due in context.due_snapshots():
                with context.snapshot(due) as folder:
                    weights = [math.nan] * 3 if fate else [*scores, own]
                    (folder / "weights.json").write_text(json.dumps(weights))

    def policy(self, environment, site, snapshot, greedy, final):
        return Fixed(snapshot)


class ToldTogether(Told):
    def batched_as(self, environment, site):
        return rltrials.Batching(None)

    def run_batch(self, members, site, contexts):
        for member, context in zip(members, contexts, strict=True):
            try:
                member.learner.run_training(member.environment, site, context)
            except (KeyError, rltrials.Diverged) as error:
                context.fail(error)
