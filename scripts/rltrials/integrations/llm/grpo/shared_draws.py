"""Finds, before any job, a reward whose random draw all answers of a group would share."""

from contextlib import closing
from pathlib import Path
from typing import cast

import numpy as np

from rltrials.api.baselines import guess
from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.api.text import TextEnv
from rltrials.api.user_code import user_code_errors

DRAWS = 16


def reward_is_drawn(environment: Environment) -> bool:
    """Whether the first answer's reward changes with `np_random`, in a user's own task."""
    if ":" not in environment.kind or environment.recipes():  # Its inputs do not exist yet.
        return False
    with (
        user_code_errors(f"Playing {environment.kind}"),
        closing(cast(TextEnv, environment.make(Site(Path())))) as env,
    ):
        answer = guess(env.reset(seed=0)[0], np.random.default_rng(0))
        rewards = set()
        for seed in range(DRAWS):
            with closing(env.branch()) as branch:
                branch.np_random = generator = np.random.default_rng(seed)
                before = generator.bit_generator.state
                rewards.add(float(branch.step(answer)[1]))
            if generator.bit_generator.state == before:  # A step may be slow, so look no further.
                return False
    return len(rewards) > 1
