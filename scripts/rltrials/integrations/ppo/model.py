"""What the runs of a stack have in common: their spaces, distribution and shape of network."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from rltrials.errors import UserError
from rltrials.integrations.ppo.backend import VECTOR_FLOATS, Array, Backend, to_numpy
from rltrials.integrations.ppo.dense import DenseStack
from rltrials.integrations.ppo.distributions import distribution_of
from rltrials.integrations.ppo.networks import AutogradNetwork, Networks
from rltrials.integrations.ppo.optimizer import WEIGHTS
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import SpaceAdapter


class Model:
    """A row of weights holds those of the networks, and then the log deviations of actions."""

    def __init__(
        self, settings: ActorCriticSettings, env: gymnasium.Env[Any, Any], device: str
    ) -> None:
        self.adapter = adapter = SpaceAdapter(env.observation_space, env.action_space)
        self.backend = backend = Backend(device)
        self.distribution = distribution_of(adapter.action_space)
        self.is_dense = settings.can_be_stacked and adapter.is_vector
        outputs = self.distribution.outputs
        self.networks: Networks = (
            DenseStack(settings, adapter.vector_size, outputs, backend)
            if self.is_dense
            else AutogradNetwork(settings, adapter.observation_space, outputs, backend)
        )
        self.log_std = slice(self.networks.size, self.networks.size + self.distribution.log_stds)
        self.size = self.log_std.stop + -self.log_std.stop % VECTOR_FLOATS

    def initial(self, generator: np.random.Generator) -> Array:
        """The parameters of a new run."""
        rows = np.zeros((3, self.size), np.float32)
        rows[WEIGHTS, : self.networks.size] = self.networks.initial(generator)
        return self.backend.array(rows)

    def named(self, row: np.ndarray) -> dict[str, np.ndarray]:
        views = self.networks.named(row)
        return views | {"log_std": row[self.log_std]} if self.distribution.log_stds else views


def to_row(
    named: Callable[[np.ndarray], dict[str, np.ndarray]], size: int, stored: Mapping[str, Any]
) -> np.ndarray:
    """The row whose `named` views hold the stored arrays."""
    row = np.zeros(size, np.float32)
    for name, view in named(row).items():
        if name not in stored or tuple(stored[name].shape) != view.shape:
            raise UserError(
                f"The stored policy has no `{name}` of the shape {view.shape}, so it is for "
                "another network or other spaces. Use the settings that it was trained with."
            )
        view[:] = to_numpy(stored[name])
    return row
