"""From an id to an environment, or to a message that says what is wrong with it."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rltrials.environments.gymnasium.settings import is_import_path
from rltrials.environments.gymnasium.wrappers import layers
from rltrials.errors import UserError, suggest
from rltrials.plugins.imports import defined_at, load, load_module, user_code_errors

Env = gymnasium.Env[Any, Any]

# A learner's own normalisation is saved with the policy. These would start afresh in evaluation.
_FORGETFUL = {
    "NormalizeObservation": "normalize_observations",
    "NormalizeReward": "normalize_rewards",
}


def make(id: str, options: Mapping[str, Any], step_cap: int | None) -> Env:
    if is_import_path(id):
        env = _call(load(id), id, "options", options)
        env = gymnasium.wrappers.TimeLimit(env, step_cap) if step_cap else env
    else:
        env = _make_registered(id, options, step_cap)
    if not any(isinstance(layer, gymnasium.wrappers.TimeLimit) for layer in layers(env)):
        env.close()
        raise UserError(
            f"{id} has no step limit, so an episode might never end. "
            "Set environment.max_episode_steps."
        )
    return env


def wrap(env: Env, id: str, options: Mapping[str, Any]) -> Env:
    if ":" not in id and id not in gymnasium.wrappers.__all__:
        raise UserError(
            f"environment.wrappers: Gymnasium has no wrapper {id!r}. "
            f"{suggest(id, gymnasium.wrappers.__all__)} Name one of your own as `module:Class`."
        )
    if id in _FORGETFUL:
        raise UserError(
            f"environment.wrappers: {id} would lose what it has learnt before evaluation. "
            f"Set `{_FORGETFUL[id]}: true` in the learner instead."
        )
    wrapper = load(id if ":" in id else f"gymnasium.wrappers:{id}")
    return _call(wrapper, id, "wrappers' options", options, env)


def modules(id: str) -> list[str]:
    """Those that hold the code of `module:Name-v0`: its entry point may lie in another."""
    spec = _find(id)
    points = [spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)]
    return [p.partition(":")[0] if isinstance(p, str) else str(p.__module__) for p in points if p]


def _call(factory: Callable[..., Any], id: str, key: str, options: Any, *inner: Env) -> Env:
    if not callable(factory):
        raise UserError(f"{id} is neither a class nor a function.")
    try:
        inspect.signature(factory).bind(*inner, **options)
    except TypeError as error:
        raise UserError(
            f"{defined_at(factory)} refuses environment.{key} {options}: {error}."
        ) from None
    with user_code_errors(f"Making {id}"):
        env = factory(*inner, **options)
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"{defined_at(factory)} must give a gymnasium.Env, not {env!r:.80}.")
    return env


def _make_registered(id: str, options: Mapping[str, Any], step_cap: int | None) -> Env:
    spec = _find(id)
    if ":" in id and isinstance(spec.entry_point, str):
        load(spec.entry_point)  # A fault there is told with its line.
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
        load_module(module)
    # Only a whole id will do: `CartPole` would mean another task once a new version came out.
    if name not in gymnasium.registry:
        raise UserError(f"environment.id: Gymnasium has no {name!r}. {_advice(name)}")
    return gymnasium.registry[name]


def _advice(name: str) -> str:
    known = {id.lower(): id for id in gymnasium.registry}
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    return (
        "If another package registers it, write the id as `package:Name-v0`. "
        "Name a class of your own as `module:Class`."
    )
