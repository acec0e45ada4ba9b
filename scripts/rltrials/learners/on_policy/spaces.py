"""Between an environment's spaces and the one form that the networks know."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rltrials.errors import UserError
from rltrials.learners.on_policy.layer_sizes import IMAGE, SMALLEST_SIDE, TILE_KINDS, TILES, VECTOR

Arrays = dict[str, np.ndarray]


class SpaceAdapter:
    """Networks see images as channels-first bytes, tile maps as they are, and the rest as a vector.

    They give an index from zero, or a flat vector of floats that may be out of bounds.
    """

    def __init__(self, observations: Space[Any], actions: Space[Any]) -> None:
        self._actions = actions
        self.action_space = _network_actions(actions)
        self._is_dict = isinstance(observations, spaces.Dict)
        parts = observations.spaces if isinstance(observations, spaces.Dict) else {"": observations}
        self._images = {key: axes for key, part in parts.items() if (axes := _image_axes(part))}
        self._tiles = [key for key, part in parts.items() if _is_tile_map(part)]
        apart = {*self._images, *self._tiles}
        self._others = {key: part for key, part in parts.items() if key not in apart}
        if not all(part.is_np_flattenable for part in self._others.values()):
            raise UserError(
                f"This learner needs observations of a fixed size, and got {observations}. "
                "Wrap the environment so that it gives arrays."
            )
        self.vector_size = sum(spaces.flatdim(part) for part in self._others.values())
        seen: dict[str, Space[Any]] = {}
        for index, (key, axes) in enumerate(self._images.items()):
            shape = np.take(np.array(parts[key].shape), axes).tolist()
            seen[f"{IMAGE}{index}"] = spaces.Box(0, 255, shape, np.uint8)
        for index, key in enumerate(self._tiles):
            # Stable-Baselines3 would take bytes for an image, and scale them.
            seen[f"{TILES}{index}"] = spaces.Box(0, TILE_KINDS - 1, parts[key].shape, np.int16)
        if self.vector_size:
            seen[VECTOR] = spaces.Box(-np.inf, np.inf, (self.vector_size,), np.float32)
        self.observation_space = spaces.Dict(seen)

    def observations(self, given: Sequence[Any]) -> Arrays:
        """A batch, in new memory: an environment may write its next observation over the last."""
        rows = given if self._is_dict else [{"": observation} for observation in given]
        batch = {
            f"{IMAGE}{index}": np.array([row[key].transpose(axes) for row in rows], np.uint8)
            for index, (key, axes) in enumerate(self._images.items())
        }
        for index, key in enumerate(self._tiles):
            batch[f"{TILES}{index}"] = np.array([row[key] for row in rows], np.int16)
        if self._others:
            columns = [
                _flatten(part, [row[key] for row in rows]) for key, part in self._others.items()
            ]
            batch[VECTOR] = np.concatenate(columns, axis=1)
        return batch

    def actions(self, chosen: np.ndarray) -> list[Any]:
        """A batch of the network's choices, as the environment takes them."""
        space = self._actions
        if isinstance(space, spaces.Box):
            shaped = chosen.reshape(-1, *space.shape).astype(space.dtype)
            return list(np.clip(shaped, space.low, space.high))
        assert isinstance(space, spaces.Discrete)
        return (chosen + space.start).tolist()


def _flatten(space: Space[Any], values: list[Any]) -> np.ndarray:
    if not isinstance(space, spaces.Box):
        values = [spaces.flatten(space, value) for value in values]
    return np.array(values, np.float32).reshape(len(values), -1)


def _image_axes(space: Space[Any]) -> tuple[int, int, int] | None:
    """The order of axes that puts an image's channels first, or None for anything else."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 3:
        return None
    axes = (0, 1, 2) if space.shape[0] == min(space.shape) else (2, 0, 1)
    return axes if min(space.shape[axis] for axis in axes[1:]) >= SMALLEST_SIDE else None


def _is_tile_map(space: Space[Any]) -> bool:
    """A grid of (layers, rows, columns) in which each cell is one of at most 256 kinds."""
    if not isinstance(space, spaces.MultiDiscrete) or len(space.shape) != 3:
        return False
    return not space.start.any() and bool(space.nvec.max() <= TILE_KINDS)


def _network_actions(space: Space[Any]) -> Space[Any]:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded():
        low, high = (bound.astype(np.float32).ravel() for bound in (space.low, space.high))
        return spaces.Box(low, high)
    raise UserError(
        f"This learner needs Discrete actions, or a Box of floats with finite bounds, and got "
        f"{space}. Wrap the environment so that it takes one of these."
    )
