import signal
from dataclasses import dataclass

import pytest

from rltrials.jobs.train import train
from rltrials.storage.curves import read_curve
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.workflow.preflight import check_components

OWN_CODE = '''
import threading

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, SAC


class Doors(gymnasium.Env):
    """Only the mask tells which doors are open, and a closed one is an error."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = self.np_random.permutation([True, True, False, False])
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.open = self.np_random.permutation(self.open) if self.takes(action) else self.open
        return np.zeros(1, np.float32), float(action), False, False, {}

    def takes(self, action):
        assert self.open[action] or not self.masked
        return self.open[action]

    masked = False

    def action_masks(self):
        self.masked = True
        return self.open


class Reach(gymnasium.Env):
    keys = ("observation", "achieved_goal", "desired_goal")
    observation_space = spaces.Dict({key: spaces.Box(-9, 9, (1,)) for key in keys})
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        return self.see(), {}

    def step(self, action):
        self.place = self.place + action / 4
        return self.see(), float(self.compute_reward(self.place, self.goal, {})), False, False, {}

    def see(self):
        return dict(zip(self.keys, (self.place.copy(), self.place.copy(), self.goal.copy())))

    def compute_reward(self, achieved, desired, info):
        return -(np.abs(achieved - desired).sum(axis=-1) > 0.2).astype(np.float32)


class Screen(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (36, 36, 1), np.uint8)

    def __init__(self, start=0):
        self.action_space = spaces.Discrete(2, start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(36, 36, 1), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], action + self.np_random.random(), False, False, {}


class Locked(gymnasium.Wrapper):
    """It cannot be pickled."""

    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()


class Curious(SAC):
    """With a network that it does not declare, and with things that cannot be pickled."""

    def __init__(self, *args, bonus: float = 0.1, **kwargs):
        super().__init__(*args, **kwargs)
        self.bonus, self.lock = bonus, threading.Lock()
        self.extra = torch.nn.Linear(1, 1)
        self.extra_optimizer = torch.optim.Adam(self.extra.parameters())

    def _excluded_save_params(self):
        return [*super()._excluded_save_params(), "lock"]

    def train(self, gradient_steps, batch_size):
        loss = self.extra(torch.randn(1)).square().sum()
        self.extra_optimizer.zero_grad()
        loss.backward()
        self.extra_optimizer.step()
        self.gamma = 0.9 + self.bonus * min(loss.item(), 0.5)
        self.logger.record("curiosity/loss", loss.item())
        super().train(gradient_steps, batch_size)


class Filtered(PPO):
    """It sees through networks that it does not declare, which the library's `save` pickles."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.filter, self.more = torch.nn.Linear(3, 3), [torch.nn.Linear(3, 3)]
        self.offset = torch.randn(3)

    @torch.no_grad()
    def predict(self, seen, *args, **kwargs):
        seen = self.more[0](self.filter(torch.as_tensor(seen))) + self.offset
        return super().predict(seen.numpy(), *args, **kwargs)


class Short(PPO):
    def __init__(self, policy, env, n_steps=24, **kwargs):
        super().__init__(policy, env, n_steps=n_steps, **kwargs)


class Demanding(PPO):
    def __init__(self, policy, env, weight, **kwargs):
        super().__init__(policy, env, **kwargs)
'''


@dataclass
class Case:
    study: Study
    run: Run

    def check(self):
        check_components(self.study)
        return self

    def train(self):
        train(self.study, self.run.name, 1, 0)
        return self

    def curve(self):
        return read_curve(self.run.paths.curve)

    def policy(self, greedy=True):
        arm = self.run.arm
        snapshot = self.run.snapshot(arm.steps)
        return arm.learner.policy(arm.environment, self.study.site(), snapshot, greedy, True)

    def weights(self):
        from stable_baselines3.common.save_util import load_from_zip_file

        file = self.run.snapshot(self.run.arm.steps) / "model.zip"
        _, parameters, _ = load_from_zip_file(file, load_data=False)
        return {name: weight.tolist() for name, weight in parameters["policy"].items()}


@pytest.fixture
def case(lab):
    """One run, in episodes of ten steps. `own.py` lies beside its plan."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    (lab.folder / "own.py").write_text(OWN_CODE)

    def make(learner, id="Pendulum-v1", results="results", environment=None, **plan):
        lab.write_one_run(
            environment={"kind": "gymnasium", "id": id, "max_episode_steps": 10}
            | (environment or {}),
            learner={"kind": "sb3", **learner},
            **{"budget": 96, "resources": {"checkpoint_seconds": 0}} | plan,
        )
        study = Study(lab.plan_file, lab.grid(results=lab.folder / results), None)
        return Case(study, next(iter(study.grid.runs.values())))

    yield make
    for number, handler in handlers.items():
        signal.signal(number, handler)
