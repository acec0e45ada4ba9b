"""Check that the seed and the actions alone decide an episode, even beside other episodes."""

import pickle
import random
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import islice
from typing import NoReturn

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from rltrials.api.checks.random_play import (
    FEW_STEPS,
    MOST_STEPS,
    SEED,
    Env,
    PlayedStep,
    episode,
    layers,
    play,
    refuse,
)
from rltrials.api.user_code import defined_at
from rltrials.errors import UserError, warn_once

_OTHER_SEED = SEED + 2 * MOST_STEPS


def check_repeats(make: Callable[[], Env], carries_over: bool = False) -> None:
    """With `carries_over`, an episode may also depend on earlier ones of the same environment."""
    try:
        touched = _check_layer(make, -1, carries_over)
    except UserError:
        # A wrapper shows any fault that lies inside it, so the first to fail is the one to name.
        with closing(make()) as env:
            inner = len(layers(env)) - 1
        for index in range(inner):
            _check_layer(make, index, carries_over)
        raise
    if touched:
        with closing(make()) as env:
            warn_once(
                f"{defined_at(type(env.unwrapped))} or a wrapper uses the global generator of "
                f"{' and '.join(sorted(touched))}. That changed none of {MOST_STEPS:,} random "
                "steps, but the learner and other episodes share it. Use `self.np_random` alone."
            )


def _check_layer(make: Callable[[], Env], index: int, carries_over: bool) -> set[str]:
    """Play episodes alone, and again beside another one. Returns the global generators in use."""
    with ExitStack() as stack:
        env, other, *spare = (
            layers(stack.enter_context(closing(make())))[index] for _ in range(2 + carries_over)
        )
        twin = spare[0] if spare else env
        touched: set[str] = set()
        seed, left = SEED, FEW_STEPS
        while left > 0:
            alone = play(env, left, seed)
            before = _global_states()
            beside = _play_beside(twin, other, left, seed)
            after = _global_states()
            used = {name for name in before if before[name] != after[name]}
            if not _same(alone, beside):
                _refuse(env, twin, left, seed, used)
            if not (touched or used):
                break
            # A draw from a global generator may matter seldom, or only late in an episode.
            left = left - len(alone) if touched else MOST_STEPS
            seed, touched = seed + 1, touched | used
        return touched


def _play_beside(env: Env, other: Env, steps: int, seed: int) -> list[PlayedStep]:
    """As evaluation and training do, with a call of another environment after each of its own."""
    played, others = [], episode(other, _OTHER_SEED)
    for step in islice(episode(env, seed), 1 + steps):
        played.append(step)
        if next(others, None) is None:
            next(others := episode(other, _OTHER_SEED + len(played)))
    return played


def _same(first: list[PlayedStep], second: list[PlayedStep]) -> bool:
    return data_equivalence([step[:3] for step in first], [step[:3] for step in second])


def _global_states() -> dict[str, bytes]:
    states: dict[str, object] = {"random": random.getstate(), "numpy.random": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy()
    return {name: pickle.dumps(state) for name, state in states.items()}


def _refuse(env: Env, twin: Env, steps: int, seed: int, used: set[str]) -> NoReturn:
    generators = f"It uses the global generator of {' and '.join(sorted(used))}. " if used else ""
    advice = "Call `super().reset(seed=seed)`, draw from `self.np_random` alone, and "
    if _same(play(env, steps, seed), play(twin, steps, seed)):
        refuse(
            env,
            "step",
            "played one seed and the same actions differently beside another copy of itself, as "
            f"training and evaluation run it. {generators}{advice}share nothing between copies.",
        )
    advice += "keep nothing from earlier episodes."
    if isinstance(env, gymnasium.Wrapper) and not used and twin is env:
        advice += " If this wrapper is an aid to training, move it to `training_wrappers`."
    refuse(
        env,
        "reset",
        f"gave two different episodes for one seed and the same actions. {generators}{advice}",
    )
