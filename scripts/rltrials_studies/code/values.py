"""Plain values: None, bool, int, float, str, and lists, tuples, sets and dicts of them."""

import math
from typing import Any

CONTAINERS = {"list": list, "tuple": tuple, "set": set, "dict": dict}
TOLERANCE = 1e-9


def decode(encoded: Any) -> Any:
    """The value that the sandbox encoded. Raises ValueError or TypeError on anything else."""
    match encoded:
        case None | bool() | int() | float() | str():
            return encoded
        case [str(kind), *items] if kind in CONTAINERS:
            return CONTAINERS[kind](map(decode, items))
    raise ValueError("not an encoded value")


def same(found: Any, expected: Any) -> bool:
    """Equal, with the same type at every depth: 1, 1.0 and True all differ."""
    if type(found) is not type(expected):
        return False
    if isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    if isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(same, found, expected))
    if isinstance(expected, set):
        return same(sorted(found, key=repr), sorted(expected, key=repr))
    if isinstance(expected, dict):
        return (
            found.keys() == expected.keys()
            and same(set(found), set(expected))
            and all(same(found[key], value) for key, value in expected.items())
        )
    return bool(found == expected)


def literal(value: Any) -> str:
    """Python text for a value, the same in every process. Raises ValueError if there is none."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, set):
        return "{" + ", ".join(sorted(map(literal, value))) + "}" if value else "set()"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, int | str | None) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    raise ValueError(f"{value!r} is not a plain, finite value")
