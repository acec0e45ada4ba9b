"""Running statistics of observations and rewards, and their stored form."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rltrials.learners.ppo.settings import ActorCritic
from rltrials.learners.ppo.spaces import VECTOR, Arrays


class Normalizer(VecNormalize):
    """Standardises the vector and scales rewards, as far as the settings ask."""

    def __init__(self, envs: VecEnv, settings: ActorCritic) -> None:
        has_vector = VECTOR in envs.observation_space.keys()  # type: ignore[attr-defined]  # noqa: SIM118
        super().__init__(
            envs,
            norm_obs=settings.normalize_observations and has_vector,
            norm_obs_keys=[VECTOR],
            norm_reward=settings.normalize_rewards,
            gamma=settings.gamma,
        )
        self._moments: dict[str, RunningMeanStd] = {"return": self.ret_rms}
        if self.norm_obs:
            assert isinstance(self.obs_rms, dict)
            self._moments |= self.obs_rms

    def state(self) -> dict[str, Any]:
        moments = {name: (m.mean, m.var, m.count) for name, m in self._moments.items()}
        return {"moments": moments, "returns": self.returns}

    def restore(self, state: dict[str, Any]) -> None:
        self.returns = state["returns"]
        for name, moments in self._moments.items():
            moments.mean, moments.var, moments.count = state["moments"][name]

    def frozen(self) -> dict[str, Any] | None:
        """What `standardize` needs to treat observations as training now does."""
        if not self.norm_obs:
            return None
        moments = self._moments[VECTOR]
        deviation = np.sqrt(moments.var + self.epsilon)
        return {
            "mean": torch.tensor(moments.mean),
            "deviation": torch.tensor(deviation),
            "clip": self.clip_obs,
        }


def standardize(observations: Arrays, frozen: dict[str, Any] | None) -> Arrays:
    if frozen is None:
        return observations
    vector = (observations[VECTOR] - frozen["mean"].numpy()) / frozen["deviation"].numpy()
    return {**observations, VECTOR: vector.clip(-frozen["clip"], frozen["clip"]).astype(np.float32)}
