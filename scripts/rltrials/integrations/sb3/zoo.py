"""An entry in a hyperparameter file of RL Baselines3 Zoo, and what it does to an environment."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from rltrials.api.environment import Environment
from rltrials.api.settings.base import validate
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.api.user_code import required_file
from rltrials.errors import UserError, suggest
from rltrials.integrations.sb3.names import import_path
from rltrials.integrations.sb3.settings import SB3Settings, read_mapping

# The plan decides these, or they change only what the Zoo logs.
_IGNORED = ("seed", "device", "verbose", "tensorboard_log", "monitor_kwargs")
_UNSUPPORTED = {
    "callback": "Move its work into a subclass of the algorithm",
    "vec_env_wrapper": "Use `env_wrapper`, `frame_stack` or `normalize`",
}
_ATARI_ID = re.compile(r"^ale_py:|\bALE/|(NoFrameskip|Deterministic)-v\d+$")
_PRESET_FRAMES = 4


@dataclass(frozen=True)
class Entry:
    name: str
    settings: dict[str, Any]
    """As a plan's `sb3` block would hold them."""
    n_timesteps: int | None
    env_kwargs: dict[str, Any]
    ignored: list[str]


def has_atari_preset(environment: Environment) -> bool:
    return getattr(environment, "preset", None) == "atari"


def read_entry(zoo: str, name: str | None, environment: Environment, plan_folder: Path) -> Entry:
    """The entry of this name, or else the one that the Zoo would use for the environment."""
    entries = _read(zoo, plan_folder)
    wanted = [name] if name else _candidates(environment)
    found = next((key for key in wanted if key in entries), None)
    if found is None:
        raise UserError(
            f"{zoo} has no entry {wanted[0]!r}. {suggest(wanted[0], map(str, entries))} Name the "
            "entry to use as `zoo_entry`."
        )
    where = f"{zoo}: {found}"
    if not isinstance(entries[found], dict):
        raise UserError(f"{where}: expected lines of the form `key: value` below it.")
    given = dict(entries[found])
    for key in _UNSUPPORTED.keys() & given.keys():
        raise UserError(f"{where}: rltrials does not run a `{key}`. {_UNSUPPORTED[key]}.")
    steps = given.pop("n_timesteps", None)
    if not isinstance(steps, int | float | None):
        raise UserError(f"{where}: n_timesteps must be a number, got {steps!r:.80}.")
    env_kwargs = _env_kwargs(given.pop("env_kwargs", None) or {}, where)
    options = {key: value for key, value in given.items() if key not in _IGNORED}
    settings = validate(SB3Settings, {"options": options}, where)
    return Entry(
        found,
        settings.model_dump(mode="json", by_alias=True, exclude_unset=True),
        None if steps is None else int(steps),
        env_kwargs,
        [key for key in _IGNORED if key in given],
    )


def _candidates(environment: Environment) -> list[str]:
    id = getattr(environment, "id", environment.kind)
    is_atari = has_atari_preset(environment) or _ATARI_ID.search(id)
    return [id.rpartition(":")[2], *(["atari"] if is_atari else []), "default"]


def _env_kwargs(given: Any, where: str) -> dict[str, Any]:
    try:
        mapping = read_mapping(given)
    except ValueError as error:
        raise UserError(f"{where}: env_kwargs: {error}.") from None
    if not isinstance(mapping, dict):
        raise UserError(f"{where}: env_kwargs must be a mapping, got {given!r:.80}.")
    return mapping


def _read(zoo: str, plan_folder: Path) -> dict[str, Any]:
    if zoo.endswith(".py"):
        raise UserError(f"{zoo} is Python, which would have to be run. Name a YAML file.")
    path = required_file(zoo, plan_folder, "zoo")
    return _parsed(path, path.read_bytes())


@lru_cache(maxsize=64)
def _parsed(path: Path, content: bytes) -> dict[str, Any]:
    """Once for all arms and tasks, and again if the `content` changes."""
    return read_yaml(path, unique_keys=False)  # Some of the Zoo's own files repeat a key.


def with_wrappers(
    environment: Environment, settings: SB3Settings, env_kwargs: dict[str, Any], by_plan: bool
) -> Environment:
    """Hand it `env_wrapper` and `env_kwargs`, so that evaluation has them too.

    A wrapper of the environment's own takes the place of the Zoo's, but not of the plan's.
    """
    preset = has_atari_preset(environment)
    if preset and settings.frame_stack not in (None, _PRESET_FRAMES):
        raise UserError(
            f"frame_stack is {settings.frame_stack}, but `preset: atari` stacks {_PRESET_FRAMES} "
            "frames itself. Set `frame_stack: null`."
        )
    added: list[dict[str, Any]] = []
    for name, options in (pair for wrapper in settings.env_wrapper for pair in wrapper.items()):
        if not name.endswith((".AtariWrapper", ":AtariWrapper")):
            added.append({"id": _wrapper_id(name), "options": options})
        elif not preset:
            raise UserError(
                "AtariWrapper would clip rewards and end episodes early in evaluation too. Set "
                "`preset: atari` in the environment, which takes its place."
            )
        elif options:
            raise UserError(
                f"`preset: atari` takes the place of AtariWrapper, so its {options} would have "
                "no effect. Set `env_wrapper: []` in the learner to do without them."
            )
    if not (added or env_kwargs):
        return environment
    if environment.kind != "gymnasium":
        raise UserError(
            f"env_wrapper and env_kwargs need an environment of the kind gymnasium, and this is "
            f"{environment.kind}. Remove them."
        )
    block = environment.changed()
    own = block.get("wrappers", [])
    for new, old in product(added if by_plan else (), own):
        if new["id"] == old["id"] and new["options"] != old.get("options", {}):
            raise UserError(
                f"env_wrapper and environment.wrappers both name {new['id']}, with different "
                "options. Name it in only one of them."
            )
    block["wrappers"] = own + [new for new in added if all(new["id"] != w["id"] for w in own)]
    block["options"] = env_kwargs | block.get("options", {})
    return validate(type(environment), block, "environment")


def _wrapper_id(name: str) -> str:
    """Gymnasium's own go by their names alone, as their modules move between its versions."""
    if name.startswith("gymnasium.wrappers.") or name.isidentifier():
        return name.rpartition(".")[2].rpartition(":")[2]
    return import_path(name)
