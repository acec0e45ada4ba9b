"""Finds an environment that keeps state in a class or a module, which all of a process share."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from rltrials.api.checks.random_play import FEW_STEPS, Env, layers, play
from rltrials.api.environment import Environment
from rltrials.api.user_code import is_installed
from rltrials.integrations.control.generators import may_draw_globally


def shares_state(environment: Environment, env: Env) -> bool:
    """Such as a count of all steps, by which a wrapper anneals a reward."""
    if not may_draw_globally(environment, env):
        return False
    play(env, FEW_STEPS)  # To fill any caches.
    modules = _modules(environment, env)
    before = _state(modules)
    play(env, FEW_STEPS)
    return _state(modules) != before


def _modules(environment: Environment, env: Env) -> set[ModuleType]:
    """Those of its classes, and those beside the plan."""
    named = {cls.__module__ for layer in layers(env) for cls in type(layer).__mro__}
    return {
        module
        for name, module in list(sys.modules.items())
        if (file := getattr(module, "__dict__", {}).get("__file__"))
        and not name.startswith(("rltrials", "gymnasium", "__main__"))
        and (name in named or _is_beside(Path(file), environment.plan_folder))
    }


def _is_beside(file: Path, folder: Path) -> bool:
    return file.is_relative_to(folder) and not is_installed(file)


def _state(modules: set[ModuleType]) -> dict[tuple[int, str], bytes]:
    state = {}
    for owner in (it for module in modules for it in _owners(module)):
        for name, value in list(vars(owner).items()):
            if not name.startswith("__"):
                with suppress(Exception):  # A lock, a file or a module holds no such state.
                    state[id(owner), name] = pickle.dumps(value)
    return state


def _owners(module: ModuleType) -> Iterator[Any]:
    yield module
    for value in list(vars(module).values()):
        if isinstance(value, type) and value.__module__ == module.__name__:
            yield value
