"""A rollout buffer that holds each different frame once, and whose minibatches have no padding."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from rltrials.integrations.ppo.fast.encoder import Frames
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.spaces import Arrays

# oneDNN compiles and keeps a kernel for each shape that it meets, so sizes are rounded up.
_SIZE_STEP = 8


class Sequences(NamedTuple):
    """How the steps of a minibatch lie in the grid of (time, sequence) that an LSTM reads."""

    steps: torch.Tensor
    """The step in each cell. Past its end a sequence repeats a step, and nothing reads that."""
    cells: torch.Tensor
    """The cell of each step, in the flattened grid."""


class Minibatch(NamedTuple):
    """What `RecurrentPPO.train` reads. It only hands `episode_starts` on to the policy."""

    observations: dict[str, Any]
    actions: torch.Tensor
    old_values: torch.Tensor
    old_log_prob: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor
    lstm_states: RNNStates
    episode_starts: Sequences
    mask: torch.Tensor


class FrameStore:
    """Numbers the different frames of a rollout: its images, or its tile maps."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._numbers: dict[bytes, int] = {}
        self._frames: list[np.ndarray] = []

    def add(self, frame: np.ndarray) -> int:
        pixels = frame.tobytes()
        number = self._numbers.setdefault(pixels, len(self._frames))
        if number == len(self._frames):
            self._frames.append(np.frombuffer(pixels, frame.dtype).reshape(self._shape))
        return number

    def take(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fields of `Frames`."""
        distinct, picks = np.unique(numbers, return_inverse=True)
        distinct = np.resize(distinct, _rounded_up(len(distinct)))
        return np.array([self._frames[number] for number in distinct]), picks


class FastRolloutBuffer(RecurrentDictRolloutBuffer):
    """Cuts the same minibatches as its parent, to which a frame is only a number."""

    def __init__(self, size: int, observations: spaces.Dict, *args: Any, **kwargs: Any) -> None:
        self._images = {
            key: part.shape or () for key, part in observations.items() if key != VECTOR
        }
        numbers = dict.fromkeys(self._images, spaces.Box(0, 2**31 - 1, (1,), np.int32))
        super().__init__(size, spaces.Dict({**observations, **numbers}), *args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self._stores = {key: FrameStore(shape) for key, shape in self._images.items()}

    def observe(self, step: int, observations: Arrays) -> dict[str, list[int]]:
        """With `fill`, this takes the place of `add`. Returns the numbers of the frames."""
        numbers = {
            key: [store.add(frame) for frame in observations[key]]
            for key, store in self._stores.items()
        }
        for key, batch in (observations | numbers).items():
            self.observations[key][step].flat = batch
        return numbers

    def fill(self, **columns: np.ndarray | torch.Tensor) -> None:
        """Set whole arrays of (step, environment, ...), by the parent's names for them."""
        for name, column in columns.items():
            array = getattr(self, name)
            values = column.cpu().numpy() if isinstance(column, torch.Tensor) else column
            array[:] = values.reshape(array.shape)
        self.pos, self.full = self.buffer_size, True

    def _get_samples(self, batch: np.ndarray, env_change: np.ndarray) -> Any:  # type: ignore[override]
        begins = np.logical_or(self.episode_starts[batch], env_change[batch]).ravel()
        begins[0] = True
        firsts = batch[begins]
        # An episode only ever starts at a sequence's first step, so clearing that state is enough.
        kept = 1 - self.episode_starts[firsts].reshape(1, -1, 1)

        def initial(states: np.ndarray) -> torch.Tensor:
            return self._tensor(states[firsts].swapaxes(0, 1) * kept)

        return Minibatch(
            observations={key: self._observations(key, batch) for key in self.observations},
            actions=self._tensor(self.actions[batch]),
            old_values=self._tensor(self.values[batch].ravel()),
            old_log_prob=self._tensor(self.log_probs[batch].ravel()),
            advantages=self._tensor(self.advantages[batch].ravel()),
            returns=self._tensor(self.returns[batch].ravel()),
            lstm_states=RNNStates(
                (initial(self.hidden_states_pi), initial(self.cell_states_pi)),
                (initial(self.hidden_states_vf), initial(self.cell_states_vf)),
            ),
            episode_starts=Sequences(*map(self._tensor, _lay_out(begins))),
            mask=torch.ones(len(batch), device=self.device),
        )

    def _observations(self, key: str, batch: np.ndarray) -> torch.Tensor | Frames:
        stored = self.observations[key][batch]
        if key not in self._stores:
            return self._tensor(stored)
        return Frames(*map(self._tensor, self._stores[key].take(stored.ravel())))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)


def _lay_out(begins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fields of `Sequences`, from whether each step begins a sequence."""
    steps = np.arange(len(begins))
    sequence = np.cumsum(begins) - 1
    time = steps - steps[begins][sequence]
    grid = np.zeros((_rounded_up(time.max() + 1), sequence[-1] + 1), np.int64)
    grid[time, sequence] = steps
    return grid, time * grid.shape[1] + sequence


def _rounded_up(size: int) -> int:
    return size + -size % _SIZE_STEP
