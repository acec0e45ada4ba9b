"""The standard protocol for Atari games, and a game whose pickle holds its state."""

import copy
import logging
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from rltrials.api.checks.random_play import Env

StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]

# Some games wait for the button, and others for the joystick.
_STARTING_ACTIONS = (1, 2)


def is_game(spec: EnvSpec) -> bool:
    return spec.entry_point == "ale_py.env:AtariEnv" and not spec.additional_wrappers


def preprocess(game: Env, step_cap: int | None) -> Env:
    """What training and evaluation share, around a game that skips no frames."""
    env: Env = AtariPreprocessing(game, noop_max=30, frame_skip=4, screen_size=84)
    if game.get_wrapper_attr("get_action_meanings")()[1] == "FIRE":
        env = FireToStart(env)
    return FrameStackObservation(TimeLimit(env, step_cap) if step_cap else env, 4)


def _ale(env: Env) -> Any:
    return env.unwrapped.ale  # type: ignore[attr-defined]


class FireToStart(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Starts each life, in evaluation too: a policy that never had to would wait for ever."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        observation, *_, info = self._start((observation, 0.0, False, False, info))
        return observation, info

    def step(self, action: Any) -> StepResult:
        lives, result = _ale(self).lives(), self.env.step(action)
        return self._start(result) if 0 < _ale(self).lives() < lives else result

    def _start(self, result: StepResult) -> StepResult:
        observation, reward, terminated, truncated, info = result
        for action in _STARTING_ACTIONS:
            if not (terminated or truncated):
                observation, more, terminated, truncated, info = self.env.step(action)
                reward = float(reward) + float(more)
        return observation, reward, terminated, truncated, info


class EpisodicLife(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A lost life ends the episode, and the reset that follows goes on with the same game."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._paused: tuple[Any, dict[str, Any]] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        paused, self._paused = self._paused, None
        return paused or self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        lives = _ale(self).lives()
        observation, reward, terminated, truncated, info = self.env.step(action)
        # Some games show no lives for a few frames before they end.
        lost = 0 < _ale(self).lives() < lives
        self._paused = (observation, info) if lost and not (terminated or truncated) else None
        return observation, reward, terminated or lost, truncated, info


class SignOfReward(gymnasium.RewardWrapper[Any, Any]):
    def reward(self, reward: SupportsFloat) -> float:
        return float(np.sign(float(reward)))


class ActionLog(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps a game's seed and actions, and plays them again when it is unpickled.

    ALE's `clone_state` leaves out the screen, and the last action, which a sticky action repeats.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.action_space = env.action_space  # Its generator is pickled only if it is held here.
        self._seed: int | None = None
        self._actions: list[Any] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self._actions = []
        return self.env.reset(seed=self._seed, options=options)

    def step(self, action: Any) -> StepResult:
        self._actions.append(int(action) if isinstance(action, np.integer) else copy.copy(action))
        return self.env.step(action)

    def __getstate__(self) -> tuple[dict[str, Any], np.random.Generator, bytes]:
        return vars(self), self.np_random, _ale(self).getRAM().tobytes()

    def __setstate__(self, state: tuple[dict[str, Any], np.random.Generator, bytes]) -> None:
        attributes, generator, memory = state
        vars(self).update(attributes)
        if self._seed is not None:
            self.env.reset(seed=self._seed)
            for action in self._actions:
                self.env.step(action)
            if _ale(self).getRAM().tobytes() != memory:
                logging.getLogger(__name__).warning(
                    "Replaying a game's actions led to another state, as it does if a wrapper "
                    "drives the emulator itself. The run will differ from one that was never "
                    "interrupted."
                )
        self.np_random = generator  # Wrappers draw from it too.
