"""From a plan's settings to the classes of Stable-Baselines3 and their arguments."""

import ctypes
import platform
from typing import Any

import sb3_contrib
import stable_baselines3
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.fast.adam import FusedAdam
from rltrials.integrations.ppo.fast.encoder import FastEncoder
from rltrials.integrations.ppo.fast.recurrent import FastRecurrentPolicy, FastRecurrentPPO
from rltrials.integrations.ppo.layer_sizes import lstm_stand_in
from rltrials.integrations.ppo.settings import (
    ActorCriticSettings,
    PPOSettings,
    RecurrentPPOSettings,
)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}
_PASSED_ON = {
    *("n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm"),
    *("normalize_advantage", "batch_size", "n_epochs", "clip_range", "target_kl"),
}


def _is_stock(settings: ActorCriticSettings) -> bool:
    return isinstance(settings, RecurrentPPOSettings) and settings.implementation == "stock"


def classes(settings: ActorCriticSettings) -> tuple[type[Any], type[ActorCriticPolicy]]:
    """The algorithm and its network."""
    if settings.recurrent and _is_stock(settings):
        return sb3_contrib.RecurrentPPO, RecurrentActorCriticPolicy
    if settings.recurrent:
        return FastRecurrentPPO, FastRecurrentPolicy
    if isinstance(settings, PPOSettings):
        return stable_baselines3.PPO, MultiInputActorCriticPolicy
    return stable_baselines3.A2C, MultiInputActorCriticPolicy


def network_arguments(settings: ActorCriticSettings) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "features_extractor_class": Encoder,
        "features_extractor_kwargs": settings.encoder,
        "net_arch": list(settings.net_arch),
        "activation_fn": _ACTIVATIONS[settings.activation_fn],
    }
    if isinstance(settings, RecurrentPPOSettings):
        if settings.recurrent:
            arguments["lstm_hidden_size"] = settings.lstm_hidden_size
        else:
            arguments["net_arch"] = [*lstm_stand_in(settings.lstm_hidden_size), *settings.net_arch]
    if not _is_stock(settings):
        arguments |= {"features_extractor_class": FastEncoder, "normalize_images": False}
        if isinstance(settings, PPOSettings):
            arguments["optimizer_class"] = FusedAdam
    return arguments


def build(settings: ActorCriticSettings, envs: VecEnv, device: str, seed: int) -> OnPolicyAlgorithm:
    """A new model. This seeds the global generators of Python, numpy and torch."""
    algorithm, network = classes(settings)
    if not _is_stock(settings):
        _keep_freed_memory()
    rate = settings.learning_rate
    return algorithm(
        network,
        envs,
        learning_rate=LinearSchedule(rate, 0, 1) if settings.schedule == "linear" else rate,
        policy_kwargs=network_arguments(settings),
        seed=seed,
        device=device,
        **settings.model_dump(include=_PASSED_ON),
    )


def _keep_freed_memory() -> None:
    """Stop glibc from returning each minibatch's activations to the kernel, only to ask again.

    It holds for the whole process, and changes no result. Other C libraries have no such knob.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
