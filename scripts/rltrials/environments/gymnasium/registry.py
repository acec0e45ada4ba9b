"""From an id to an environment, or to a message that says what is wrong with it."""

import difflib
import importlib
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rltrials.errors import UserError


def make(id: str, options: Mapping[str, Any], step_cap: int | None) -> gymnasium.Env[Any, Any]:
    spec = _find(id)
    if step_cap is None and spec.max_episode_steps is None:
        raise UserError(
            f"{id} has no step limit, so an episode might never end. "
            "Set environment.max_episode_steps."
        )
    try:
        return gymnasium.make(spec, max_episode_steps=step_cap, disable_env_checker=True, **options)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UserError(f"{id} needs a package that is not installed: {error}") from None
    except (TypeError, ValueError, KeyError) as error:
        if not options:
            raise
        raise UserError(
            f"{id} refuses environment.options {dict(options)}: {error}. Correct or remove them."
        ) from None


def _find(id: str) -> EnvSpec:
    module, _, name = id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(
                f"environment.id: cannot import {module!r} ({error}). "
                "Install it, or put its folder on PYTHONPATH."
            ) from None
    # Only a whole id will do: `CartPole` would mean another task once a new version came out.
    if name not in gymnasium.registry:
        raise UserError(f"environment.id: Gymnasium has no {name!r}. {_advice(name)}")
    return gymnasium.registry[name]


def _advice(name: str) -> str:
    known = {id.lower(): id for id in gymnasium.registry}
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    return "If another package registers it, write the id as `package:Name-v0`."
