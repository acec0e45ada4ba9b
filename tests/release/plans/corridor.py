"""A user's environment and learner, written with the public names alone."""

import json
import pickle
import random
import time

import gymnasium
import numpy as np

import rltrials


class Walk(gymnasium.Env):
    def __init__(self, size, prize):
        self.size, self.prize = size, prize
        self.observation_space = gymnasium.spaces.Discrete(size)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = int(self.np_random.integers(self.size - 1)), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = max(0, self.place + 2 * int(action) - 1), self.steps + 1
        there = self.place == self.size - 1
        metrics = {"arrived": float(there), "steps_to_end": self.steps if there else None}
        info = {"metrics": metrics, "details": {"place": self.place}}
        return self.place, self.prize * there, there, self.steps == 12, info


class Corridor(rltrials.Environment):
    interface = "control"
    presentation = ("label",)
    unhashed = ("notes",)
    evaluation_only = ("files",)

    # Ordinary words, which a later base class must leave to its users.
    size: int = 4
    name: str = "hall"
    label: str = ""
    notes: str = ""
    files: tuple[str, ...] = ()

    def tasks(self):
        return [self.name]

    def metrics(self):
        return {
            "arrived": rltrials.Metric("Share arrived", best=1),
            "steps_to_end": rltrials.Metric("Steps", lower_is_better=True, censored_at=12),
        }

    def baselines(self):
        return super().baselines() | {"left": rltrials.Baseline(seeded=False)}

    def baseline(self, name, site):
        return Playing([[1, 0]] * self.size) if name == "left" else super().baseline(name, site)

    def figures(self):
        return {"arrivals": rltrials.MetricsFigure(("arrived",), "Share", "At the end.")}

    def sources(self):
        return super().sources() | {"rules": "1"}

    def check(self, site):
        if site.rom is None or site.device != "cpu" or site.threads < 1:
            raise rltrials.UserError(f"This needs a rom and a CPU, and has {site}.")
        super().check(site)

    def make(self, site, task=None):
        return Walk(self.size, float(site.rom.read_text()))


class Table(rltrials.Learner):
    interface = "control"

    rate: float = 0.5
    pause: float = 0.0

    @property
    def stride(self):
        return 50

    def figures(self):
        return {"earned": rltrials.CurveFigure("reward", "Reward", "Of each update.")}

    def trainer(self, environment, site, seed, steps) -> rltrials.Trainer:
        return Training(self, environment.make(site), site, seed)

    def policy(self, environment, site, snapshot, greedy, final) -> rltrials.Policy:
        return Playing(json.loads((snapshot / "values.json").read_text()))


class Training:
    """Pickles all that it holds, as a hurried user would: settings, site and whole environment."""

    def __init__(self, settings, env, site, seed):
        self.settings, self.env, self.site = settings, env, site
        self.declared = [
            *settings.figures().values(),
            rltrials.MetricsFigure(("return",), "Return", "At the end."),
            rltrials.Metric("Return"),
            rltrials.Baseline(seeded=True),
        ]
        self.seeds, self.dice = np.random.default_rng(seed), random.Random(seed)
        self.values = [[0.0] * env.action_space.n for _ in range(env.observation_space.n)]
        self.here, _ = env.reset(seed=rltrials.training_seed(self.seeds))

    def update(self):
        time.sleep(self.settings.pause)  # Leaves time for a kill.
        earned = 0.0
        for _ in range(self.settings.stride):
            row = self.values[self.here]
            action = int(self.dice.random() * len(row))
            self.here, reward, ended, cut, _ = self.env.step(action)
            future = 0 if ended else 0.9 * max(self.values[self.here])
            row[action] += self.settings.rate * (reward + future - row[action])
            earned += reward
            if ended or cut:
                self.here, _ = self.env.reset(seed=rltrials.training_seed(self.seeds))
        if earned != earned:
            raise rltrials.Diverged("The reward is NaN.")
        return {"reward": float(earned)}

    def state(self):
        return pickle.dumps(vars(self))

    def restore(self, state):
        vars(self).update(pickle.loads(state))

    def snapshot(self, folder):
        (folder / "values.json").write_text(json.dumps(self.values))

    def close(self):
        self.env.close()


class Playing:
    def __init__(self, values):
        self.values = values

    def begin(self, seeds):
        pass

    def act(self, episodes, observations):
        return [self.values[seen].index(max(self.values[seen])) for seen in observations]
