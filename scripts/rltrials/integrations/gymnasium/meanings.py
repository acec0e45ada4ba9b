"""What a plan's metrics and wrappers mean for a score, as far as the environment shows it."""

from collections.abc import Iterator, Mapping
from itertools import count, islice, pairwise
from typing import Any

import gymnasium
import numpy as np

from rltrials.api.checks.random_play import MOST_STEPS, SEED, Env, episode
from rltrials.api.settings.trees import flatten
from rltrials.errors import Unsound
from rltrials.integrations.gymnasium.loading import wrapper_named
from rltrials.integrations.reported_metrics import Reported

_PASS_SCORES_ON = ("FrameStackObservation", "TimeAwareObservation", "RecordEpisodeStatistics")
_REPEAT_ACTIONS = ("MaxAndSkipObservation", "RepeatAction")


def keeps_scores(id: str, metric: str) -> bool:
    """Whether a wrapper changes only what the agent sees, or how it acts."""
    wrapper = wrapper_named(id)
    names = _PASS_SCORES_ON + (() if metric == "length" else _REPEAT_ACTIONS)
    bases = (gymnasium.Wrapper, gymnasium.ObservationWrapper, gymnasium.ActionWrapper)
    harmless = (*bases, *(getattr(gymnasium.wrappers, name, gymnasium.Wrapper) for name in names))
    if getattr(wrapper, "step", None) not in [base.step for base in harmless]:
        return False
    # A `reset` of your own may choose an easier start.
    return wrapper.reset.__module__.startswith("gymnasium.")


def require_last_values(env: Env, metrics: Mapping[str, Reported]) -> None:
    """Ask about each metric that is as likely to be the value of one step as of the episode."""
    episodes: dict[int, list[dict[str, Any]]] = {}
    for seed, info in islice(_infos(env), MOST_STEPS if metrics else 0):
        episodes.setdefault(seed, []).append(flatten(info))
    unclear = [
        key
        for key, metric in metrics.items()
        if "success" not in key.lower()  # By Gymnasium's convention, that of the last step counts.
        and _is_of_a_step(metric, [[info.get(key) for info in own] for own in episodes.values()])
    ]
    if unclear:
        raise Unsound(
            f"environment.metrics: every step gives a value of {' and '.join(unclear)}, and it is "
            "unclear whether an episode's is the last one. Say which is meant, as in "
            f"`{unclear[0]}: {{per_episode: sum}}`, or `last`, `mean` or `max`."
        )


def _infos(env: Env) -> Iterator[tuple[int, dict[str, Any]]]:
    for seed in count(SEED, MOST_STEPS):
        yield from ((seed, step.info) for step in islice(episode(env, seed), 1, None))


def _is_of_a_step(metric: Reported, episodes: list[list[Any]]) -> bool:
    """It is none if only the end gives it, or if it is a state to end in or a running total."""
    values = [value for own in episodes for value in own]
    if all(len(own) == 1 for own in episodes):
        return False
    if any(value is None for value in values):
        return False
    if any(isinstance(value, bool | np.bool_) for value in values):
        # A goal counts if the episode ends there, but a mishap may be over by then.
        return metric.lower_is_better and any((True, False) in pairwise(own) for own in episodes)
    if all(isinstance(own[0], int) and own[0] and len(set(own)) == 1 for own in episodes):
        return False  # Such as the number of a level.
    episodes = [list(map(float, own)) for own in episodes]
    signs = {np.sign(after - before) for own in episodes for before, after in pairwise(own)}
    accumulates = any(len(set(own)) > 2 for own in episodes) and not {-1, 1} <= signs
    return not accumulates
