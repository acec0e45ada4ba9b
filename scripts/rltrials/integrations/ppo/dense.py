"""The networks of many runs on vector observations, as one stack with a written-out backward pass.

A layer is an array of (run, head, input, output), whose last input is the bias. The encoder has
one head. Later layers have two, the actor's and the critic's, so that one product serves both.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rltrials.integrations.ppo.backend import VECTOR_FLOATS, Array, Backend, to_numpy
from rltrials.integrations.ppo.fast.rollout import Timeout
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays

ACTOR, CRITIC = 0, -1
_STEPS_AT_ONCE = 256  # Of each run, when the critic values a rollout.


class Layer(NamedTuple):
    names: tuple[str, ...]
    """Of each head, in Stable-Baselines3's policy."""
    inputs: int
    outputs: tuple[int, ...]
    """Of each head. The critic's one value is padded to the actor's width, with zeros that stay."""
    activation: str | None
    gains: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.names), self.inputs + 1, self.outputs[ACTOR]


def _layers(settings: ActorCriticSettings, inputs: int, outputs: int) -> Iterator[Layer]:
    encoder = settings.encoder_widths(inputs)
    hidden = [encoder[-1], *settings.hidden_layers]
    gain = math.sqrt(2)
    for index, (before, after) in enumerate(pairwise(encoder)):
        name = f"features_extractor.parts.{VECTOR}.{2 * index}"
        yield Layer((name,), before, (after,), "relu", (gain,))
    for index, (before, after) in enumerate(pairwise(hidden)):
        names = tuple(f"mlp_extractor.{head}_net.{2 * index}" for head in ("policy", "value"))
        yield Layer(names, before, (after, after), settings.activation_fn, (gain, gain))
    yield Layer(("action_net", "value_net"), hidden[-1], (outputs, 1), None, (0.01, 1))


class Head:
    """The actors or the critics alone, on the CPU: from (run, sample, input) to outputs."""

    def __init__(self, layers: Sequence[Layer], weights: Sequence[np.ndarray], head: int) -> None:
        self._layers = [
            (array[:, head, :-1], array[:, head, -1:], layer.activation)
            for layer, array in zip(layers, weights, strict=True)
        ]

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        for matrix, bias, activation in self._layers:
            batch = batch @ matrix
            batch += bias
            if activation == "tanh":
                np.tanh(batch, out=batch)
            elif activation:
                np.maximum(batch, 0, out=batch)
        return batch


class DenseStack:
    """`Networks` that act and value on the CPU, by the environments, and learn on the device."""

    memory: np.ndarray | None = None

    def __init__(
        self, settings: ActorCriticSettings, inputs: int, outputs: int, backend: Backend
    ) -> None:
        self._layers = list(_layers(settings, inputs, outputs))
        self._backend, self._samples = backend, settings.minibatch
        self._starts, self.size = [], 0
        for layer in self._layers:
            self._starts.append(self.size)
            self.size += math.prod(layer.shape)
            self.size += -self.size % VECTOR_FLOATS

    def _cut(self, rows: Array) -> list[Array]:
        return [
            rows[:, start : start + math.prod(layer.shape)].reshape(-1, *layer.shape)
            for layer, start in zip(self._layers, self._starts, strict=True)
        ]

    def head(self, rows: np.ndarray, head: int) -> Head:
        return Head(self._layers, self._cut(rows), head)

    def named(self, row: Array) -> dict[str, Array]:
        views = {}
        for layer, (heads,) in zip(self._layers, self._cut(row[None]), strict=True):
            for name, width, matrix in zip(layer.names, layer.outputs, heads, strict=True):
                views[f"{name}.weight"] = matrix[:-1, :width].T
                views[f"{name}.bias"] = matrix[-1, :width]
        return views

    def initial(self, generator: np.random.Generator) -> np.ndarray:
        row = np.zeros(self.size, np.float32)
        views = self.named(row)
        for layer in self._layers:
            for name, gain in zip(layer.names, layer.gains, strict=True):
                weight = views[f"{name}.weight"]
                weight[:] = gain * _orthogonal(weight.shape, generator)
        return row

    def bind(self, weights: Array, gradients: Array) -> None:
        self._rows, self._runs = weights, len(weights)
        self._passes: list[_Pass] = []
        inputs = self._backend.zeros(self._runs, 1, self._layers[0].inputs + 1, self._samples)
        for own in zip(self._layers, self._cut(weights), self._cut(gradients), strict=True):
            self._passes.append(_Pass(*own, inputs, self._backend))
            inputs = self._passes[-1].with_ones

    def begin_rollout(self) -> None:
        self._on_cpu = to_numpy(self._rows)
        self._actor = self.head(self._on_cpu, ACTOR)
        self._seen: list[np.ndarray] = []

    def act(self, observations: Arrays, starts: np.ndarray) -> np.ndarray:
        self._seen.append(vectors := observations[VECTOR])
        return self._actor(vectors.reshape(self._runs, -1, vectors.shape[1]))

    def values(
        self, observations: Arrays, starts: np.ndarray, timeouts: list[Timeout]
    ) -> tuple[np.ndarray, np.ndarray]:
        seen = np.stack([*self._seen, observations[VECTOR]], axis=1)
        envs, steps, inputs = seen.shape
        self._seen, self._table = [], self._backend.array(seen[:, :-1].reshape(-1, inputs))
        by_run, critic = seen.reshape(self._runs, -1, inputs), self.head(self._on_cpu, CRITIC)
        values = [
            critic(by_run[:, start : start + _STEPS_AT_ONCE])[:, :, 0]
            for start in range(0, by_run.shape[1], _STEPS_AT_ONCE)
        ]
        return np.hstack(values).reshape(envs, steps).T, self._beyond(timeouts, envs // self._runs)

    def _beyond(self, timeouts: list[Timeout], envs: int) -> np.ndarray:
        """A run at a time, since the size of a product changes its rounding."""
        values, by_run = np.empty(len(timeouts), np.float32), defaultdict(list)
        for index, (_, env, _) in enumerate(timeouts):
            by_run[env // envs].append(index)
        for run, own in by_run.items():
            last = np.array([[timeouts[index][2][VECTOR] for index in own]])
            values[own] = self.head(self._on_cpu[run : run + 1], CRITIC)(last)[0, :, 0]
        return values

    def place(self, steps: np.ndarray) -> Array:
        return self._backend.array(steps)

    def forward(self, steps: Array) -> tuple[Array, Array]:
        self._passes[0].inputs[:, 0, :-1] = self._table[steps].mT
        for layer in self._passes:
            layer.forward()
        outputs = self._passes[-1].outputs
        return outputs[:, ACTOR], outputs[:, CRITIC, 0]

    def backward(self, of_outputs: Array, of_values: Array) -> None:
        last = self._passes[-1].of_outputs
        last[:, ACTOR], last[:, CRITIC, 0] = of_outputs, of_values
        for layer, below in pairwise(reversed(self._passes)):
            layer.backward()
            layer.hand_down(below.of_outputs)
        self._passes[0].backward()


class _Pass:
    """A layer on a minibatch, in arrays of (run, head, unit, sample) that are used again.

    The inputs end in a row of ones, so the products also add the bias and find its gradient.
    """

    def __init__(
        self, layer: Layer, weights: Array, gradients: Array, inputs: Array, backend: Backend
    ) -> None:
        runs, (heads, _, width), samples = len(weights), layer.shape, inputs.shape[-1]
        self._xp, self._activation = backend.xp, layer.activation
        self._weights, self._gradients = weights, gradients
        inputs[:, :, -1] = 1
        self.inputs = inputs
        self.with_ones = backend.zeros(runs, heads, width + 1, samples)
        self.outputs = self.with_ones[:, :, :-1]
        self.of_outputs = backend.zeros(runs, heads, width, samples)
        self._zeros = backend.zeros(width, samples)  # NumPy's maximum is slow with a scalar.

    def forward(self) -> None:
        xp, outputs = self._xp, self.outputs
        xp.matmul(self._weights.mT, self.inputs, out=outputs)
        if self._activation == "tanh":
            xp.tanh(outputs, out=outputs)
        elif self._activation:
            xp.maximum(outputs, self._zeros, out=outputs)

    def backward(self) -> None:
        """The layer above has done with the outputs, so they make room for the slopes."""
        xp, outputs, of_outputs = self._xp, self.outputs, self.of_outputs
        if self._activation == "tanh":
            outputs *= outputs
            of_outputs *= xp.subtract(1, outputs, out=outputs)
        elif self._activation:
            of_outputs *= outputs > 0
        xp.matmul(self.inputs, of_outputs.mT, out=self._gradients)

    def hand_down(self, of_inputs: Array) -> None:
        xp, matrices = self._xp, self._weights[:, :, :-1]
        if of_inputs.shape[1] == matrices.shape[1]:
            xp.matmul(matrices, self.of_outputs, out=of_inputs)
        else:
            both = matrices @ self.of_outputs
            xp.add(both[:, ACTOR], both[:, CRITIC], out=of_inputs[:, 0])


def _orthogonal(shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    """A uniform draw from the matrices with orthonormal rows or columns (Saxe et al., 2014)."""
    q, r = np.linalg.qr(generator.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diagonal(r))
    return q if q.shape == shape else q.T
