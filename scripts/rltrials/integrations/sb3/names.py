"""The classes and functions that the settings name, as the Zoo or as a plan writes them."""

from collections.abc import Iterator
from typing import Any

from rltrials.api.user_code import load
from rltrials.errors import UserError, suggest
from rltrials.integrations.sb3.settings import is_name

_SHORT_MODULES = {"nn": "torch.nn", "th": "torch"}
_BARE = {
    "HerReplayBuffer": "stable_baselines3",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like",
}
# Their sources are not hashed, just as they are not for an algorithm that is given by name.
_LIBRARIES = {"stable_baselines3", "sb3_contrib", "torch", "numpy", "jax", "flax", "optax"}


def import_path(name: str) -> str:
    """`torch.nn:ReLU`, for that or for `nn.ReLU`."""
    if ":" in name:
        return name
    if name in _BARE:
        return f"{_BARE[name]}:{name}"
    first, *others = name.split(".")
    if not others:
        raise UserError(
            f"unknown class {name!r}. {suggest(name, _BARE)} Name any other with its module, as "
            "`nn.ReLU` or `module:Class`."
        )
    return f"{'.'.join([_SHORT_MODULES.get(first, first), *others[:-1]])}:{others[-1]}"


def is_path(name: str | None) -> bool:
    return name is not None and (":" in name or "." in name)


def names_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from names_in(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item, key)
    elif is_name(key, value):
        yield value


def own_modules(names: list[str]) -> list[str]:
    """The modules of those that are no part of a library."""
    modules = (import_path(name).partition(":")[0] for name in names)
    return [module for module in modules if module.partition(".")[0] not in _LIBRARIES]


def imported(value: Any, key: str = "") -> Any:
    """A copy of the options, with what each name stands for in its place."""
    if isinstance(value, dict):
        return {inner: imported(item, inner) for inner, item in value.items()}
    if isinstance(value, list):
        return [imported(item, key) for item in value]
    return load(import_path(value)) if is_name(key, value) else value
