"""From a network's outputs to actions, to their log-probabilities, and back to gradients.

Sampling takes outputs of (..., output). The rest takes arrays of (run, output, sample), and a
`log_std` of (run, output, 1).
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from rltrials.integrations.ppo.backend import Array

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Likelihood(NamedTuple):
    log_probs: Array
    entropies: Array
    backward: Callable[[Array, Array | None], tuple[Array, Array | None]]
    """From the gradients of these two, those of the outputs and of `log_std`."""


class Categorical:
    """One choice or several. An action is encoded with a 1 for each of its choices."""

    log_stds = 0

    def __init__(self, sizes: list[int]) -> None:
        self.outputs = sum(sizes)
        self._parts = [slice(*ends) for ends in pairwise([0, *accumulate(sizes)])]

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...], std: Any) -> Any:
        """The largest of logits plus Gumbel noise is a sample of their softmax."""
        return generator.gumbel(size=(*shape, self.outputs))

    def choose(self, noisy: np.ndarray) -> np.ndarray:
        if len(self._parts) == 1:
            return noisy.argmax(-1, keepdims=True)
        return np.stack([noisy[..., part].argmax(-1) for part in self._parts], axis=-1)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        choices = [
            actions[..., [index]] == np.arange(part.stop - part.start)
            for index, part in enumerate(self._parts)
        ]
        return np.concatenate(choices, axis=-1, dtype=np.float32)

    def likelihood(self, xp: Any, logits: Array, actions: Array, log_std: Array) -> Likelihood:
        logs = xp.empty_like(logits)
        for part in self._parts:
            shifted = logits[:, part] - xp.amax(logits[:, part], 1, keepdims=True)
            logs[:, part] = shifted - xp.log(xp.exp(shifted).sum(1, keepdims=True))
        chances = xp.exp(logs)
        surprises = chances * logs

        def backward(of_log_probs: Array, of_entropies: Array | None) -> tuple[Array, None]:
            of_logits = of_log_probs[:, None] * (actions - chances)
            if of_entropies is not None:
                for part in self._parts:
                    own = surprises[:, part]
                    slopes = chances[:, part] * own.sum(1, keepdims=True) - own
                    of_logits[:, part] += of_entropies[:, None] * slopes
            return of_logits, None

        return Likelihood((actions * logs).sum(1), -surprises.sum(1), backward)


class Gaussian:
    """Independent dimensions, whose deviations are learnt and do not depend on the state."""

    def __init__(self, size: int) -> None:
        self.outputs = self.log_stds = size

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...], std: Any) -> Any:
        return generator.standard_normal((*shape, self.outputs)) * std

    def choose(self, noisy: np.ndarray) -> np.ndarray:
        return noisy

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def likelihood(self, xp: Any, means: Array, actions: Array, log_std: Array) -> Likelihood:
        precision = xp.exp(-log_std)
        scores = (actions - means) * precision
        squares = scores * scores
        normalizer = log_std.sum(1) + self.outputs * _LOG_ROOT_TWO_PI

        def backward(of_log_probs: Array, of_entropies: Array | None) -> tuple[Array, Array]:
            weights = of_log_probs[:, None]
            of_log_std = (weights * (squares - 1)).sum(2)
            if of_entropies is not None:
                of_log_std += of_entropies * means.shape[2]
            return weights * scores * precision, of_log_std

        log_probs = -0.5 * squares.sum(1) - normalizer
        return Likelihood(log_probs, normalizer + self.outputs / 2, backward)


Distribution = Categorical | Gaussian


def distribution_of(actions: Space[Any]) -> Distribution:
    """For the action space of a `SpaceAdapter`."""
    if isinstance(actions, spaces.Discrete):
        return Categorical([int(actions.n)])
    if isinstance(actions, spaces.MultiDiscrete):
        return Categorical(actions.nvec.tolist())
    return Gaussian(spaces.flatdim(actions))
