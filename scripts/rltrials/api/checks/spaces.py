"""Whether an observation, or its space, is one that a learner can read."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rltrials.errors import UserError


def fits(space: Space[Any], value: Any) -> bool:
    """Looser than `contains`: a Box's bounds and the width of its floats harm no learner."""
    if isinstance(space, spaces.Box):
        return np.shape(value) == space.shape and bool(np.isfinite(value).all())
    if isinstance(space, spaces.Dict):
        return isinstance(value, Mapping) and all(
            key in value and fits(part, value[key]) for key, part in space.items()
        )
    if isinstance(space, spaces.Tuple):
        sized = isinstance(value, tuple | list | np.ndarray) and len(value) == len(space)
        return sized and all(map(fits, space, value))
    return space.contains(value)


def boxes(space: Space[Any], value: Any) -> Iterator[tuple[spaces.Box, Any]]:
    """Each Box in a space, with its part of a value that fits."""
    if isinstance(space, spaces.Box):
        yield space, value
    elif isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from boxes(part, value[key])
    elif isinstance(space, spaces.Tuple):
        for part, item in zip(space, value, strict=True):
            yield from boxes(part, item)


def changed_by_cast(value: Any, dtype: Any) -> str | None:
    """What a cast would do to the first number that it changes. Rounding a float is no change."""
    given = np.asarray(value)
    with np.errstate(all="ignore"):
        cast = given.astype(dtype)
    changed = ~np.isfinite(cast) if cast.dtype.kind == "f" else cast != given
    if not changed.any():
        return None
    return f"{given[changed][0]}, which a cast to {cast.dtype} turns into {cast[changed][0]}"


def require_fixed_size(space: Space[Any]) -> None:
    """Refuse observations that cannot be flattened, and name the parts to filter out."""
    if _has_fixed_size(space):
        return
    fault = f"This learner needs observations of a fixed size, and got {space}."
    advice = "Wrap the environment so that it gives arrays."
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    if kept := [key for key, part in parts.items() if _has_fixed_size(part)]:
        others = ", ".join(repr(key) for key in parts if key not in kept)
        fault = (
            f"This learner reads only arrays of a fixed size, and not the observation's {others}."
        )
        advice = (
            "To train without that, add to environment.wrappers: "
            f"`{{id: FilterObservation, options: {{filter_keys: [{', '.join(kept)}]}}}}`."
        )
    raise UserError(f"{fault} {advice}")


def _has_fixed_size(space: Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # A package's own kind of space, such as MiniGrid's missions.
        return False
