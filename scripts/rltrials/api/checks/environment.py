"""Play a user's environment a little, so that a fault shows before any job."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltrials.api.baselines import guess
from rltrials.api.checks.random_play import (
    FEW_STEPS,
    MOST_STEPS,
    Env,
    layers,
    place,
    play,
    refuse,
    step,
)
from rltrials.api.checks.repeatability import check_repeats
from rltrials.api.checks.spaces import boxes, changed_by_cast
from rltrials.api.component import Component
from rltrials.api.settings.base import normalize_key
from rltrials.api.settings.trees import flatten
from rltrials.api.text import TextEnv
from rltrials.api.user_code import defined_at, user_code_errors
from rltrials.errors import UserError

ONE_AGENT = (
    "A PettingZoo or vector environment comes in with the script that trains on it, as "
    "`learner: {kind: command}`: see docs/guides/scripts.md#other-kinds-of-training."
)


def check_env(environment: Component, make: Callable[[], Env], metrics: Iterable[str]) -> None:
    """Try one of the environments that `environment` makes: for training, or for a task."""
    with user_code_errors(f"Playing {environment.kind}"):
        env = make()
        wanted = TextEnv if environment.interface == "text" else gymnasium.Env
        if not isinstance(env, wanted):
            advice = "" if wanted is TextEnv else f" {ONE_AGENT}"
            refuse(
                environment, "make", f"must return a {wanted.__name__}, not {env!r:.80}.{advice}"
            )
        with closing(env):
            check_layers(env)
            check_repeats(make)
            _check_ending(env, metrics)
            if isinstance(env, TextEnv):
                _check_copies(env, make)


def read_metrics(
    keys: Iterable[str], given: Mapping[str, Any], what: str
) -> dict[str, float | None]:
    """The metrics' values in `given`, which `what` names in a message."""
    values, given = {}, flatten(given) | dict(given)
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
    *inner, _ = stack = layers(env)
    for layer in stack:
        for name in () if isinstance(layer, TextEnv) else ("observation_space", "action_space"):
            if not isinstance(getattr(layer, name, None), gymnasium.Space):
                raise UserError(
                    f"{defined_at(type(layer))} must set `{name}` to a gymnasium.Space."
                )
        play(layer, 1)
    try:
        found = miscast(env)
    except UserError:
        for layer in inner:
            play(layer, FEW_STEPS)
        raise
    if found and found[1]:
        raise UserError(next((own[0] for layer in inner if (own := miscast(layer))), found[0]))


def miscast(env: Env) -> tuple[str, bool] | None:
    """Where a cast to its space changes an observation, and whether every learner casts there."""
    played, found = play(env, FEW_STEPS), []
    if isinstance(env, TextEnv):
        return None
    space = env.observation_space
    # Pictures are stored as declared, and so is what `gymnasium.spaces.flatten` unpacks.
    read_as_given = space.values() if isinstance(space, spaces.Dict) else [space]
    for index, (observation, *_) in enumerate(played):
        for box, value in boxes(space, observation):
            if change := changed_by_cast(value, box.dtype):
                cast = len(box.shape) > 2 or not any(box is part for part in read_as_given)
                method = "step" if index else "reset"
                found.append((method, f"gave {change}. Its space is {box}.", cast))
    if not found:
        return None
    method, fault, cast = max(found, key=lambda entry: entry[-1])
    advice = "Declare a type that holds its values, or scale and round them yourself."
    return f"{place(env, method)} {fault} {advice}", cast


def _check_ending(env: Env, metrics: Iterable[str]) -> None:
    *_, over, info = play(env, MOST_STEPS)[-1]
    if not over and isinstance(env, TextEnv):
        refuse(env, "step", f"went on for {MOST_STEPS} turns. End an episode whatever is answered.")
    if not over:
        return
    if "metrics" not in info and not isinstance(env, TextEnv):
        refuse(env, "step", 'must give `info["metrics"]` at the last step, if only as {}.')
    read_metrics(
        metrics, info.get("metrics", {}), f'The last info["metrics"] of {defined_at(env.step)}'
    )
    try:
        json.dumps(info.get("details"))
    except TypeError as error:
        refuse(env, "step", f'must give JSON as `info["details"]`: {error}.')


def _check_copies(env: TextEnv, make: Callable[[], Any]) -> None:
    """A branch, the original and a restored state must all take the same next step."""
    prompt = play(env, 0)[0][0]
    if type(env).load_state_dict is TextEnv.load_state_dict and vars(env).get("prompt") != prompt:
        refuse(env, "reset", "must keep the prompt that it returns in `self.prompt`.")
    answer, state = guess(prompt, np.random.default_rng(0)), env.state_dict()
    if not _is_plain(state):
        refuse(env, "state_dict", "may hold only dicts, lists, tuples, text, bytes and numbers.")
    with closing(env.branch()) as branch:
        branched = step(branch, answer)[:3]
    expected = step(env, answer)[:3]
    if branched != expected:
        refuse(env, "branch", "gave a branch that differs from its episode, or that alters it.")
    with closing(make()) as other:
        if other.load_state_dict(state) != prompt or step(other, answer)[:3] != expected:
            refuse(env, "load_state_dict", "did not return to the saved point and its prompt.")
        if not expected[2] and other.load_state_dict(env.state_dict()) != expected[0]:
            refuse(env, "step", "must keep the prompt that it returns in `self.prompt`.")


def _is_plain(data: object) -> bool:
    if isinstance(data, dict):
        return all(map(_is_plain, data.items()))
    if isinstance(data, list | tuple):
        return all(map(_is_plain, data))
    return data is None or type(data) in (str, bytes, int, float, bool)
