from contextlib import closing
from pathlib import Path

import pytest

from rltrials.api.component import Site
from rltrials.api.learner import BatchMember
from rltrials.errors import warn_once
from rltrials.plan.kinds import build_environment, build_learner


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def gym(monkeypatch):
    """Builds an environment block, which may name what is in small_envs.py."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    warn_once.cache_clear()

    def build(id, **given):
        limit = {"max_episode_steps": 9} if id.startswith("small_envs:") else {}
        return build_environment({"kind": "gymnasium", "id": id, **limit}, given, "environment")

    return build


@pytest.fixture
def ppo():
    small = {"kind": "ppo", "n_envs": 1, "n_steps": 24, "batch_size": 24, "n_epochs": 1}
    return build_learner(small, {}, "learner")


@pytest.fixture
def first_row(site):
    """Checks an environment and a learner, and gives the row of their first update."""

    def train(learner, environment):
        environment.check(site)
        learner.check(environment, site)
        member = BatchMember(learner, environment, 1, learner.stride)
        with closing(learner.batch_trainer([member], site)) as trainer:
            (row,) = trainer.update([0])
        if isinstance(row, Exception):
            raise row
        return row

    return train
