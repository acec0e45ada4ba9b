"""Play random actions in a user's environment, and refuse what it must not return."""

import copy
import math
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple, NoReturn

import gymnasium
import numpy as np

from rltrials.api import plugins
from rltrials.api.baselines import guess
from rltrials.api.checks.spaces import fits
from rltrials.api.text import Prompt, TextEnv
from rltrials.api.user_code import defined_at
from rltrials.errors import UserError

Env = gymnasium.Env[Any, Any]

# The checks run whenever the DAG is built, so they are short.
FEW_STEPS = 50
MOST_STEPS = 1000
# As large as evaluation's.
SEED = 2**31 + 1


class PlayedStep(NamedTuple):
    observation: Any
    reward: float
    over: bool
    info: dict[str, Any]


def layers(env: Env) -> list[Env]:
    """The environment itself, and then each wrapper from the inside out."""
    return [*layers(env.env), env] if isinstance(env, gymnasium.Wrapper) else [env]


def play(env: Env, steps: int, seed: int = SEED) -> list[PlayedStep]:
    """The reset and at most `steps` steps."""
    return list(islice(episode(env, seed), 1 + steps))


def episode(env: Env, seed: int) -> Iterator[PlayedStep]:
    """The reset and then each step of one episode, whose actions the seed decides."""
    result: Any = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        refuse(env, "reset", f"must return (observation, info), not {result!r:.80}.")
    yield (last := PlayedStep(_observed(env, "reset", result[0]), 0.0, False, result[1]))
    for turn in count(seed):
        if last.over:
            return
        yield (last := step(env, _action(env, last.observation, turn)))


def step(env: Env, action: Any) -> PlayedStep:
    result: Any = env.step(action)
    if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)):
        shape = "(observation, reward, terminated, truncated, info)"
        refuse(env, "step", f"must return {shape}, not {result!r:.80}.")
    observation, reward, terminated, truncated, info = result
    if np.ndim(reward) or not hasattr(reward, "__float__") or not math.isfinite(reward):
        refuse(env, "step", f"must give a finite number as the reward, not {reward!r:.80}.")
    over = bool(terminated or truncated)
    return PlayedStep(_observed(env, "step", observation), float(reward), over, info)


def refuse(owner: object, method: str, fault: str) -> NoReturn:
    raise UserError(f"{place(owner, method)} {fault}")


def place(owner: object, method: str) -> str:
    function = getattr(type(owner), method)
    inherited = plugins.is_bundled(function.__module__) or function.__module__ == "gymnasium.core"
    return f"`{method}` of {defined_at(type(owner))}" if inherited else defined_at(function)


def _action(env: Env, observation: Any, seed: int) -> Any:
    """Of the types that `sample` gives, which are those that training passes."""
    if isinstance(env, TextEnv):
        return guess(observation, np.random.default_rng(seed))
    # Seeding the space itself would hide that the environment draws from it too.
    space = copy.copy(env.action_space)
    space.seed(seed)
    return space.sample()


def _observed(env: Env, method: str, observation: Any) -> Any:
    if isinstance(env, TextEnv):
        if not isinstance(observation, Prompt):
            refuse(env, method, f"must give a Prompt, even at the end, not {observation!r:.80}.")
        texts = (observation.user, observation.lead, *observation.choices, *observation.stop)
        if not all(isinstance(text, str) for text in texts):
            refuse(env, method, f"gave a Prompt whose texts are not all str: {observation!r:.200}")
    elif not fits(env.observation_space, observation):
        refuse(env, method, f"gave {observation!r:.80}, unlike its {env.observation_space}.")
    return copy.deepcopy(observation)  # It may write the next one over this one.
