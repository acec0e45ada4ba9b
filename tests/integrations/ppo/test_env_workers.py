import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from ppo_cases import NORMALIZED, Counter, CounterEnv, UnseeableGame, learner, running, weights

from rltrials.errors import UserError
from rltrials.integrations.control.pool import EnvPool
from rltrials_studies.gameboy.factory import GameBoy


@pytest.mark.slow
def test_the_number_of_workers_changes_no_result(site):
    settings, game = learner(**NORMALIZED), GameBoy(observation="hybrid", max_steps=10)
    before = set(psutil.Process().children())
    results = []
    for threads, workers in ((1, 0), (2, 1), (8, 2)):
        with running(settings, game, replace(site, threads=threads)) as trainer:
            assert len(set(psutil.Process().children()) - before) == workers
            results.append((trainer.update(), weights(trainer).tobytes()))
    assert results[0] == results[1] == results[2]
    assert set(psutil.Process().children()) <= before


def play(environment, site):
    seeds = np.random.SeedSequence(0).spawn(4)
    with closing(EnvPool(environment, site, seeds, processes=2)) as pool:
        pool.call("reset")
        return [ending.scores for *_, ending in [pool.step([3] * 4) for _ in range(5)][-1]]


def test_a_worker_plays_several_environments_without_torch(site):
    scores = play(Counter(), site)
    assert [episode["has_torch"] for episode in scores] == [True, True, False, False]
    assert len({episode["seed"] for episode in scores}) == 4


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("user", UserError, "^the cartridge fell out$"),
        ("bug", RuntimeError, "(?s)Traceback.*KeyError: 'a slip'"),
        ("exit", RuntimeError, "ended with status 3"),
    ],
)
def test_a_workers_fault_reaches_the_parent(site, fault, error, message):
    with pytest.raises(error, match=message):
        play(Counter(fault=fault, spared=os.getpid()), site)


def test_workers_outlive_a_live_state_that_fails(site):
    with running(learner(), UnseeableGame(), replace(site, threads=2)) as trainer:
        with pytest.raises(UserError, match="no screen"):
            trainer.live_state()
        assert trainer.update()


def test_an_attribute_named_live_state_is_not_called(site, monkeypatch):
    monkeypatch.setattr(CounterEnv, "live_state", {"health": 3}, raising=False)
    with running(learner(), Counter(), site) as trainer:
        assert trainer.live_state() is None


PARENT = """
import numpy, pathlib, ppo_cases
from rltrials.integrations.control.shards import ShardWorker
from rltrials.api.component import Site
seeds = [numpy.random.SeedSequence()]
worker = ShardWorker(ppo_cases.Counter(fault="hang"), Site(pathlib.Path()), seeds)
worker.send("step", [(3,)])
worker.receive()
"""


def test_even_a_hanging_worker_dies_with_its_parent():
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as parent:
        assert parent.stdout.readline() == b"hanging\n"
        parent.kill()
        # The pipe closes only when the worker, which shares it, has gone.
        assert parent.communicate(timeout=30)[0] == b""
