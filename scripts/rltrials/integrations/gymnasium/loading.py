"""From a plan's block to an environment, or to a message that says what is wrong with it."""

import difflib
import importlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rltrials.api.checks.environment import ONE_AGENT
from rltrials.api.checks.random_play import Env, layers
from rltrials.api.user_code import defined_at, load, load_module, user_code_errors
from rltrials.errors import UserError, require_extra, suggest
from rltrials.integrations.gymnasium import atari, mujoco_envs, wrappers
from rltrials.integrations.gymnasium.settings import GymnasiumSettings, is_import_path
from rltrials.integrations.reported_metrics import measured

# A learner's own normalisation is saved with the policy. These would start afresh in evaluation.
_FORGETFUL = {
    "NormalizeObservation": "normalize_observations",
    "NormalizeReward": "normalize_rewards",
}


def evaluated(settings: GymnasiumSettings, name: str, rendering: bool = False) -> Env:
    """One task, as evaluation plays it."""
    task, id = settings.variant(name), settings.id_of(name)
    options = deepcopy(settings.options | task.options)  # A constructor may alter them.
    step_cap = task.max_episode_steps or settings.max_episode_steps
    make = _make_rendering if rendering else _make
    if settings.preset:
        env = atari.preprocess(make(id, _atari_options(id, options), None), step_cap)
    else:
        env = make(id, options, step_cap)
    rules = {
        key: rule
        for key, metric in measured(settings.reported).items()
        if (rule := metric.per_episode) and rule != "last"
    }
    for wrapper in settings.wrappers:
        env = wrappers.StepValues(env, list(rules)) if rules else env
        env = _wrap(env, wrapper.id, deepcopy(wrapper.options), "wrappers")
    return wrappers.PerEpisode(env, rules) if rules else env


def for_training(settings: GymnasiumSettings, env: Env) -> Env:
    env = wrappers.Tally(env, list(measured(settings.reported)))
    if settings.preset:
        env = atari.SignOfReward(atari.EpisodicLife(env))
    for wrapper in settings.training_wrappers:
        env = _wrap(env, wrapper.id, deepcopy(wrapper.options), "training_wrappers")
    return env


def _make(id: str, options: Mapping[str, Any], step_cap: int | None) -> Env:
    if is_import_path(id):
        env = _call(load(id), id, "options", options)
        env = gymnasium.wrappers.TimeLimit(env, step_cap) if step_cap else env
    else:
        env = _make_registered(id, options, step_cap)
        env = atari.ActionLog(env) if atari.is_game(_find(id)) else env
    mujoco_envs.pickle_whole(env)
    if not any(map(_limits_steps, layers(env))):
        env.close()
        raise UserError(
            f"{id} has no step limit, so an episode might never end. "
            "Set environment.max_episode_steps."
        )
    return env


def _make_rendering(id: str, options: Mapping[str, Any], step_cap: int | None) -> Env:
    """One whose `render` gives pictures."""
    factory = load(id) if is_import_path(id) else _find(id).entry_point
    factory = load_env_creator(factory) if isinstance(factory, str) else factory
    parameters = inspect.signature(factory).parameters.values()  # type: ignore[arg-type]
    takes_mode = any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)
    env = _make(id, {**options, "render_mode": "rgb_array"} if takes_mode else options, step_cap)
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        env.close()
        raise UserError(f'{id} draws no pictures: its `render_modes` do not list "rgb_array".')
    if env.render_mode != "rgb_array":
        env.unwrapped.render_mode = "rgb_array"
    if "render_mode" not in options:  # Otherwise the agent may see the pictures too.
        mujoco_envs.prepare_rendering(env)
    return env


def _atari_options(id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a game under the preset, which skips frames itself and reads the screen itself."""
    require_extra("atari", "`preset: atari`")
    if is_import_path(id) or not atari.is_game(_find(id)):
        raise UserError(
            f"environment.preset: atari is for ids such as ALE/Pong-v5 and PongNoFrameskip-v4, "
            f"and {id} is none of them. Remove the preset."
        )
    fixed = {"frameskip": 1, "obs_type": "grayscale", "continuous": False, "sound_obs": False}
    if keys := [key for key in fixed if options.get(key, fixed[key]) != fixed[key]]:
        raise UserError(
            f"environment.options: `preset: atari` sets {' and '.join(keys)} itself. Remove one "
            "or the other. Without the preset, AtariPreprocessing can be one of the `wrappers`."
        )
    return {**options, **fixed}


def _wrap(env: Env, id: str, options: Mapping[str, Any], key: str) -> Env:
    """`key` is the list of the plan that names the wrapper."""
    wrapper = wrapper_named(id, key)
    if id in _FORGETFUL and (id, key) != ("NormalizeReward", "training_wrappers"):
        raise UserError(
            f"environment.{key}: {id} would lose what it has learnt before evaluation. "
            f"Set `{_FORGETFUL[id]}: true` in the learner instead."
        )
    if ":" not in id and isinstance(options.get("shape"), list):  # A plan has no tuples.
        options = {**options, "shape": tuple(options["shape"])}
    return _call(wrapper, id, f"{key}' options", options, env)


def wrapper_named(id: str, key: str = "wrappers") -> Any:
    if ":" not in id and id not in gymnasium.wrappers.__all__:
        raise UserError(
            f"environment.{key}: Gymnasium has no wrapper {id!r}. "
            f"{suggest(id, gymnasium.wrappers.__all__)} Name one of your own as `module:Class`."
        )
    return load(id if ":" in id else f"gymnasium.wrappers:{id}")


def modules(id: str) -> list[str]:
    """Those that hold the code of `module:Name-v0`: its entry point may lie in another."""
    spec = _find(id)
    points = [spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)]
    return [p.partition(":")[0] if isinstance(p, str) else str(p.__module__) for p in points if p]


def _limits_steps(layer: Any) -> bool:
    """ALE and MiniGrid count for themselves."""
    modules = {base.__module__ for base in type(layer).__mro__}
    if "ale_py.env" in modules:
        return bool(layer.ale.getInt("max_num_frames_per_episode") > 0)
    return "minigrid.minigrid_env" in modules or isinstance(layer, gymnasium.wrappers.TimeLimit)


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
        raise UserError(
            f"{defined_at(factory)} must give a gymnasium.Env, not {env!r:.80}. {ONE_AGENT}"
        )
    if getattr(env.unwrapped, "is_vector_env", False):
        raise UserError(f"{id} steps many environments at once. {ONE_AGENT}")
    return env


def _make_registered(id: str, options: Mapping[str, Any], step_cap: int | None) -> Env:
    spec = _find(id)
    if ":" in id and isinstance(spec.entry_point, str):
        load(spec.entry_point)  # A fault there is told with its line.
    try:
        maker = load_env_creator(it) if isinstance(it := spec.entry_point, str) else it
        is_other = isinstance(maker, type) and not issubclass(maker, gymnasium.Env)
        if maker is None or is_other or getattr(maker, "is_vector_env", False):
            raise UserError(f"{id} is not registered as a single gymnasium.Env. {ONE_AGENT}")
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
    _register(id)
    imported = load_module(module) if module else None
    # Only a whole id will do: `CartPole` would mean another task once a new version came out.
    if name not in gymnasium.registry:
        raise UserError(f"environment.id: Gymnasium has no {name!r}. {_advice(name)}")
    spec = _as_registered_by(imported, name) if imported else gymnasium.registry[name]
    # Gymnasium registers these whether or not their simulators are installed.
    if found := re.match(r"gymnasium\.envs\.(mujoco|box2d)\b", str(spec.entry_point)):
        require_extra(found[1], id)
    return spec


@cache
def _as_registered_by(module: ModuleType, name: str) -> EnvSpec:
    """A module beside another plan may register the same name later."""
    return gymnasium.registry[name]


def _advice(name: str) -> str:
    known = {id.lower(): id for id in gymnasium.registry}
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    return (
        "If another package registers it, write the id as `package:Name-v0`. "
        "Name a class of your own as `module:Class`."
    )


def _register(id: str) -> None:
    """Import the package that registers an id, so that a plan need not name it."""
    if id in gymnasium.registry:
        return
    if re.match(r"minigrid[.:]|MiniGrid-|BabyAI-", id):
        require_extra("minigrid", id)
        importlib.import_module("minigrid")
    elif re.match(r"ale_py[.:]|ALE/|\w+NoFrameskip-v\d$", id):
        require_extra("atari", id, spared=["cv2"])
        _import_ale()
    elif ":" not in id and importlib.util.find_spec("ale_py"):  # Such as Pong-v4.
        _import_ale()


def _import_ale() -> None:
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # Or each process prints a banner.
