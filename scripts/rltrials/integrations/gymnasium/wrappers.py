"""Fit a Gymnasium environment to the seam: metrics at the end, and state that can be saved."""

import pickle
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from rltrials.api.checks.environment import read_metrics
from rltrials.api.checks.random_play import Env, layers
from rltrials.api.settings.base import normalize_key
from rltrials.errors import UserError
from rltrials.integrations.gymnasium.atari import ActionLog, StepResult
from rltrials.integrations.gymnasium.mujoco_envs import is_mujoco

_PICKLE_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_RULES: dict[str, Callable[[list[float]], float]] = {"sum": sum, "mean": fmean, "max": max}
_LAST_INFO = "The info of an episode's last step"


class Mixture(gymnasium.Env[Any, Any]):
    """Plays each episode in one of several environments, which the episode's seed picks."""

    def __init__(self, envs: Sequence[Env]) -> None:
        self._envs, self.current = envs, envs[0]
        self.observation_space, self.action_space = envs[0].observation_space, envs[0].action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:  # A stream apart from the environment's, which has the same seed.
            self.np_random = np.random.default_rng([seed, 1])
        self.current = self._envs[int(self.np_random.integers(len(self._envs)))]
        return self.current.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        return self.current.step(action)

    def close(self) -> None:
        for env in self._envs:
            env.close()


class StepValues(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps some keys of each step's info, since a wrapper that repeats an action drops them."""

    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self.kept: dict[str, list[float | None]] = {key: [] for key in keys}

    def step(self, action: Any) -> StepResult:
        result = self.env.step(action)
        for key, values in self.kept.items():
            with suppress(UserError):  # A wrapper further out may make the key.
                values += read_metrics([key], result[-1], "").values()
        return result


class PerEpisode(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts the sum, mean or maximum of some keys of each step's info into that of the last."""

    def __init__(self, env: Env, rules: Mapping[str, str]) -> None:
        super().__init__(env)
        self._rules = rules
        self._values: dict[str, list[float]] = {key: [] for key in rules}
        self._beneath = [layer.kept for layer in layers(env) if isinstance(layer, StepValues)]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._values = {key: [] for key in self._rules}
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        for kept in self._beneath:
            kept |= {key: [] for key in kept}
        observation, reward, terminated, truncated, info = self.env.step(action)
        read = read_metrics(self._rules, info, "The info of a step")
        for (key, values), value in zip(self._values.items(), read.values(), strict=True):
            # Where wrappers only pass the last value on, those of the steps before it count too.
            steps = next((it[key] for it in self._beneath if it[key][-1:] == [value]), [value])
            values += [it for it in steps if it is not None]
        if terminated or truncated:
            info = info | {
                key: _RULES[self._rules[key]](values) if values else None
                for key, values in self._values.items()
            }
        return observation, reward, terminated, truncated, info


class Tally(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Beneath the training wrappers, it scores each episode as evaluation would."""

    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self._keys = keys
        self._return, self._length = 0.0, 0
        # An episode that a wrapper cuts short shows only at the reset, so it waits for one turn.
        self.scores: deque[dict[str, float | None]] = deque(maxlen=2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if self._length:
            self._finish({})
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        _, reward, terminated, truncated, info = result = self.env.step(action)
        self._return += float(reward)
        self._length += 1
        if terminated or truncated:
            self._finish(read_metrics(self._keys, info, _LAST_INFO))
        return result

    def _finish(self, metrics: dict[str, float | None]) -> None:
        self.scores.append(metrics | {"return": self._return, "length": self._length})
        self._return, self._length = 0.0, 0


class Scored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Reports some keys of the last step's info as the episode's metrics.

    Under training wrappers the metrics are the `Tally`'s, with its `return` and `length`, which
    are also the standard `info["episode"]`. All are None if the episode inside goes on.
    """

    own_info: dict[str, Any]
    """What the environment itself gave at the last step, for an algorithm that reads it."""

    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self._keys = keys

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, self.own_info = self.env.step(action)
        info = self._last_info(self.own_info) if terminated or truncated else {}
        return observation, reward, terminated, truncated, info

    def _last_info(self, given: dict[str, Any]) -> dict[str, Any]:
        env = self.env.current if isinstance(self.env, Mixture) else self.env
        tally = next((layer for layer in layers(env) if isinstance(layer, Tally)), None)
        if tally is None:
            return {"metrics": read_metrics(self._keys, given, _LAST_INFO)}
        unknown = dict.fromkeys([*map(normalize_key, self._keys), "return", "length"])
        if not tally.scores:
            return {"metrics": unknown}
        scores = tally.scores.popleft()
        episode = {"r": scores["return"], "l": scores["length"]}
        return {"metrics": unknown | scores, "episode": episode}


class Resumable(Scored):
    """Saves its state as a pickle of the environment inside."""

    def state_dict(self) -> dict[str, Any] | None:
        """None if it has opened something since it was made, which no pickle can hold."""
        pickled = _pickled(self.env)
        return None if pickled is None else {"pickle": pickled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.close()
        self.env = pickle.loads(state["pickle"])


def pickles_exactly(env: Env, reset: bool) -> bool:
    """A class with its own pickling may leave state out: EzPickle keeps only the arguments."""
    for layer in reversed(layers(env)):
        if isinstance(layer, ActionLog):  # It restores all that is inside it.
            break
        own = (getattr(type(layer), h, None) is not getattr(object, h, None) for h in _PICKLE_HOOKS)
        if any(own) and not is_mujoco(layer):
            return False
    if reset:  # Simulators and files are often opened by the first reset.
        env.reset(seed=0)
    return _pickled(env) is not None


def _pickled(env: Env) -> bytes | None:
    try:
        return cloudpickle.dumps(env)  # Many of Gymnasium's wrappers hold a lambda.
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return None
