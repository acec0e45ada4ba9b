"""Fit a Gymnasium environment to the seam: metrics at the end, and state that can be saved."""

import pickle
from typing import Any, SupportsFloat

import gymnasium

_PICKLE_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


class Scored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Has no metrics besides the return and the length, and says so at an episode's end."""

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        info: dict[str, Any] = {"metrics": {}} if terminated or truncated else {}
        return observation, reward, terminated, truncated, info


class Resumable(Scored):
    """Saves its state as a pickle of the environment inside."""

    def state_dict(self) -> dict[str, Any]:
        return {"pickle": pickle.dumps(self.env)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.close()
        self.env = pickle.loads(state["pickle"])


def adapt(env: gymnasium.Env[Any, Any]) -> Scored:
    return Resumable(env) if _pickles_faithfully(env) else Scored(env)


def _pickles_faithfully(env: gymnasium.Env[Any, Any]) -> bool:
    """A class with its own pickling may leave state out: EzPickle keeps only the arguments."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    for layer in layers:
        for hook in _PICKLE_HOOKS:
            if getattr(type(layer), hook, None) is not getattr(object, hook, None):
                return False
    # Simulators and files are often opened by the first reset.
    env.reset(seed=0)
    try:
        pickle.dumps(env)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError):
        return False
    return True
