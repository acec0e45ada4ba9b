"""The actor and critic of a run that sees images or tiles, or has a memory.

Its weights have the names, shapes, order and initial distribution of Stable-Baselines3's policies.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.fast.encoder import FastEncoder
from rltrials.integrations.ppo.fast.minibatches import Minibatches
from rltrials.integrations.ppo.fast.rollout import Rollout, Timeout
from rltrials.integrations.ppo.layer_sizes import IMAGE
from rltrials.integrations.ppo.settings import ActorCriticSettings, RecurrentPPOSettings
from rltrials.integrations.ppo.spaces import Arrays

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


class ScalingEncoder(Encoder):
    """torch's plain layers, on images that it scales to 0..1."""

    def encode(self, key: str, batch: torch.Tensor) -> torch.Tensor:
        return super().encode(key, batch / 255 if key.startswith(IMAGE) else batch)


class Network(nn.Module):
    """An update calls `begin_rollout`, `act` at each step, `values`, and then `evaluate`."""

    _rollout: Rollout
    _minibatches: Minibatches

    def __init__(
        self, settings: ActorCriticSettings, space: spaces.Dict, outputs: int, blank: bool = False
    ) -> None:
        """A `blank` network awaits stored weights, and saves the cost of orthogonal ones."""
        super().__init__()
        encoder: type[Encoder] = FastEncoder
        hidden, units = settings.hidden_layers, 0
        if isinstance(settings, RecurrentPPOSettings):
            if settings.implementation == "stock":
                encoder = ScalingEncoder
            if settings.recurrent:
                units = settings.lstm_hidden_size
        self.features_extractor = encoder(space, **settings.encoder)
        features = self.features_extractor.features_dim
        widths, activation = [units or features, *hidden], _ACTIVATIONS[settings.activation_fn]
        self.mlp_extractor = nn.ModuleDict(
            {name: _mlp(widths, activation) for name in ("policy_net", "value_net")}
        )
        self.action_net, self.value_net = nn.Linear(widths[-1], outputs), nn.Linear(widths[-1], 1)
        if not blank:
            self._initialize()
        self._lstms: list[Any] = []
        if units:
            self.lstm_actor, self.lstm_critic = nn.LSTM(features, units), nn.LSTM(features, units)
            self._lstms = [self.lstm_actor, self.lstm_critic]
        self._actor = [*self.mlp_extractor["policy_net"].children(), self.action_net]
        self._critic = [*self.mlp_extractor["value_net"].children(), self.value_net]
        self.memory: torch.Tensor | None = None
        """After the last rollout: (actor or critic, hidden or cell, environment, unit)."""

    def _initialize(self) -> None:
        for part, gain in [
            (self.features_extractor, math.sqrt(2)),
            (self.mlp_extractor, math.sqrt(2)),
            (self.action_net, 0.01),
            (self.value_net, 1),
        ]:
            for layer in part.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    nn.init.orthogonal_(layer.weight, gain)
                    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def begin_rollout(self) -> None:
        self._rollout = Rollout(
            self.features_extractor, self._lstms, self._actor, self._critic, self.memory
        )

    def act(self, observations: Arrays, starts: np.ndarray) -> torch.Tensor:
        """The logits or means of each environment. `starts` marks those with a new episode."""
        return self._rollout.act(observations, starts)

    def values(
        self, observations: Arrays, starts: np.ndarray, timeouts: list[Timeout]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """End the rollout, with the observations that follow it.

        Returns the values of (step, environment), with a last row for these observations, and the
        value of the last observation of each episode that a time limit cut short.
        """
        rollout = self._rollout
        self._minibatches = Minibatches(self.features_extractor, self._lstms, rollout)
        self.memory = rollout.memory()
        return rollout.values(observations, starts), rollout.last_values(timeouts)

    def evaluate(self, batch: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs and values of some steps of the rollout, numbered env * n_steps + step.

        With a memory, they must be consecutive, though they may wrap around.
        """
        actor, critic = self._minibatches.latents(batch)
        return _through(self._actor, actor), _through(self._critic, critic).squeeze(1)

    def play(
        self, observations: Arrays, memory: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The actor's outputs and its next memory, which is (hidden or cell, episode, unit)."""
        device = self.action_net.weight.device
        latent = self.features_extractor(
            {key: torch.as_tensor(part, device=device) for key, part in observations.items()}
        )
        if self._lstms:
            lstm = self._lstms[0]
            if memory is None:
                memory = latent.new_zeros(2, len(latent), lstm.hidden_size)
            latent, cell = torch.lstm_cell(latent, tuple(memory), *lstm.all_weights[0])
            memory = torch.stack((latent, cell))
        return _through(self._actor, latent), memory


def _mlp(widths: list[int], activation: type[nn.Module]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), activation()]
    return nn.Sequential(*layers)


def _through(layers: list[nn.Module], batch: torch.Tensor) -> torch.Tensor:
    for layer in layers:
        batch = layer.forward(batch)
    return batch
