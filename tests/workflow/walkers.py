"""A learner that trains batches, and costs nothing: its policy is the end of a random walk."""

import json
import math
import os
import pickle
import signal
import time
from pathlib import Path

import numpy as np
from dial import Fixed

import rltrials


class Walk:
    def __init__(self, member):
        self.learner, self.seed = member.learner, member.seed
        self.step, self.place, self.generator = 0, 0.0, np.random.default_rng(member.seed)

    def update(self):
        learner = self.learner
        self.step += 1
        self.place += self.generator.normal(learner.drift, 0.1 + learner.shape)
        while self.step == 3 and Path("hold").exists():
            time.sleep(0.05)
        fault = learner.faults.get(f"seed{self.seed}") if self.step >= 3 else None
        if fault == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "unowned":
            raise KeyError("nobody knows whose")
        if fault == "error":
            return KeyError("the walker fell")
        return {"loss": math.nan if fault == "nan" else self.place}

    def state(self):
        return pickle.dumps((self.step, self.place, self.generator))

    def restore(self, state):
        self.step, self.place, self.generator = pickle.loads(state)

    def warm_start(self, snapshot):
        self.place = json.loads((snapshot / "action.json").read_text())

    def snapshot(self, folder):
        (folder / "action.json").write_text(json.dumps(self.place))


class Walks:
    def __init__(self, members):
        assert len({member.learner.shape for member in members}) == 1
        print("The walk begins.")
        self.runs = [Walk(member) for member in members]

    def update(self, going):
        return [self.runs[index].update() for index in going]

    def close(self):
        pass


class Walker(rltrials.Learner):
    interface = "control"

    drift: float = 0
    shape: int = 1
    """Only runs of one shape share a batch. Those of shape 0 have to resume together."""
    faults: dict[str, str] = {}  # noqa: RUF012
    """By `seedN`, what goes wrong from the third step on."""

    @property
    def stride(self):
        return 1

    def batched_as(self, environment, site):
        return rltrials.Batching(self.shape, mb_per_run=10, resumes_together=self.shape == 0)

    def batch_trainer(self, members, site):
        return Walks(members)

    def depends_on_budget(self):
        return None

    def check_warm_start(self, source):
        pass

    def policy(self, environment, site, snapshot, greedy, final):
        return Fixed(json.loads((snapshot / "action.json").read_text()))
