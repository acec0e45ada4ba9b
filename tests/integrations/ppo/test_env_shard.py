"""One training environment, as a shard steps it."""

import gymnasium
import numpy as np

from rltrials.integrations.ppo.env_shard import AutoResetEnv


class WithAnAttribute:
    def make(self, site):
        env = gymnasium.Env()
        env.live_state = {"health": 3}
        return env


def test_an_attribute_named_live_state_is_not_called():
    env = AutoResetEnv(WithAnAttribute(), None, np.random.SeedSequence(0))
    assert env.live_state(with_screen=False) is None
