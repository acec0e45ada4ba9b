"""The `sb3` block of a plan. Its keys are those of the RL Baselines3 Zoo."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from rltrials.api.settings.base import Settings
from rltrials.api.settings.python_literals import DottedName, read_literal
from rltrials.api.settings.types import Count, Integer, Natural, NonNegative, Options, Share

_ZOO_KEYS = (
    *("policy", "n_envs", "normalize", "frame_stack", "env_wrapper"),
    *("noise_type", "noise_std"),
)
"""The keys of a Zoo entry that are settings here, and no arguments of the algorithm."""

_SET_ELSEWHERE = {
    "n_timesteps": "the plan's `budget`",
    "seed": "the plan's `seeds`",
    "device": "the plan's `device`",
    "env": "the plan's `environment`",
    "tensorboard_log": "the plan's `tracking`",
    "action_noise": "`noise_type` and `noise_std`",
}
# The libraries take `1e6` for no count, and would meet a wrong range only in training.
_NUMBERS: list[tuple[TypeAdapter[Any], tuple[str, ...]]] = [
    (TypeAdapter(Count), ("n_steps", "batch_size", "n_epochs", "buffer_size", "train_freq")),
    (TypeAdapter(Count), ("target_update_interval", "policy_delay", "n_critic_updates")),
    (TypeAdapter(Count), ("n_delta", "n_top", "n_eval_episodes", "cg_max_steps")),
    (TypeAdapter(Natural), ("learning_starts", "top_quantiles_to_drop_per_net")),
    (TypeAdapter(Integer), ("gradient_steps", "sde_sample_freq")),
    (TypeAdapter(Share), ("gamma", "gae_lambda", "tau")),
]


def is_name(key: str, value: Any) -> bool:
    """Whether an option's value stands for a class or a function."""
    return isinstance(value, str) and (
        key.endswith(("_class", "_fn")) or value.startswith(("nn.", "th.", "torch."))
    )


def linear_start(value: Any) -> float | None:
    """The first value of a schedule such as `lin_0.001`."""
    number = r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?"
    is_schedule = isinstance(value, str) and re.fullmatch(f"lin_{number}", value)
    return float(value.removeprefix("lin_")) if is_schedule else None


def read_mapping(given: Any) -> Any:
    """A mapping, which may be written as Python in text."""
    return _plain("", read_literal(given)) if isinstance(given, str) else given


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(str(name), item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(key, item) for item in value]
    if isinstance(value, DottedName) and not is_name(key, value):
        raise ValueError(
            f"{value} is a name, and only a key that ends in _class or _fn takes one. "
            "Write a mapping, with any text in quotes"
        )
    return str(value) if isinstance(value, str) else value


def _read_options(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    options = {}
    for key, value in given.items():
        if key in _SET_ELSEWHERE:
            raise ValueError(f"{key} is no option here. Use {_SET_ELSEWHERE[key]}")
        try:
            options[key] = _read_option(str(key), value)
        except ValidationError as error:
            raise ValueError(f"{key}: {error.errors()[0]['msg'].lower()}, got {value!r}") from None
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return options


def _read_option(key: str, value: Any) -> Any:
    if key.endswith("_kwargs"):
        return read_mapping(value)
    if (start := linear_start(value)) is not None:
        return f"lin_{start!r}"
    if key == "train_freq" and isinstance(value, list):
        if len(value) != 2 or value[1] not in ("step", "episode"):
            raise ValueError(f"expected a count, [COUNT, step] or [COUNT, episode], got {value}")
        return [_read_option(key, value[0]), value[1]]
    for adapter, keys in _NUMBERS:
        if key in keys and (value is not None or key != "n_top"):
            return adapter.validate_python(value)
    return value


def _read_normalize(given: Any) -> Any:
    value = read_mapping(given)
    return True if value == {} else value


def _read_wrappers(given: Any) -> Any:
    wrappers = []
    for wrapper in given if isinstance(given, list | tuple) else [given] if given else []:
        pair = {wrapper: {}} if isinstance(wrapper, str) else wrapper
        if not isinstance(pair, dict) or len(pair) != 1:
            raise ValueError(
                f"expected a wrapper's name, or its name with its arguments indented below, "
                f"got {wrapper!r:.80}"
            )
        wrappers.append({name: arguments or {} for name, arguments in pair.items()})
    return wrappers


Word = Annotated[str, Field(min_length=1), AfterValidator(lambda word: "".join(word.split()))]
Wrappers = Annotated[
    tuple[dict[str, Options], ...],
    BeforeValidator(_read_wrappers, json_schema_input_type=str | list[str | dict[str, Any]] | None),
]
Normalize = Annotated[
    bool | Options,
    BeforeValidator(_read_normalize, json_schema_input_type=bool | str | dict[str, Any]),
]


class SB3Settings(Settings):
    algorithm: Word | None = None
    """`a2c`, `ars`, `crossq`, `ddpg`, `dqn`, `maskable_ppo`, `ppo`, `qrdqn`, `recurrent_ppo`,
    `sac`, `td3`, `tqc` or `trpo`; or a class as `module:Class`, such as `sbx:SAC`. Every arm
    needs one."""
    options: Annotated[Options, BeforeValidator(_read_options)] = Field(default={})
    """The algorithm's keyword arguments. Those left out keep the library's defaults. `lin_0.001`
    is a schedule that falls to zero. A key that ends in `_class` or `_fn` takes a class, such as
    `nn.ReLU` or `module:Class`. A mapping may be written as the Zoo's `"dict(...)"`, which is
    parsed and never run."""
    zoo: Annotated[str, Field(min_length=1)] | None = None
    """A hyperparameter file of the RL Baselines3 Zoo, beside the plan or in the working folder.
    The plan's own settings are laid over its entry for the environment."""
    zoo_entry: Word | None = None
    """The entry to use. By default the environment's id, or else `atari` for an Atari game, or
    else `default`."""
    policy_name: Word | None = Field(default=None, alias="policy")
    """Such as `MlpPolicy`, or a class as `module:Class`. By default it follows the observations."""
    n_envs: Count = 1
    """Environments played side by side, in one process."""
    normalize: Normalize = False
    """Whether to use `VecNormalize`, or its keyword arguments."""
    frame_stack: Count | None = None
    """Stack this many observations with `VecFrameStack`."""
    env_wrapper: Wrappers = ()
    """Wrappers as the Zoo writes them. They are added to `environment.wrappers`."""
    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = None
    """Noise on the actions in training: `normal` or `ornstein-uhlenbeck`."""
    noise_std: NonNegative | None = None
    """Its standard deviation."""
    torch_threads: Count = 1
    """Threads for the network. A setting, since the order of sums, and so the result, varies."""

    @property
    def network(self) -> dict[str, Any]:
        """The settings that decide what its weights mean."""
        normalize = self.normalize if isinstance(self.normalize, dict) else {}
        return {
            "algorithm": self.algorithm,
            "policy": self.policy_name,
            "frame_stack": self.frame_stack,
            "normalize": bool(self.normalize) and normalize.get("norm_obs", True),
            "normalize.norm_obs_keys": normalize.get("norm_obs_keys"),
            "options.policy_kwargs": self.options.get("policy_kwargs") or None,
            "options.use_sde": self.options.get("use_sde", False),
        }

    @model_validator(mode="before")
    @classmethod
    def _takes_an_entry_as_options(cls, given: Any) -> Any:
        """So that a Zoo entry can be pasted under `options`."""
        if not isinstance(given, dict):
            return given
        for key in ("learning_rate", "policy_kwargs", *(k for _, keys in _NUMBERS for k in keys)):
            if key in given:
                raise ValueError(f"{key} is an argument of the algorithm. Put it under `options`")
        if not isinstance(options := given.get("options"), dict):
            return given
        lifted = {key: options[key] for key in _ZOO_KEYS if key in options}
        if twice := sorted(lifted.keys() & given.keys()):
            raise ValueError(f"{twice[0]} is given both here and under `options`. Keep one")
        rest = {key: value for key, value in options.items() if key not in lifted}
        return given | lifted | {"options": rest}

    @model_validator(mode="after")
    def _has_a_file_for_its_entry(self) -> Self:
        if self.zoo_entry and not self.zoo:
            raise ValueError("zoo_entry names an entry of a file. Name that file as `zoo`")
        return self
