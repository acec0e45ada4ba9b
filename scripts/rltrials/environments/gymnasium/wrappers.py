"""Fit a Gymnasium environment to the seam: metrics at the end, and state that can be saved."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from rltrials.api.env_checker import read_metrics

Env = gymnasium.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]

_PICKLE_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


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

    def step(self, action: Any) -> Step:
        return self.current.step(action)

    def close(self) -> None:
        for env in self._envs:
            env.close()


class Scored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Reports some keys of the last step's info as the episode's metrics."""

    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self._keys = keys

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, given = self.env.step(action)
        info = {}
        if terminated or truncated:
            info["metrics"] = read_metrics(self._keys, given, "The info of an episode's last step")
        return observation, reward, terminated, truncated, info


class Resumable(Scored):
    """Saves its state as a pickle of the environment inside."""

    def state_dict(self) -> dict[str, Any]:
        return {"pickle": pickle.dumps(self.env)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.close()
        self.env = pickle.loads(state["pickle"])


def adapt(envs: Sequence[Env], keys: Sequence[str]) -> Scored:
    wrapper = Resumable if all(map(_pickles_faithfully, envs)) else Scored
    return wrapper(Mixture(envs) if len(envs) > 1 else envs[0], keys)


def layers(env: Env) -> Iterator[Env]:
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def _pickles_faithfully(env: Env) -> bool:
    """A class with its own pickling may leave state out: EzPickle keeps only the arguments."""
    for layer in layers(env):
        for hook in _PICKLE_HOOKS:
            if getattr(type(layer), hook, None) is not getattr(object, hook, None):
                return False
    # Simulators and files are often opened by the first reset.
    env.reset(seed=0)
    try:
        pickle.dumps(env)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return False
    return True
