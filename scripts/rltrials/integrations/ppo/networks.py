"""What the training loop asks of the networks of its runs, and a torch module as a stack of one."""

from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces

from rltrials.integrations.allocator import keep_freed_memory
from rltrials.integrations.ppo.backend import Array, Backend, to_numpy
from rltrials.integrations.ppo.fast.rollout import Timeout
from rltrials.integrations.ppo.network import Network
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays


class Networks(Protocol):
    """Networks of one shape. A run's weights are one row of `size` numbers.

    The environments of all runs are numbered in turn, and so are their steps in a rollout.
    """

    size: int
    memory: np.ndarray | None
    """What it carries from one rollout to the next."""

    def named(self, row: Array) -> dict[str, Array]:
        """Views of a row, with the names and shapes of Stable-Baselines3's parameters."""

    def initial(self, generator: np.random.Generator) -> np.ndarray:
        """The row of an untrained network."""

    def bind(self, weights: Array, gradients: Array) -> None:
        """From now on, compute with these rows."""

    def begin_rollout(self) -> None: ...

    def act(self, observations: Arrays, starts: np.ndarray) -> np.ndarray:
        """The logits or means of (run, environment, output)."""

    def values(
        self, observations: Arrays, starts: np.ndarray, timeouts: list[Timeout]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of (step, environment), with a last row for these, and those of the timeouts."""

    def place(self, steps: np.ndarray) -> Array:
        """Where `forward` reads them, so that those of a whole pass travel at once."""

    def forward(self, steps: Array) -> tuple[Array, Array]:
        """For steps of (run, sample), outputs of (run, output, sample), and their values."""

    def backward(self, of_outputs: Array, of_values: Array) -> None:
        """Write the weights' gradients, given those of what `forward` returned."""


class AutogradNetwork:
    """For images, tiles and memory, where arithmetic dominates and a stack would gain little."""

    def __init__(
        self, settings: ActorCriticSettings, space: spaces.Dict, outputs: int, backend: Backend
    ) -> None:
        keep_freed_memory()
        self._arguments, self._backend = (settings, space, outputs), backend
        self.module = Network(*self._arguments, blank=True).to(backend.device)
        self._weights = dict(self.module.named_parameters())
        self._ends = list(accumulate(weight.numel() for weight in self._weights.values()))
        self.size = self._ends[-1]

    @property
    def memory(self) -> np.ndarray | None:
        return None if self.module.memory is None else to_numpy(self.module.memory)

    @memory.setter
    def memory(self, memory: np.ndarray | None) -> None:
        if memory is not None:
            self.module.memory = torch.as_tensor(memory, device=self._backend.device)

    def named(self, row: Array) -> dict[str, Array]:
        return {
            name: row[end - weight.numel() : end].reshape(weight.shape)
            for (name, weight), end in zip(self._weights.items(), self._ends, strict=True)
        }

    def initial(self, generator: np.random.Generator) -> np.ndarray:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(generator.integers(2**63)))
            weights = Network(*self._arguments).parameters()
        return np.concatenate([to_numpy(weight).ravel() for weight in weights])

    def bind(self, weights: Array, gradients: Array) -> None:
        for name, view in self.named(weights[0]).items():
            self._weights[name].data = torch.as_tensor(view)
        self._gradients = [torch.as_tensor(view) for view in self.named(gradients[0]).values()]

    def begin_rollout(self) -> None:
        with torch.no_grad():
            self.module.begin_rollout()

    def act(self, observations: Arrays, starts: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.module.act(observations, starts).cpu().numpy()[None]

    def values(
        self, observations: Arrays, starts: np.ndarray, timeouts: list[Timeout]
    ) -> tuple[np.ndarray, np.ndarray]:
        with torch.no_grad():
            values, beyond = self.module.values(observations, starts, timeouts)
        return to_numpy(values), to_numpy(beyond)

    def place(self, steps: np.ndarray) -> np.ndarray:
        return steps

    def forward(self, steps: np.ndarray) -> tuple[Array, Array]:
        self._results = self.module.evaluate(steps[0])
        outputs, values = (result.detach() for result in self._results)
        return self._backend.array(outputs.T.contiguous())[None], self._backend.array(values)[None]

    def backward(self, of_outputs: Array, of_values: Array) -> None:
        given = [torch.as_tensor(of_outputs[0]).T, torch.as_tensor(of_values[0])]
        found: Any = torch.autograd.grad(self._results, list(self._weights.values()), given)
        torch._foreach_copy_(self._gradients, found)
