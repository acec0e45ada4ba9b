"""Gymnasium spaces as JSON, so that a policy loads without its environment."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rltrials.errors import UserError


def to_json(space: Space[Any]) -> dict[str, Any]:
    match space:
        case spaces.Box():
            bounds = {"low": _compact(space.low), "high": _compact(space.high)}
            return {"type": "Box", "shape": space.shape, "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": list(map(to_json, space.spaces))}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[k, to_json(v)] for k, v in space.spaces.items()]}
    raise UserError(
        f"A policy for the space {space} cannot be exported. Wrap the environment so that it uses "
        "Box, Discrete, MultiDiscrete and MultiBinary, or a Tuple or Dict of them."
    )


def from_json(stored: dict[str, Any]) -> Space[Any]:
    match stored["type"]:
        case "Box":
            shape, dtype = tuple(stored["shape"]), stored["dtype"]
            low, high = (np.resize(np.array(stored[end], dtype), shape) for end in ("low", "high"))
            return spaces.Box(low, high, shape, dtype)
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(**{key: it for key, it in stored.items() if key != "type"})
        case "MultiBinary":
            return spaces.MultiBinary(stored["n"])
        case "Tuple":
            return spaces.Tuple(map(from_json, stored["parts"]))
        case "Dict":
            return spaces.Dict([(key, from_json(part)) for key, part in stored["parts"]])
    raise UserError(f"This rltrials knows no space {stored['type']!r}. Upgrade rltrials.")


def _compact(bounds: np.ndarray) -> list[Any]:
    """One value where all are the same. JSON has no infinity, but NumPy reads "inf"."""
    values = bounds.ravel().tolist()
    values = values[:1] if len(set(values)) == 1 else values
    return [value if math.isfinite(value) else str(value) for value in values]
