"""What playing an environment shows before any job: its faults, and what its scores mean."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import count, islice, pairwise
from typing import Any

import gymnasium
import numpy as np

from rltrials.api.checks.environment import check_layers
from rltrials.api.checks.random_play import MOST_STEPS, SEED, Env, episode, play
from rltrials.api.checks.repeatability import check_repeats
from rltrials.api.settings.trees import flatten
from rltrials.api.user_code import user_code_errors
from rltrials.errors import Unsound, UserError
from rltrials.integrations.gymnasium.loading import evaluated, for_training, wrapper_named
from rltrials.integrations.gymnasium.settings import GymnasiumSettings
from rltrials.integrations.gymnasium.wrappers import Scored
from rltrials.integrations.reported_metrics import Reported, measured

_SPACES = ("observation_space", "action_space")
_PASS_SCORES_ON = ("FrameStackObservation", "TimeAwareObservation", "RecordEpisodeStatistics")
_REPEAT_ACTIONS = ("MaxAndSkipObservation", "RepeatAction")


def check(settings: GymnasiumSettings) -> None:
    with ExitStack() as stack, user_code_errors(f"Playing {settings.id}"):
        envs = {task: stack.enter_context(evaluated(settings, task)) for task in settings.tasks()}
        for task, env in envs.items():
            if settings.wrappers or ":" in settings.id_of(task):
                check_layers(env)
                if _is_deterministic(env):
                    check_repeats(partial(evaluated, settings, task))
            if measured(settings.reported):
                play(Scored(env, list(measured(settings.reported))), MOST_STEPS)
            if settings.training_wrappers and task in settings.training_tasks():
                _check_training_wrappers(settings, task, env)
        for name in _SPACES:
            spaces = {task: getattr(env, name) for task, env in envs.items()}
            first, *others = spaces.values()
            if any(other != first for other in others):
                raise UserError(
                    f"environment.tasks: one policy plays all tasks, so they need the same "
                    f"{name}, but they have {spaces}. Wrap them, or make a study of each."
                )
        unsaid = {key: it for key, it in measured(settings.reported).items() if not it.per_episode}
        _require_last_values(envs, unsaid)


def _check_training_wrappers(settings: GymnasiumSettings, task: str, plain: Env) -> None:
    def make() -> Env:
        return for_training(settings, evaluated(settings, task))

    with make() as env:
        check_layers(env)
        for name in _SPACES:
            if (space := getattr(env, name)) != getattr(plain, name):
                raise UserError(
                    f"environment.training_wrappers change the {name} to {space}, but the "
                    f"policy is evaluated on {getattr(plain, name)}. Move the wrapper "
                    "that does so to `wrappers`."
                )
    if _is_deterministic(plain):
        check_repeats(make, carries_over=True)


def _is_deterministic(env: Env) -> bool:
    return not (env.unwrapped.spec and env.unwrapped.spec.nondeterministic)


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


def _require_last_values(envs: Mapping[str, Env], metrics: Mapping[str, Reported]) -> None:
    """Ask about each metric that is as likely to be the value of one step as of the episode."""
    episodes: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for task, env in envs.items():  # Together, since a running total may never grow on one task.
        for seed, info in islice(_infos(env), MOST_STEPS if metrics else 0):
            episodes.setdefault((task, seed), []).append(flatten(info))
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
            f"`{unclear[0]}: {{per_episode: sum}}`, `mean`, `max`, or for a running total `last`."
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
