"""From a plan's settings to a model of Stable-Baselines3, and the wrappers of its environments."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.save_util import load_from_zip_file, recursive_getattr
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from rltrials.api.user_code import load
from rltrials.errors import UserError, suggest
from rltrials.integrations.sb3 import names
from rltrials.integrations.sb3.names import algorithm_class, uses_jax
from rltrials.integrations.sb3.settings import SB3Settings, linear_start

_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}


def arguments(settings: SB3Settings) -> dict[str, Any]:
    """The options, with classes and schedules in place of their names."""
    options = names.imported(settings.options)
    for key, value in options.items():
        if (start := linear_start(value)) is not None:
            options[key] = LinearSchedule(start, 0, 1)
        elif key == "train_freq" and isinstance(value, list):
            options[key] = tuple(value)
    return options


def reads_info(settings: SB3Settings) -> bool:
    """Whether it may read the info of a step: HER does if asked to, and so may any user's class."""
    options = settings.options
    own = [name for name in [settings.algorithm] if name and names.is_path(name)]
    copied = (options.get("replay_buffer_kwargs") or {}).get("copy_info_dict")
    return bool(copied or names.own_modules([*own, *names.names_in(options)]))


def build(settings: SB3Settings, envs: VecEnv, device: str, **more: Any) -> Any:
    algorithm = algorithm_class(settings.algorithm)
    place_jax(algorithm, device)
    options = arguments(settings) | more
    if settings.noise_type:
        sigma = np.full(envs.action_space.shape or (), settings.noise_std, float)
        options["action_noise"] = _NOISES[settings.noise_type](np.zeros_like(sigma), sigma)
    policy = _policy(settings.policy_name, algorithm, envs.observation_space)
    return algorithm(policy=policy, env=envs, device=device, **options)


def build_small(settings: SB3Settings, envs: VecEnv) -> Any:
    """A model that will not train, and so needs no room in a replay buffer."""
    replays = "buffer_size" in names.parameters(algorithm_class(settings.algorithm))
    return build(settings, envs, "cpu", **({"buffer_size": 1} if replays else {}))


def load_networks(model: Any, file: Path) -> dict[str, Any]:
    """Unpickles nothing but tensors. Returns those that belong to no network."""
    states: Any
    _, states, variables = load_from_zip_file(file, load_data=False, device=model.device)
    for name, state in states.items():
        if isinstance(part := recursive_getattr(model, name, None), torch.nn.Module):
            part.load_state_dict(state)
    return variables or {}


def place_jax(algorithm: type, device: str) -> None:
    """SBX takes no notice of `device`, and JAX takes any GPU that it finds."""
    if not uses_jax(algorithm):
        return
    import jax

    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() == "cpu":
        raise UserError(
            f"The plan asks for {device}, but JAX computes on the CPU here. Install its build for "
            "that device, or run with `--config device=cpu`."
        )


def _policy(name: str | None, algorithm: Any, observations: Space[Any]) -> Any:
    if name and names.is_path(name):
        return load(names.import_path(name))
    known = algorithm.policy_aliases
    if name is None:
        inputs = "Cnn" if is_image_space(observations) else "Mlp"
        inputs = "MultiInput" if isinstance(observations, spaces.Dict) else inputs
        name = next((alias for alias in known if alias.startswith(inputs)), None)
        if name is None:
            raise UserError(
                f"It has no {inputs}Policy for them. Wrap the environment, or name a `policy`."
            )
    if name not in known:
        raise UserError(f"It has no policy {name!r}. {suggest(name, known)}")
    return name


def spaces_only(observations: Space[Any], actions: Space[Any], count: int = 1) -> VecEnv:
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
