"""A bonus for novel observations, by random network distillation (Burda et al., 2019).

A predictor learns to copy a fixed random network, and errs most on what it has seen least.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import nn

from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.fast.adam import FusedAdam
from rltrials.integrations.ppo.layer_sizes import TILES
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays
from rltrials.integrations.ppo.vec_wrappers import RunningMeanStd

_CLIP = 5.0
"""Of a whitened input, as in the paper."""


class RNDNetworks:
    """The two networks. Each is the policy's kind of encoder and two dense layers."""

    def __init__(self, space: Any, settings: ActorCriticSettings, device: str, seed: int) -> None:
        self._device = device
        # The policy's first weights and its actions are those of a run without the bonus.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            networks = nn.ModuleList(_network(space, settings) for _ in range(2))
        self._networks = networks.to(device)
        self._target, self._predictor = networks
        self._target.requires_grad_(False)
        self._optimizer = FusedAdam(self._predictor.parameters(), settings.learning_rate, 1e-8)
        # Unwhitened, a random network gives nearly the same output for every screen.
        self._moments = {key: RunningMeanStd() for key in space if not key.startswith(TILES)}

    def calibrate(self, batch: Arrays) -> None:
        for key, moments in self._moments.items():
            moments.update(batch[key].astype(np.float64))

    def errors(self, batch: Arrays) -> torch.Tensor:
        """The predictor's mean squared error on each observation."""
        inputs = {key: torch.as_tensor(part, device=self._device) for key, part in batch.items()}
        for key, moments in self._moments.items():
            mean, deviation = (
                torch.as_tensor(moment, dtype=torch.float32, device=self._device)
                for moment in (moments.mean, moments.deviation)
            )
            inputs[key] = (inputs[key] - mean).div_(deviation).clamp_(-_CLIP, _CLIP)
        return (self._predictor(inputs) - self._target(inputs)).square().mean(dim=1)

    def learn(self, batch: Arrays) -> None:
        self._optimizer.zero_grad()
        self.errors(batch).mean().backward()
        self._optimizer.step()

    def state(self) -> dict[str, Any]:
        return {
            "weights": self._networks.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "moments": {key: moments.to_json() for key, moments in self._moments.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._networks.load_state_dict(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._moments = {
            key: RunningMeanStd.from_json(fields) for key, fields in state["moments"].items()
        }


def _network(space: Any, settings: ActorCriticSettings) -> nn.Module:
    width = settings.features_dim
    encoder = Encoder(space, **settings.encoder)
    network = nn.Sequential(
        encoder, nn.Linear(encoder.features_dim, width), nn.ReLU(), nn.Linear(width, width)
    )
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, np.sqrt(2))
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return network


class RNDBonus(VecEnvWrapper):
    """Keeps the observation that each step leads to, and adds their bonuses after the rollout."""

    def __init__(
        self, envs: VecEnv, settings: ActorCriticSettings, device: str, seed: np.random.SeedSequence
    ) -> None:
        super().__init__(envs)
        self._settings = settings
        self._generator = np.random.default_rng(seed)
        first = int(self._generator.integers(2**63))
        self.networks = RNDNetworks(envs.observation_space, settings, device, first)
        self._seen: list[Arrays] = []
        self._returns = np.zeros(self.num_envs)
        self._moments = RunningMeanStd()

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        seen: Any = observations
        if dones.any():
            seen = {key: batch.copy() for key, batch in seen.items()}
            for env in np.flatnonzero(dones):
                for key, last in infos[env]["terminal_observation"].items():
                    seen[key][env] = last
        self._seen.append(seen)
        return observations, rewards, dones, infos

    def add_bonus(self, buffer: Any) -> dict[str, float]:
        """Add the bonus to a finished rollout, learn its observations, and return what to log."""
        settings = self._settings
        errors = self._score_and_learn()
        returns = np.empty_like(errors)
        for step, error in enumerate(errors):
            returns[step] = self._returns = self._returns * settings.gamma + error
        self._moments.update(returns.ravel())
        bonuses = settings.rnd_coef * self._moments.scale(errors)
        buffer.rewards += bonuses
        # Advantages are linear in the rewards, so the bonus's part can be added to them.
        ahead = 0.0
        for step in reversed(range(len(bonuses))):
            gain = bonuses[step] + ahead
            buffer.advantages[step] += gain
            buffer.returns[step] += gain
            ahead = settings.gamma * settings.gae_lambda * gain * (1 - buffer.episode_starts[step])
        return {"rnd_bonus": float(bonuses.mean()), "rnd_error": float(errors.mean())}

    def _score_and_learn(self) -> np.ndarray:
        """The error at each (step, environment), taken before one pass of training on them."""
        seen, self._seen = self._seen, []
        size = getattr(self._settings, "batch_size", self._settings.stride)
        count = min(self._settings.stride // size, len(seen))
        batches = np.array_split(self._generator.permutation(len(seen)), count)

        def gather(steps: Sequence[int] | np.ndarray) -> Arrays:
            return {key: np.concatenate([seen[step][key] for step in steps]) for key in seen[0]}

        # A sample, since the moments of every pixel of a long rollout would cost seconds.
        self.networks.calibrate(gather(batches[0]))
        errors = np.empty((len(seen), self.num_envs))
        with torch.no_grad():
            for steps in batches:
                scored = self.networks.errors(gather(steps))
                errors[steps] = scored.cpu().numpy().reshape(len(steps), -1)
        for steps in batches:
            self.networks.learn(gather(steps))
        return errors

    def state(self) -> dict[str, Any]:
        return {
            "distillation": self.networks.state(),
            "generator": self._generator.bit_generator.state,
            "returns": self._returns,
            "moments": self._moments.to_json(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.networks.restore(state["distillation"])
        self._generator.bit_generator.state = state["generator"]
        self._returns = state["returns"]
        self._moments = RunningMeanStd.from_json(state["moments"])
