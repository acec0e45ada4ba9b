"""Play a user's environment a little, so that a fault shows before any job."""

import copy
import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from rltrials.api.baselines import guess
from rltrials.api.component import Component
from rltrials.api.seeds import BOUNDARY
from rltrials.api.text import Prompt, TextEnv
from rltrials.errors import UserError
from rltrials.plugins.imports import defined_at, user_code_errors
from rltrials.settings.base import normalize_key

Env = gymnasium.Env[Any, Any]
Step = tuple[Any, float, bool, dict[str, Any]]
"""An observation, a reward, whether the episode is over, and the info."""

# This runs whenever the DAG is built, so it is short.
REPEATED_STEPS = 50
MOST_STEPS = 1000
# As large as evaluation's.
SEED = BOUNDARY + 1


def check_env(environment: Component, make: Callable[[], Env], metrics: Iterable[str]) -> None:
    """Try one of the environments that `environment` makes: for training, or for a task."""
    with user_code_errors(f"Playing {environment.kind}"):
        env = make()
        wanted = TextEnv if environment.interface == "text" else gymnasium.Env
        if not isinstance(env, wanted):
            _refuse(environment, "make", f"must return a {wanted.__name__}, not {env!r:.80}.")
        with closing(env):
            check_layers(env)
            check_repeats(env)
            _check_ending(env, metrics)
            if isinstance(env, TextEnv):
                _check_copies(env, make)


def read_metrics(
    keys: Iterable[str], given: Mapping[str, Any], what: str
) -> dict[str, float | None]:
    """The metrics' values in `given`, which `what` names in a message."""
    values = {}
    for key in keys:
        if key not in given:
            raise UserError(
                f"{what} has no {key!r}, which is one of the environment's `metrics`. "
                f"It has: {', '.join(map(str, given)) or 'nothing'}. "
                "Report each metric however an episode ends, with None for no value."
            )
        try:
            values[normalize_key(key)] = None if given[key] is None else float(given[key])
        except (TypeError, ValueError):
            raise UserError(
                f"{what} has {key} = {given[key]!r:.80}, but a metric must be a number or None."
            ) from None
    return values


def check_layers(env: Env) -> None:
    """From the inside out, since a wrapper would trip over a fault that is not its own."""
    if isinstance(env, gymnasium.Wrapper):
        check_layers(env.env)
    for name in () if isinstance(env, TextEnv) else ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gymnasium.Space):
            raise UserError(f"{defined_at(type(env))} must set `{name}` to a gymnasium.Space.")
    play(env, 1)


def check_repeats(env: Env) -> None:
    first, second = ([step[:3] for step in play(env, REPEATED_STEPS)] for _ in range(2))
    if not data_equivalence(first, second):
        _refuse(
            env.unwrapped,
            "reset",
            "gave two different episodes for one seed and the same actions. Call "
            "`super().reset(seed=seed)`, draw from `self.np_random` alone, and keep nothing from "
            "earlier episodes, in a wrapper either.",
        )


def play(env: Env, steps: int) -> list[Step]:
    """The start of one episode of random actions, always the same."""
    generator = np.random.default_rng(0)
    result: Any = env.reset(seed=SEED)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        _refuse(env, "reset", f"must return (observation, info), not {result!r:.80}.")
    played = [(_observed(env, "reset", result[0]), 0.0, False, result[1])]
    if not isinstance(env, TextEnv):
        env.action_space.seed(0)
    while len(played) <= steps and not played[-1][2]:
        text = isinstance(env, TextEnv)
        action = guess(played[-1][0], generator) if text else env.action_space.sample()
        played.append(_step(env, action))
    return played


def _step(env: Env, action: Any) -> Step:
    result: Any = env.step(action)
    if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)):
        shape = "(observation, reward, terminated, truncated, info)"
        _refuse(env, "step", f"must return {shape}, not {result!r:.80}.")
    observation, reward, terminated, truncated, info = result
    if np.ndim(reward) or not hasattr(reward, "__float__") or not math.isfinite(reward):
        _refuse(env, "step", f"must give a finite number as the reward, not {reward!r:.80}.")
    return _observed(env, "step", observation), float(reward), bool(terminated or truncated), info


def _observed(env: Env, method: str, observation: Any) -> Any:
    if isinstance(env, TextEnv):
        if not isinstance(observation, Prompt):
            _refuse(env, method, f"must give a Prompt, even at the end, not {observation!r:.80}.")
        texts = (observation.user, observation.lead, *observation.choices, *observation.stop)
        if not all(isinstance(text, str) for text in texts):
            _refuse(env, method, f"gave a Prompt whose texts are not all str: {observation!r:.200}")
    elif not _fits(env.observation_space, observation):
        _refuse(env, method, f"gave {observation!r:.80}, unlike its {env.observation_space}.")
    return copy.deepcopy(observation)  # It may write the next one over this one.


def _fits(space: gymnasium.Space[Any], value: Any) -> bool:
    """Looser than `contains`: a Box's bounds and the width of its floats harm no learner."""
    if isinstance(space, spaces.Box):
        return np.shape(value) == space.shape and bool(np.isfinite(value).all())
    if isinstance(space, spaces.Dict):
        return isinstance(value, Mapping) and all(
            key in value and _fits(part, value[key]) for key, part in space.items()
        )
    if isinstance(space, spaces.Tuple):
        sized = isinstance(value, tuple | list | np.ndarray) and len(value) == len(space)
        return sized and all(map(_fits, space, value))
    return space.contains(value)


def _check_ending(env: Env, metrics: Iterable[str]) -> None:
    *_, over, info = play(env, MOST_STEPS)[-1]
    if not over and isinstance(env, TextEnv):
        _refuse(
            env, "step", f"went on for {MOST_STEPS} turns. End an episode whatever is answered."
        )
    if not over:
        return
    if "metrics" not in info and not isinstance(env, TextEnv):
        _refuse(env, "step", 'must give `info["metrics"]` at the last step, if only as {}.')
    read_metrics(
        metrics, info.get("metrics", {}), f'The last info["metrics"] of {defined_at(env.step)}'
    )
    try:
        json.dumps(info.get("details"))
    except TypeError as error:
        _refuse(env, "step", f'must give JSON as `info["details"]`: {error}.')


def _check_copies(env: TextEnv, make: Callable[[], Any]) -> None:
    """A branch, the original and a restored state must all take the same next step."""
    prompt = play(env, 0)[0][0]
    if type(env).load_state_dict is TextEnv.load_state_dict and vars(env).get("prompt") != prompt:
        _refuse(env, "reset", "must keep the prompt that it returns in `self.prompt`.")
    answer, state = guess(prompt, np.random.default_rng(0)), env.state_dict()
    if not _is_plain(state):
        _refuse(env, "state_dict", "may hold only dicts, lists, tuples, text, bytes and numbers.")
    with closing(env.branch()) as branch:
        branched = _step(branch, answer)[:3]
    expected = _step(env, answer)[:3]
    if branched != expected:
        _refuse(env, "branch", "gave a branch that differs from its episode, or that alters it.")
    with closing(make()) as other:
        if other.load_state_dict(state) != prompt or _step(other, answer)[:3] != expected:
            _refuse(env, "load_state_dict", "did not return to the saved point and its prompt.")
        if not expected[2] and other.load_state_dict(env.state_dict()) != expected[0]:
            _refuse(env, "step", "must keep the prompt that it returns in `self.prompt`.")


def _is_plain(data: object) -> bool:
    if isinstance(data, dict):
        return all(map(_is_plain, data.items()))
    if isinstance(data, list | tuple):
        return all(map(_is_plain, data))
    return data is None or type(data) in (str, bytes, int, float, bool)


def _refuse(owner: object, method: str, fault: str) -> NoReturn:
    function = getattr(type(owner), method)
    inherited = function.__module__.startswith(("rltrials.", "gymnasium.core"))
    place = f"`{method}` of {defined_at(type(owner))}" if inherited else defined_at(function)
    raise UserError(f"{place} {fault}")
