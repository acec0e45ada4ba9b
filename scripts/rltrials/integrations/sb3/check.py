"""What can be refused before any job: options, and spaces that the algorithm cannot take."""

import inspect
from collections.abc import Callable
from contextlib import closing
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import numpy as np
from gymnasium import Space, spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rltrials.api.checks.environment import miscast
from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.api.settings.base import digest
from rltrials.api.user_code import defined_at, user_code_errors
from rltrials.errors import UserError, suggest
from rltrials.integrations.sb3.model import arguments, build, build_small, spaces_only, wrap
from rltrials.integrations.sb3.names import algorithm_class, parameters
from rltrials.integrations.sb3.settings import SB3Settings

_PLAIN_TYPES: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    NoneType: "null",
    tuple: "a list",
    dict: "a mapping",
    Callable: "a schedule such as lin_0.001",
}
_NOT_OPTIONS = {"policy", "env", "seed", "device", "tensorboard_log", "action_noise"}
_GOAL_KEYS = {"achieved_goal", "desired_goal"}


class _Task(NamedTuple):
    observations: Space[Any]
    actions: Space[Any]
    has_masks: bool
    has_goal_rewards: bool
    miscast: str | None
    """How the library's buffers, which cast to the declared type, would change an observation."""


# The arms of a study share their environments, and its tasks often share their settings.
_tasks: dict[str, _Task] = {}
_built: set[tuple[type, str]] = set()


def check_options(settings: SB3Settings) -> None:
    algorithm, name = algorithm_class(settings.algorithm), settings.algorithm
    try:
        inspect.signature(algorithm).bind(policy=None, env=None, device="", _init_setup_model=False)
    except TypeError as error:
        raise UserError(
            f"The library's `load` could not make {defined_at(algorithm)}: {error}. Give each "
            "argument of your own a default, and pass `**kwargs` on to the base class."
        ) from None
    taken = parameters(algorithm)
    known = [key for key in taken if key not in _NOT_OPTIONS and key[0] != "_"]
    for key, value in arguments(settings).items():
        if key not in known:
            raise UserError(f"learner.options: {name} has no option {key!r}. {suggest(key, known)}")
        if wanted := _wanted_instead(value, taken[key].annotation):
            raise UserError(
                f"learner.options.{key}: {name} takes {wanted}, got {settings.options[key]!r:.80}."
            )
    if settings.noise_type and "action_noise" not in taken:
        raise UserError(f"learner.noise_type: {name} takes no noise on its actions. Remove it.")
    frequency = settings.options.get("train_freq")
    if settings.n_envs > 1 and isinstance(frequency, list) and frequency[1] == "episode":
        raise UserError("A train_freq in episodes needs n_envs: 1. Change one of them.")


def _wanted_instead(value: Any, annotation: Any) -> str | None:
    """The libraries check few types, and would meet a wrong one only in training."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = [get_origin(one) or one for one in (get_args(annotation) if is_union else [annotation])]
    if not all(kind in _PLAIN_TYPES for kind in kinds) or isinstance(value, tuple(kinds)):
        return None
    if (type(value) is int and float in kinds) or (isinstance(value, list) and tuple in kinds):
        return None
    return " or ".join(_PLAIN_TYPES[kind] for kind in kinds)


def check_spaces(settings: SB3Settings, environment: Environment, site: Site) -> None:
    """The library is the judge: it is asked to build the model."""
    task, algorithm = _task(environment, site), algorithm_class(settings.algorithm)
    # Networks are built once for all tasks that differ only in their sizes.
    kinds = [_kind(task.observations), type(task.actions).__name__]
    key = (
        algorithm,
        digest([settings.model_dump(mode="json", exclude={"zoo", "zoo_entry"}), kinds]),
    )
    try:
        _check_needs(settings, algorithm, task)
        with user_code_errors("Building it"):
            envs = wrap(spaces_only(task.observations, task.actions, settings.n_envs), settings)
            _check_normalization(build(settings, envs, "cpu", _init_setup_model=False))
            if key not in _built:
                build_small(settings, envs)
    except UserError as error:
        raise UserError(
            f"{settings.algorithm} cannot train with these settings on the observations "
            f"{task.observations!s:.200} and the actions {task.actions!s:.200}. {error}"
        ) from None
    _built.add(key)


def _check_needs(settings: SB3Settings, algorithm: type, task: _Task) -> None:
    """Those that the library would miss, or find only in training."""
    parts = task.observations.spaces if isinstance(task.observations, spaces.Dict) else {}
    for space in (task.observations, task.actions, *parts.values()):
        if np.any(getattr(space, "start", 0)):
            raise UserError(
                "It counts discrete values from 0. Wrap the environment so that it does."
            )
    if isinstance(task.actions, spaces.Box) and task.actions.dtype.kind != "f":
        raise UserError(
            "It would send fractions to a Box of whole numbers. Declare the actions as Discrete, "
            "MultiDiscrete or MultiBinary, or as a Box of floats."
        )
    if task.miscast:
        raise UserError(task.miscast)
    if issubclass(algorithm, MaskablePPO) and not task.has_masks:
        raise UserError("It needs the method `action_masks()`. Add that, or use ppo.")
    buffer = arguments(settings).get("replay_buffer_class")
    is_her = isinstance(buffer, type) and issubclass(buffer, HerReplayBuffer)
    if is_her and not (task.has_goal_rewards and parts.keys() >= _GOAL_KEYS):
        raise UserError(
            "HER needs an environment with `compute_reward()`, whose observations have an "
            "`achieved_goal` and a `desired_goal`."
        )


def _check_normalization(model: Any) -> None:
    """A replay buffer is given what VecNormalize was, whatever lies between the two."""
    inner = isinstance(model, OffPolicyAlgorithm) and model.get_vec_normalize_env()
    if inner and inner.observation_space != model.observation_space:
        raise UserError(
            "With `normalize`, its replay buffer can take neither a `frame_stack` nor images with "
            "their channels last. Stack or reshape them in `environment.wrappers` instead."
        )


def _task(environment: Environment, site: Site) -> _Task:
    key = digest([environment.kind, environment.identity()])
    if key not in _tasks:
        with closing(environment.make(site)) as env:
            masks, goals = map(env.has_wrapper_attr, ("action_masks", "compute_reward"))
            with user_code_errors(f"Playing {environment.kind}"):
                found = miscast(env)
            _tasks[key] = _Task(
                env.observation_space, env.action_space, masks, goals, found and found[0]
            )
    return _tasks[key]


def _kind(space: Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _kind(part) for key, part in space.items()}
    is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
    return "vector" if is_vector else str(space)
