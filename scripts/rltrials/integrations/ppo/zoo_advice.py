"""What to write for settings that were copied from RL Baselines3 Zoo.

The key with the nearest spelling would mean something else: `normalize` is not
`normalize_advantage`, and `n_timesteps` is not `n_steps`.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from rltrials.api.settings.base import normalize_key

_ELSEWHERE = {
    "n_timesteps": "set the plan's `budget`",
    "frame_stack": "add FrameStackObservation to environment.wrappers",
    "env_wrapper": "use environment.wrappers, or environment.training_wrappers",
    "policy": "write nothing, since the observations decide the network",
    "policy_kwargs": "set `net_arch` and `activation_fn` directly",
}


def zoo_advice(given: Mapping[Any, Any], known: Collection[str]) -> str:
    """Empty if no setting is in the Zoo's form."""
    settings = {normalize_key(key): value for key, value in given.items()}
    sentences = [
        f"For `{key}: {value}`, {advice}."
        for key, value in settings.items()
        if (advice := _scheduled(key, value) if key in known else _renamed(key, value))
    ]
    if not sentences:
        return ""
    return " ".join(
        ["this learner does not take the Zoo's own settings, though `kind: sb3` does.", *sentences]
    )


def _scheduled(key: str, value: Any) -> str | None:
    if not (isinstance(value, str) and value.startswith("lin_")):
        return None
    start = value.removeprefix("lin_")
    if key == "learning_rate":
        return f"write `learning_rate: {start}` and `schedule: linear`"
    return f"there is no equivalent: `{key}: {start}` would stay constant, and not fall to zero"


def _renamed(key: str, value: Any) -> str | None:
    if key != "normalize":
        return _ELSEWHERE.get(key)
    # True, false, or VecNormalize's arguments as a mapping or as Python text.
    text = str(value).lower()
    observations, rewards = (
        str(text != "false" and not re.search(rf"{name}\W+false", text)).lower()
        for name in ("norm_obs", "norm_reward")
    )
    return f"write `normalize_observations: {observations}` and `normalize_rewards: {rewards}`"
