"""A network's steps through one rollout, in which its weights stand still.

An environment's step leaves the processor's caches cold, and then a call into torch costs several
times one into NumPy. So on a CPU these arrays are NumPy's, and on other devices they are tensors.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.fast.encoder import ByteConvolution
from rltrials.integrations.ppo.fast.patches import kernel_matrix, windows
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.spaces import Arrays

Array = Any
"""A NumPy array on a CPU, and a tensor elsewhere."""
State = tuple[Array, Array]
"""The hidden and cell states of both LSTMs, each (actor or critic, environment, unit)."""
Timeout = tuple[int, int, Arrays]
"""The step, environment and last observation of an episode that a time limit cut short."""


class Rollout:
    """Acts, and keeps what the critic and the update will need."""

    def __init__(
        self,
        encoder: Encoder,
        lstms: Sequence[Any],
        actor: Sequence[Any],
        critic: Sequence[Any],
        memory: torch.Tensor | None,
    ) -> None:
        self.device = device = actor[-1].weight.device
        self._library: Any = np if device.type == "cpu" else torch
        self._encoders = {key: _frozen_part(encoder, key, device) for key in encoder.parts}
        self._actor, self._critic = _frozen(actor, device), _frozen(critic, device)
        self._cells = LSTMCells(lstms, self._library) if lstms else None
        self.frames = {
            key: FrameStore(encode) for key, encode in self._encoders.items() if key != VECTOR
        }
        self.seen: dict[str, list[Any]] = {key: [] for key in self._encoders}
        """At each step, the vectors, or the numbers of the frames."""
        self.starts: list[np.ndarray] = []
        self.states: list[State] = []
        """Before each step and after the last, and not yet cleared where an episode starts."""
        if memory is not None:
            self.states.append(tuple(_array(memory.to(device)).swapaxes(0, 1)))
        self._critic_inputs: list[Array] = []

    def act(self, observations: Arrays, starts: np.ndarray) -> torch.Tensor:
        parts = []
        for key, encode in self._encoders.items():
            if store := self.frames.get(key):
                seen: Any = store.add(observations[key])
                parts.append(store.features[seen])
            else:
                seen = observations[key]
                parts.append(encode(seen))
            self.seen[key].append(seen)
        self.starts.append(starts.copy())
        actor = critic = self._joined(parts)
        if cells := self._cells:
            if not self.states:
                self.states.append(cells.blank(len(starts)))
            self.states.append(cells(actor, self._cleared(starts)))
            actor, critic = self.states[-1][0]
        self._critic_inputs.append(critic)
        return _tensor(self._actor(actor))

    def values(self, observations: Arrays, starts: np.ndarray) -> torch.Tensor:
        """Of each step and environment, and then of the observations that follow."""
        beyond = self._features(observations)
        if self._cells:
            beyond = self._cells(beyond, self._cleared(starts))[0][1]
        inputs = self._library.concatenate([*self._critic_inputs, beyond])
        return _tensor(self._critic(inputs)).view(-1, len(starts))

    def last_values(self, timeouts: list[Timeout]) -> torch.Tensor:
        """Of the last observation of each of these episodes."""
        if not timeouts:
            return torch.zeros(0, device=self.device)
        inputs = self._features(
            {key: np.array([last[key] for _, _, last in timeouts]) for key in self._encoders}
        )
        if self._cells:
            hidden, cell = (
                self._library.stack([self.states[t + 1][part][:, env] for t, env, _ in timeouts], 1)
                for part in range(2)
            )
            inputs = self._cells(inputs, (hidden, cell))[0][1]
        return _tensor(self._critic(inputs)).view(-1)

    def memory(self) -> torch.Tensor | None:
        return _tensor(self._library.stack(self.states[-1], 1)) if self._cells else None

    def history(self) -> torch.Tensor:
        """The states before each step: (hidden or cell, step, actor or critic, env, unit)."""
        parts = zip(*self.states[:-1], strict=True)
        return _tensor(self._library.stack([self._library.stack(part) for part in parts]))

    def _features(self, observations: Arrays) -> Array:
        return self._joined([encode(observations[key]) for key, encode in self._encoders.items()])

    def _joined(self, parts: list[Array]) -> Array:
        return parts[0] if len(parts) == 1 else self._library.concatenate(parts, 1)

    def _cleared(self, starts: np.ndarray) -> State:
        hidden, cell = self.states[-1]
        if not starts.any():
            return hidden, cell
        kept = _array(torch.as_tensor(~starts[:, None], device=self.device))
        return hidden * kept, cell * kept


class FrameStore:
    """Numbers the different images or tile maps of a rollout, and encodes each of them once."""

    def __init__(self, encode: Callable[[np.ndarray], Array]) -> None:
        self._encode = encode
        self._numbers: dict[bytes, int] = {}
        self.frames: list[np.ndarray] = []
        self.features: Array = None
        """Of each frame, with room for more."""

    def add(self, batch: np.ndarray) -> list[int]:
        numbers, known = [], len(self.frames)
        for frame in batch:
            pixels = frame.tobytes()
            numbers.append(self._numbers.setdefault(pixels, len(self.frames)))
            if numbers[-1] == len(self.frames):
                self.frames.append(np.frombuffer(pixels, frame.dtype).reshape(frame.shape))
        if new := self.frames[known:]:
            features = self._encode(np.array(new))
            if self.features is None:
                self.features = features
            while len(self.features) < len(self.frames):
                self.features = self.features[2 * list(range(len(self.features)))]
            self.features[known : len(self.frames)] = features
        return numbers


class LSTMCells:
    """One step of the actor's LSTM and the critic's, which read the same features."""

    def __init__(self, lstms: Sequence[Any], library: Any) -> None:
        self._library, self._units = library, lstms[0].hidden_size
        inputs, hidden, *biases = map(
            torch.stack, zip(*(lstm.all_weights[0] for lstm in lstms), strict=True)
        )
        # As sigmoid(x) = (1 + tanh(x / 2)) / 2, one tanh serves all four gates.
        scale = inputs.new_tensor([0.5, 0.5, 1, 0.5]).repeat_interleave(self._units)
        self._inputs, self._hidden, self._bias = (
            _array((weights * scale).contiguous())
            for weights in (inputs.mT, hidden.mT, (biases[0] + biases[1])[:, None])
        )

    def blank(self, envs: int) -> State:
        zeros = self._library.zeros_like(self._bias[:, [0] * envs, : self._units])
        return zeros, zeros

    def __call__(self, features: Array, state: State) -> State:
        (hidden, cell), tanh = state, self._library.tanh
        gates = features @ self._inputs
        gates += hidden @ self._hidden
        gates += self._bias
        tanh(gates, out=gates)
        n, opened = self._units, gates * 0.5 + 0.5
        cell = opened[..., n : 2 * n] * cell + opened[..., :n] * gates[..., 2 * n : 3 * n]
        return opened[..., 3 * n :] * tanh(cell), cell


def _frozen_part(encoder: Encoder, key: str, device: torch.device) -> Callable[[np.ndarray], Array]:
    layers = list(encoder.parts[key].children())
    if device.type == "cpu" and (key == VECTOR or isinstance(layers[0], ByteConvolution)):
        return _frozen(layers, device)
    return lambda batch: _array(encoder.encode(key, torch.as_tensor(batch, device=device)))


def _frozen(layers: Iterable[nn.Module], device: torch.device) -> Callable[[Array], Array]:
    """These layers in turn, as they are now."""
    steps = [_in_numpy(layer) if device.type == "cpu" else layer.forward for layer in layers]

    def through(batch: Array) -> Array:
        for step in steps:
            batch = step(batch)
        return batch

    return through


def _in_numpy(layer: nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    """From the first convolution up to the flattening, channels come last."""
    match layer:
        case nn.ReLU():
            return partial(np.maximum, np.float32(0))
        case nn.Tanh():
            return np.tanh
        case nn.Flatten():
            return lambda maps: maps.transpose(0, 3, 1, 2).reshape(len(maps), -1)
        case nn.Linear():
            return partial(_affine, _array(layer.weight.T.contiguous()), _array(layer.bias))
        case nn.Conv2d():
            return partial(_convolve, layer, _array(kernel_matrix(layer)), _array(layer.bias))
    raise TypeError(f"{layer} has no form in NumPy")


def _affine(weights: np.ndarray, bias: np.ndarray, rows: np.ndarray) -> np.ndarray:
    outputs = rows.dot(weights)
    outputs += bias
    return outputs


def _convolve(layer: Any, weights: np.ndarray, bias: np.ndarray, maps: np.ndarray) -> np.ndarray:
    if isinstance(layer, ByteConvolution):
        maps = maps.transpose(0, 2, 3, 1)
    patches = windows(maps, layer.kernel_size, layer.stride)
    rows = patches.reshape(-1, len(weights)).astype(np.float32, copy=False)
    return _affine(weights, bias, rows).reshape(*patches.shape[:3], -1)


def _array(tensor: Any) -> Array:
    return tensor.detach().numpy() if tensor.is_cpu else tensor.detach()


def _tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array
