"""The algorithms, classes and functions that the settings name, as the Zoo or a plan writes them.

Only an algorithm of the user's own is imported to read a plan.
"""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

from rltrials.api.user_code import defined_at, load
from rltrials.errors import UserError, require_extra, suggest
from rltrials.integrations.sb3.settings import is_name

_SHORT_MODULES = {"nn": "torch.nn", "th": "torch"}
_BARE = {
    "HerReplayBuffer": "stable_baselines3",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like",
}
# Their sources are not hashed, just as they are not for an algorithm that is given by name.
_LIBRARIES = {"stable_baselines3", "sb3_contrib", "torch", "numpy", "jax", "flax", "optax"}


class Rollout(NamedTuple):
    """The option that holds the steps of each environment between two updates."""

    option: str
    default: Any


# ARS has no such option: it plays whole episodes.
ALGORITHMS = {
    "a2c": ("stable_baselines3:A2C", Rollout("n_steps", 5)),
    "ars": ("sb3_contrib:ARS", None),
    "crossq": ("sb3_contrib:CrossQ", Rollout("train_freq", 1)),
    "ddpg": ("stable_baselines3:DDPG", Rollout("train_freq", 1)),
    "dqn": ("stable_baselines3:DQN", Rollout("train_freq", 4)),
    "maskable_ppo": ("sb3_contrib:MaskablePPO", Rollout("n_steps", 2048)),
    "ppo": ("stable_baselines3:PPO", Rollout("n_steps", 2048)),
    "qrdqn": ("sb3_contrib:QRDQN", Rollout("train_freq", 4)),
    "recurrent_ppo": ("sb3_contrib:RecurrentPPO", Rollout("n_steps", 128)),
    "sac": ("stable_baselines3:SAC", Rollout("train_freq", 1)),
    "td3": ("stable_baselines3:TD3", Rollout("train_freq", 1)),
    "tqc": ("sb3_contrib:TQC", Rollout("train_freq", 1)),
    "trpo": ("sb3_contrib:TRPO", Rollout("n_steps", 2048)),
}
_SPELLINGS = {name.replace("_", ""): name for name in ALGORITHMS} | {"ppolstm": "recurrent_ppo"}


def import_path(name: str) -> str:
    """`torch.nn:ReLU`, for that or for `nn.ReLU`."""
    if ":" in name:
        return name
    if name in _BARE:
        return f"{_BARE[name]}:{name}"
    first, *others = name.split(".")
    if not others:
        raise UserError(
            f"unknown class {name!r}. {suggest(name, _BARE)} Name any other with its module, as "
            "`nn.ReLU` or `module:Class`."
        )
    return f"{'.'.join([_SHORT_MODULES.get(first, first), *others[:-1]])}:{others[-1]}"


def is_path(name: str | None) -> bool:
    return name is not None and (":" in name or "." in name)


def names_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from names_in(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item, key)
    elif is_name(key, value):
        yield value


def own_modules(names: list[str]) -> list[str]:
    """The modules of those that are no part of a library."""
    modules = (import_path(name).partition(":")[0] for name in names)
    return [module for module in modules if module.partition(".")[0] not in _LIBRARIES]


def imported(value: Any, key: str = "") -> Any:
    """A copy of the options, with what each name stands for in its place."""
    if isinstance(value, dict):
        return {inner: imported(item, inner) for inner, item in value.items()}
    if isinstance(value, list):
        return [imported(item, key) for item in value]
    return load(import_path(value)) if is_name(key, value) else value


def canonical(algorithm: str | None) -> str:
    """A name in ALGORITHMS or an import path, so that one algorithm has one hash."""
    if algorithm is None:
        raise UserError(f"name an `algorithm`. Choose from: {', '.join(ALGORITHMS)}.")
    if is_path(algorithm):
        if (path := import_path(algorithm)).startswith(("sbx:", "sbx.")):
            require_extra("sbx", f"The algorithm {path}")
        return path
    word = algorithm.lower().replace("_", "").replace("-", "")
    if word == "her":
        raise UserError(
            "HER is a replay buffer. Name an off-policy algorithm, with "
            "`options: {replay_buffer_class: HerReplayBuffer}`."
        )
    if word not in _SPELLINGS:
        raise UserError(
            f"unknown algorithm {algorithm!r}. {suggest(algorithm.lower(), ALGORITHMS)} "
            "Name a class of your own as `module:Class`."
        )
    return _SPELLINGS[word]


def algorithm_class(algorithm: str | None) -> Any:
    from sb3_contrib import ARS
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    name = canonical(algorithm)
    found = load(ALGORITHMS[name][0] if name in ALGORITHMS else name)
    bases = (OnPolicyAlgorithm, OffPolicyAlgorithm, ARS)
    if not (isinstance(found, type) and issubclass(found, bases)):
        raise UserError(
            f"{defined_at(found)} is no algorithm of Stable-Baselines3. Name a subclass of one, "
            "or of its OnPolicyAlgorithm or OffPolicyAlgorithm."
        )
    return found


def namesake(algorithm: str | None) -> str | None:
    """The key of ALGORITHMS that it is, or that it is SBX's port of. None for a user's class."""
    name = canonical(algorithm).removeprefix("sbx:").lower()
    return name if name in ALGORITHMS else None


def rollout(algorithm: str | None) -> Rollout | None:
    # SBX has the defaults of its namesakes, and importing JAX would slow every job of a study.
    name = namesake(algorithm)
    return ALGORITHMS[name][1] if name else rollout_of(algorithm_class(algorithm))


def rollout_of(algorithm: type) -> Rollout | None:
    from sb3_contrib import ARS
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    if issubclass(algorithm, ARS):
        return None
    option = "n_steps" if issubclass(algorithm, OnPolicyAlgorithm) else "train_freq"
    parameter = parameters(algorithm).get(option)
    return Rollout(option, parameter and parameter.default)


def parameters(algorithm: type) -> dict[str, inspect.Parameter]:
    """The keyword arguments of a class, with those of the bases that its `**kwargs` go to."""
    found: dict[str, inspect.Parameter] = {}
    for base in algorithm.__mro__[:-1]:
        if "__init__" in vars(base):
            _, *own = inspect.signature(vars(base)["__init__"]).parameters.values()
            named = {p.name: p for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            found = named | found
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
                break
    return found


def uses_jax(algorithm: type) -> bool:
    return any(base.__module__.startswith("sbx.") for base in algorithm.__mro__)
