"""Between an environment's spaces and the one form that the networks know."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rltrials.api.checks.spaces import changed_by_cast, require_fixed_size
from rltrials.errors import UserError
from rltrials.integrations.ppo.layer_sizes import IMAGE, SMALLEST_SIDE, TILE_KINDS, TILES, VECTOR

Arrays = dict[str, np.ndarray]


class SpaceAdapter:
    """Networks see images as channels-first bytes, tile maps as they are, and the rest as a vector.

    They give an index from zero, a flat vector of such indices, or one of floats that may be out
    of bounds.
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
        require_fixed_size(observations)
        self.vector_size = sum(spaces.flatdim(part) for part in self._others.values())
        seen: dict[str, Space[Any]] = {}
        for index, (key, axes) in enumerate(self._images.items()):
            shape = np.take(np.array(parts[key].shape), axes).tolist()
            seen[f"{IMAGE}{index}"] = spaces.Box(0, 255, shape, np.uint8)
        for index, key in enumerate(self._tiles):
            seen[f"{TILES}{index}"] = spaces.Box(0, TILE_KINDS - 1, parts[key].shape, np.int16)
        if self.vector_size:
            seen[VECTOR] = spaces.Box(-np.inf, np.inf, (self.vector_size,), np.float32)
        self.observation_space = spaces.Dict(seen)
        self.is_vector = seen.keys() == {VECTOR}
        self._is_box = self.is_vector and isinstance(observations, spaces.Box)

    def observations(self, given: Sequence[Any]) -> Arrays:
        if self._is_box:
            return {VECTOR: np.array(given, np.float32).reshape(len(given), -1)}
        rows = given if self._is_dict else [{"": observation} for observation in given]
        batch = {
            f"{IMAGE}{index}": _as_bytes(np.array([row[key].transpose(axes) for row in rows]))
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

    def last_observation(self, given: Any) -> Arrays:
        return {key: batch[0] for key, batch in self.observations([given]).items()}

    def actions(self, chosen: np.ndarray) -> list[Any]:
        """A batch of the network's choices, in the types that the space's `sample` gives."""
        space: Any = self._actions
        if isinstance(space, spaces.Box):
            shaped = chosen.reshape(-1, *space.shape).astype(space.dtype)
            return list(np.minimum(np.maximum(shaped, space.low), space.high))
        shaped = chosen.reshape(-1, *space.shape) + getattr(space, "start", 0)
        return list(shaped.astype(space.dtype))

    def overlooked_pictures(self) -> Iterator[str]:
        """A warning for each part that looks like a picture, and is read as a vector."""
        for key, part in self._others.items():
            shape = part.shape if isinstance(part, spaces.Box) else ()
            if all(min(sides) < SMALLEST_SIDE for sides in pairwise(shape)):
                continue
            sides = [size for size in shape if size > 1]
            advice = "Wrap the environment so that it gives that."
            if not key and part.dtype == np.uint8 and len(sides) <= 3:
                advice = (
                    "Add to environment.wrappers: `{id: ReshapeObservation, options: "
                    f"{{shape: {[*sides, 1][:3]}}}}}`."
                )
            name = f"The observation {key!r}" if key else "The observation"
            yield (
                f"{name} looks like a picture, with the shape "
                f"{shape} and the type {part.dtype}, but it is read as a flat vector. The image "
                f"encoder needs uint8 with three axes: height, width and channels. {advice}"
            )


def _as_bytes(pictures: np.ndarray) -> np.ndarray:
    if pictures.dtype != np.uint8 and (change := changed_by_cast(pictures, np.uint8)):
        raise UserError(f"The environment gave a picture with the value {change}. Fix it there.")
    return pictures.astype(np.uint8, copy=False)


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
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.ravel())
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiDiscrete([2] * spaces.flatdim(space))
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, (spaces.flatdim(space),))
    raise UserError(
        "This learner needs Discrete, MultiDiscrete or MultiBinary actions, or a Box of floats, "
        f"and got {space}. Wrap the environment so that it takes one of these."
    )
