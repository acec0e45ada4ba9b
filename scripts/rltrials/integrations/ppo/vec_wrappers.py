"""What lies between the training environments and the model: checks, and normalisation."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rltrials.errors import Diverged, UserError
from rltrials.integrations.control.vec_env import TrainingEnvs
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays

_CLIP = 10.0
_EPSILON = 1e-8


class FiniteCheck(VecEnvWrapper):
    """Stops at the first NaN, while it is still plain whether the policy or the task gave it."""

    venv: TrainingEnvs

    def reset(self) -> Arrays:
        observations = self.venv.reset()
        _require_finite(observations.get(VECTOR, 0), "an observation")
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        if np.isnan(actions).any():
            raise Diverged(
                "The policy's actions are no longer numbers. Lower learner.learning_rate."
            )
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        earlier = len(self.venv.scores)
        observations, rewards, dones, infos = step = self.venv.step_wait()
        _require_finite(rewards, "a reward")
        last = (info["terminal_observation"] for info in compress(infos, dones))
        for seen in (observations, *last):
            _require_finite(seen.get(VECTOR, 0), "an observation")
        for scores in self.venv.scores[earlier:]:
            for name, score in scores.items():
                _require_finite(score or 0, f"a metric {name!r}")
        return step


def _require_finite(values: np.ndarray | float, what: str) -> None:
    if not np.isfinite(values).all():
        raise UserError(f"The environment gave {what} that is NaN or infinite. Fix it there.")


@dataclass
class RunningMeanStd:
    """A running mean and variance, merged batch by batch."""

    mean: Any = 0.0
    variance: Any = 1.0
    count: float = 1e-4

    def update(self, batch: np.ndarray) -> None:
        size = len(batch)
        deviations = batch - np.asarray(self.mean)
        total = self.count + size
        shift = deviations.sum(axis=0) / total
        squares = self.variance * self.count + (deviations * deviations).sum(axis=0)
        self.mean = self.mean + shift
        self.variance = squares / total - shift * shift
        self.count = total

    @property
    def deviation(self) -> Any:
        return np.sqrt(np.add(self.variance, _EPSILON))

    def scale(self, values: np.ndarray) -> np.ndarray:
        scaled = values / self.deviation
        return np.minimum(np.maximum(scaled, -_CLIP), _CLIP).astype(np.float32)

    def standardize(self, observations: Arrays) -> Arrays:
        return observations | {VECTOR: self.scale(observations[VECTOR] - np.asarray(self.mean))}

    def to_json(self) -> dict[str, Any]:
        """The fields, as numbers and lists."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "RunningMeanStd":
        return cls(np.array(fields["mean"]), np.array(fields["variance"]), fields["count"])


class Normalizer(VecEnvWrapper):
    """The arithmetic of Stable-Baselines3's VecNormalize in a few array operations a step.

    It standardises the vector and scales rewards, as far as the settings ask.
    """

    def __init__(self, envs: VecEnv, settings: ActorCriticSettings) -> None:
        super().__init__(envs)
        space: Any = envs.observation_space
        self.moments: dict[str, RunningMeanStd] = {}
        if settings.normalize_observations and VECTOR in space.spaces:
            self.moments[VECTOR] = RunningMeanStd()
        if settings.normalize_rewards:
            self.moments["return"] = RunningMeanStd()
        self._gamma = settings.gamma
        self._returns = np.zeros(self.num_envs)

    def reset(self) -> Arrays:
        self._returns = np.zeros(self.num_envs)
        return self._observe(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        observations = self._observe(observations)
        if moments := self.moments.get("return"):
            self._returns = self._returns * self._gamma + rewards
            moments.update(self._returns)
            rewards = moments.scale(rewards)
            self._returns[dones] = 0
        if moments := self.moments.get(VECTOR):
            for info in compress(infos, dones):
                info["terminal_observation"] = moments.standardize(info["terminal_observation"])
        return observations, rewards, dones, infos

    def _observe(self, observations: Any) -> Arrays:
        if moments := self.moments.get(VECTOR):
            moments.update(observations[VECTOR])
            return moments.standardize(observations)
        return observations

    def state(self) -> dict[str, Any]:
        moments = {name: moments.to_json() for name, moments in self.moments.items()}
        return {"moments": moments, "returns": self._returns.tolist()}

    def take_moments(self, moments: dict[str, Any]) -> None:
        """Go on from another run's statistics, as far as this one keeps any."""
        for name in self.moments.keys() & moments.keys():
            self.moments[name] = RunningMeanStd.from_json(moments[name])

    def restore(self, state: dict[str, Any]) -> None:
        self.moments = {
            name: RunningMeanStd.from_json(plain) for name, plain in state["moments"].items()
        }
        self._returns = np.array(state["returns"])
