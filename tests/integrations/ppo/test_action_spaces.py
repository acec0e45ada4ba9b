import json

import numpy as np
import pytest
from ppo_cases import gym, knobs, learner, running

from rltrials.api.episodes import play
from rltrials.export import spaces


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "binary"), [("ppo", False), ("ppo", True), ("recurrent_ppo", False), ("a2c", True)]
)
def test_several_choices_at_once_are_learnt(site, tmp_path, kind, binary):
    environment = knobs(binary)
    settings = learner(kind, learning_rate=0.01, gamma=0, normalize_advantage=True)
    settings.check(environment, site)
    with running(settings, environment, site, updates=12) as trainer:
        for _ in range(12):
            trainer.update()
        trainer.snapshot(tmp_path)

    def score(policy):
        episodes = play([environment.make(site)], policy, range(20), agent=0)
        return np.mean([episode.metrics["return"] for episode in episodes])

    assert score(settings.policy(environment, site, tmp_path, greedy=True, final=True)) == 12
    assert score(settings.policy(environment, site, tmp_path, greedy=False, final=True)) > 9
    assert score(environment.baseline("random", site)) < 7


@pytest.mark.parametrize("binary", [False, True])
def test_an_export_keeps_the_action_space(site, binary):
    space = knobs(binary).make(site).action_space
    stored = spaces.from_json(json.loads(json.dumps(spaces.to_json(space))))
    assert (stored, stored.dtype) == (space, space.dtype)


@pytest.mark.filterwarnings("error")
def test_actions_without_bounds_are_left_to_the_wrapper_that_clips_them(site):
    environment = gym("Pendulum-v1", wrappers=["ClipAction"], max_episode_steps=5)
    learner("ppo").check(environment, site)
    with running(learner("ppo"), environment, site) as trainer:
        assert trainer.update()["length"] == 5
