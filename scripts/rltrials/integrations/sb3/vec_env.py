"""A run's environments as Stable-Baselines3 takes them, in the library's own wrappers."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.integrations.ppo.env_shard import AutoResetEnv
from rltrials.integrations.sb3.settings import SB3Settings
from rltrials.storage.live_state import LiveState

Scores = dict[str, float | None]


class _Episodes(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An `AutoResetEnv` for `DummyVecEnv`, which asks for each reset itself."""

    def __init__(self, played: AutoResetEnv, scores: list[Scores], with_info: bool) -> None:
        super().__init__(played.env)
        # The algorithm samples from the action space, and VecNormalize alters the other.
        self.observation_space = deepcopy(played.env.observation_space)
        self.action_space = deepcopy(played.env.action_space)
        self._played, self._scores, self._with_info = played, scores, with_info
        self._first_observation: Any = None

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        first, self._first_observation = self._first_observation, None
        return self._played.reset() if first is None else first, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._played.step(action)
        info = dict(self._played.info) if self._with_info else {}
        if not (ending := step.ending):
            return step.observation, step.reward, False, False, info
        self._first_observation = step.observation
        self._scores.append(ending.scores)
        return ending.observation, step.reward, not ending.truncated, ending.truncated, info


class TrainingEnvs(DummyVecEnv):
    """Each has its own stream of episode seeds, which never overlaps evaluation's.

    The library makes a deep copy of every info, so it gets them only `with_info`.
    """

    def __init__(
        self, environment: Environment, site: Site, seed: int, count: int, with_info: bool = False
    ) -> None:
        seeds = np.random.SeedSequence(seed).spawn(count)
        self._played = [AutoResetEnv(environment, site, stream) for stream in seeds]
        self._scores: list[Scores] = []
        super().__init__([partial(_Episodes, it, self._scores, with_info) for it in self._played])

    def take_scores(self) -> list[Scores]:
        """Of the episodes that have ended since the last call."""
        scores, self._scores[:] = self._scores[:], []
        return scores

    def live_state(self) -> LiveState | None:
        """That of the first environment, with what all of them have reached."""
        states = []
        for index, played in enumerate(self._played):
            if isinstance(state := played.live_state(with_screen=index == 0), UserError):
                raise state
            if state is None:
                return None
            states.append(state)
        return replace(states[0], reached=set().union(*(state.reached for state in states)))

    def state(self) -> list[dict[str, Any]]:
        return [played.state() for played in self._played]

    def can_be_saved(self) -> bool:
        return all(state["env"] is not None for state in self.state())

    def restore(self, states: list[dict[str, Any]]) -> bool:
        """Whether the episodes go on. If not, they need a `reset`."""
        for played, state in zip(self._played, states, strict=True):
            played.restore(state)
        return all(state["env"] is not None for state in states)


def spaces_only(
    observations: gymnasium.Space[Any], actions: gymnasium.Space[Any], count: int = 1
) -> VecEnv:
    """Enough to build or load a model. It cannot be played."""

    def make() -> gymnasium.Env[Any, Any]:
        env: gymnasium.Env[Any, Any] = gymnasium.Env()
        env.observation_space, env.action_space = deepcopy(observations), deepcopy(actions)
        return env

    return DummyVecEnv([make] * count)


def wrap(envs: VecEnv, settings: SB3Settings) -> VecEnv:
    """In the Zoo's order. As there, rewards are normalised with the algorithm's `gamma`."""
    envs = VecMonitor(envs)
    if settings.normalize:
        arguments = {key: value for key, value in settings.options.items() if key == "gamma"}
        if isinstance(settings.normalize, dict):
            arguments |= deepcopy(settings.normalize)
        envs = VecNormalize(envs, **arguments)
    return VecFrameStack(envs, settings.frame_stack) if settings.frame_stack else envs
