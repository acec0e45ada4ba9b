"""A bonus for novel observations, by random network distillation (Burda et al., 2019).

A predictor learns to copy a fixed random network, and errs most on what it has seen least.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from rltrials.integrations.ppo.backend import Backend, to_numpy
from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.layer_sizes import TILES
from rltrials.integrations.ppo.normalization import RunningMeanStd
from rltrials.integrations.ppo.optimizer import WEIGHTS, Optimizer
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays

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
        self._backend = backend = Backend(device)
        self._weights = list(self._predictor.parameters())
        row = nn.utils.parameters_to_vector(self._weights).detach()
        self._parameters = backend.zeros(3, 1, len(row))
        self._parameters[WEIGHTS, 0] = backend.array(row)
        nn.utils.vector_to_parameters(torch.as_tensor(self._parameters[WEIGHTS, 0]), self._weights)
        self._rate = settings.learning_rate
        self._count_from(0)
        # Unwhitened, a random network gives nearly the same output for every screen.
        self._moments = {key: RunningMeanStd() for key in space if not key.startswith(TILES)}

    def _count_from(self, gradient_steps: int) -> None:
        self._count = gradient_steps
        self._optimizer = Optimizer(self._parameters, [self._count], True, 1e-8, self._backend)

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
        gradients = torch.autograd.grad(self.errors(batch).mean(), self._weights)
        row = torch.cat([gradient.reshape(-1) for gradient in gradients])
        self._optimizer.gradients[0] = self._backend.array(row)
        self._count += 1
        self._optimizer.step([self._rate])

    def state(self) -> dict[str, Any]:
        return {
            "target": {name: to_numpy(it) for name, it in self._target.state_dict().items()},
            "predictor": to_numpy(self._parameters[:, 0]),
            "gradient_steps": self._count,
            "moments": {key: moments.to_json() for key, moments in self._moments.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._target.load_state_dict(
            {name: torch.tensor(it) for name, it in state["target"].items()}
        )
        self._parameters[:, 0] = self._backend.array(state["predictor"])
        self._count_from(state["gradient_steps"])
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


class RNDBonus:
    def __init__(
        self, space: Any, settings: ActorCriticSettings, device: str, seed: np.random.SeedSequence
    ) -> None:
        self._settings = settings
        self._generator = np.random.default_rng(seed)
        first = int(self._generator.integers(2**63))
        self.networks = RNDNetworks(space, settings, device, first)
        self._returns = np.zeros(settings.n_envs)
        self._moments = RunningMeanStd()

    def bonuses(self, seen: list[Arrays]) -> tuple[np.ndarray, dict[str, float]]:
        """For the observations that a rollout's steps led to, which it learns; and what to log."""
        settings = self._settings
        errors = self._score_and_learn(seen)
        returns = np.empty_like(errors)
        for step, error in enumerate(errors):
            returns[step] = self._returns = self._returns * settings.gamma + error
        self._moments.update(returns.ravel())
        bonuses = settings.rnd_coef * self._moments.scale(errors)
        return bonuses, {"rnd_bonus": float(bonuses.mean()), "rnd_error": float(errors.mean())}

    def _score_and_learn(self, seen: list[Arrays]) -> np.ndarray:
        """The error at each (step, environment), taken before one pass of training on them."""
        count = min(self._settings.stride // self._settings.minibatch, len(seen))
        batches = np.array_split(self._generator.permutation(len(seen)), count)

        def gather(steps: Sequence[int] | np.ndarray) -> Arrays:
            return {key: np.concatenate([seen[step][key] for step in steps]) for key in seen[0]}

        # A sample, since the moments of every pixel of a long rollout would cost seconds.
        self.networks.calibrate(gather(batches[0]))
        errors = np.empty((len(seen), self._settings.n_envs))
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
