"""From some steps of a rollout to what the actor's head and the critic's read, with gradients."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.fast.patches import Patches, distinct
from rltrials.integrations.ppo.fast.rollout import Rollout

# oneDNN compiles and keeps a kernel for each shape that it meets, so sizes are rounded up.
_SIZE_STEP = 8


class Factored(NamedTuple):
    """A batch of features: `rows @ basis`, or just `rows` if there is no basis."""

    rows: torch.Tensor
    basis: torch.Tensor | None = None

    @property
    def width(self) -> int:
        return (self.rows if self.basis is None else self.basis).shape[1]

    def absorb(self, weights: torch.Tensor) -> torch.Tensor:
        """Weights that do to `rows` what the given ones do to the features."""
        return weights if self.basis is None else weights @ self.basis.T


class Minibatches:
    """Encodes each different frame of a minibatch once, and calls each LSTM once."""

    def __init__(self, encoder: Encoder, lstms: Sequence[Any], rollout: Rollout) -> None:
        self._encoder, self._lstms, self._device = encoder, lstms, rollout.device
        self._steps = len(rollout.starts)
        self._starts = _by_environment(rollout.starts)
        self._seen = {key: _by_environment(steps) for key, steps in rollout.seen.items()}
        self._frames = {key: store.frames for key, store in rollout.frames.items()}
        parts: Any = encoder.parts
        self._patches = {
            key: Patches(parts[key], frames)
            for key, frames in self._frames.items()
            if Patches.repeat_in(parts[key], frames)
        }
        if lstms:
            # An episode only ever starts at a sequence's first step, so clearing that is enough.
            kept = self._tensor(~self._starts[:, None])
            self._states = rollout.history().permute(2, 0, 3, 1, 4).flatten(2, 3) * kept

    def latents(self, batch: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        parts = [self._features(key, seen[batch]) for key, seen in self._seen.items()]
        rows = parts[0].rows if len(parts) == 1 else torch.cat([part.rows for part in parts], 1)
        if not self._lstms:
            return rows, rows
        begins = self._starts[batch] | (batch % self._steps == 0)
        begins[0] = True
        steps, cells = map(self._tensor, _lay_out(begins))
        grid = rows.index_select(0, steps.view(-1)).view(*steps.shape, -1)
        states = self._states.index_select(2, self._tensor(batch[begins]))
        actor, critic = (
            _run(lstm, grid, state.split(1), parts).flatten(0, 1).index_select(0, cells)
            for lstm, state in zip(self._lstms, states, strict=True)
        )
        return actor, critic

    def _features(self, key: str, seen: np.ndarray) -> Factored:
        if key not in self._frames:
            return Factored(self._encoder.encode(key, self._tensor(seen)))
        frames = self._frames[key]
        numbers, picks = distinct(seen, len(frames))
        numbers = np.resize(numbers, _rounded_up(len(numbers)))
        if key in self._patches:
            features = self._patches[key].encode(numbers)
        else:
            chosen = np.array([frames[number] for number in numbers])
            features = self._encoder.encode(key, self._tensor(chosen))
        count, width = features.shape
        # Factors help only if they are much narrower, and cuDNN wants an LSTM's weights in place.
        if self._lstms and 2 * count <= width and features.is_cpu:
            return Factored(torch.eye(count)[picks], features)
        return Factored(features.index_select(0, self._tensor(picks)))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def _run(
    lstm: Any, grid: torch.Tensor, states: Sequence[torch.Tensor], parts: list[Factored]
) -> torch.Tensor:
    """With a basis, the input weights meet each distinct frame once, and a step only picks one."""
    inputs, *others = lstm.all_weights[0]
    if any(part.basis is not None for part in parts):
        blocks = zip(parts, inputs.split([part.width for part in parts], dim=1), strict=True)
        inputs = torch.cat([part.absorb(block) for part, block in blocks], dim=1)
    outputs, _, _ = torch.lstm(
        grid,
        list(states),
        [inputs, *others],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=True,
        bidirectional=False,
        batch_first=False,
    )
    return outputs


def _lay_out(begins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps in the grid of (time, sequence) that an LSTM reads, from those that begin a sequence.

    Returns the step in each cell, and the cell of each step in the flattened grid. Past its end a
    sequence repeats a step, and nothing reads that.
    """
    steps = np.arange(len(begins))
    sequence = begins.cumsum() - 1
    time = steps - steps[begins][sequence]
    grid = np.zeros((_rounded_up(time.max() + 1), sequence[-1] + 1), np.int64)
    grid[time, sequence] = steps
    return grid, time * grid.shape[1] + sequence


def _by_environment(steps: list[Any]) -> np.ndarray:
    """From (step, environment, ...) to (environment * steps + step, ...)."""
    array = np.array(steps).swapaxes(0, 1)
    return array.reshape(-1, *array.shape[2:])


def _rounded_up(size: int) -> int:
    return size + -size % _SIZE_STEP
