import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from ppo_cases import Counter, gym, learner

from rltrials.errors import UserError
from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.spaces import SpaceAdapter


def test_settings_import_nothing_heavy():
    code = (
        "import sys, rltrials.integrations.ppo.settings\n"
        "import rltrials.integrations.gymnasium.settings\n"
        "print({'torch', 'stable_baselines3', 'gymnasium'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batch_size": 20}, r"batch_size 20 .* 48 steps \(n_envs 3 x n_steps 16\).* 16"),
        ({"batch_size": 64}, "Try batch_size 48"),
        ({"batch_size": 1}, "normalize_advantage needs at least 2"),
        ({"normalize": True}, "`normalize: True`.*`normalize_observations`, `normalize_rewards`"),
        ({"n_timesteps": 1e5}, "kind: sb3.*the plan's `budget`"),
        ({"learning_rate": "lin_0.002"}, "`learning_rate: lin_0.002`.*`schedule`"),
        ({"gamma": 1.5}, "learner.gamma"),
        ({"kind": "ppo", "lstm_hidden_size": 8}, "unknown key 'lstm_hidden_size'"),
    ],
)
def test_bad_settings_are_refused_with_their_values(given, message):
    with pytest.raises(UserError, match=message):
        learner(**given)


def test_torch_gets_no_more_threads_than_the_job(site):
    learner(torch_threads=2).check(gym(), replace(site, threads=2))
    with pytest.raises(UserError, match=r"torch_threads is 2.* only 1"):
        learner(torch_threads=2).check(gym(), site)


def test_unfit_spaces_are_refused_before_training(site):
    with pytest.raises(UserError, match="and got Tuple"):
        learner().check(Counter(discrete=False), site)
    tiny = {"channels": [4, 4, 4], "features_dim": 8}
    with pytest.raises(UserError, match="500 numbers is too long"):
        learner(**tiny).check(gym("Taxi-v4"), site)
    learner(**tiny, vector_encoder="none").check(gym("Taxi-v4"), site)


@pytest.mark.parametrize("channels", [(4, 4, 4), (8, 16, 16), (16, 32, 32), (32, 64, 64)])
def test_the_two_encoders_are_within_a_tenth_of_each_other(channels):
    for features, inputs in product((8, 33, 64, 256, 512), (1, 29, 100)):
        parts = spaces.Dict(
            screen=spaces.Box(0, 255, (72, 80, 1), np.uint8), state=spaces.Box(0, 1, (inputs,))
        )
        space = SpaceAdapter(parts, spaces.Discrete(7)).observation_space
        image, vector = (
            sum(weight.numel() for weight in part.parameters())
            for part in Encoder(space, channels, features, "matched").parts.values()
        )
        assert vector == pytest.approx(image, rel=0.1)
