"""From a plan's settings to TRL's configuration, and the check of its options before any job."""

import dataclasses
import os
from types import NoneType
from typing import Any, get_args

import transformers
import trl
from accelerate import PartialState
from accelerate.commands.config.config_args import ClusterConfig

from rltrials.errors import UserError, suggest
from rltrials.integrations.llm.trl.launch import user_config
from rltrials.integrations.llm.trl.settings import TRLSettings

# Of the options that TRL inherits, those that a machine without the job's GPUs can judge.
_PORTABLE = ("lr_scheduler_type", "optim", "warmup_steps")
_ONLINE = ("local_files_only", "revision", "trust_remote_code", "use_kernels")
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", NoneType: "null"}


def trl_class(settings: TRLSettings, suffix: str) -> Any:
    """The trainer's `Config`, or the `Trainer` itself."""
    name = settings.trainer_name
    return getattr(trl, (name.capitalize() if name == "distillation" else name.upper()) + suffix)


def arguments(settings: TRLSettings) -> dict[str, Any]:
    """All but those that a job adds."""
    ours: dict[str, Any] = {
        "bf16": settings.precision == "bf16",
        "fp16": settings.precision == "fp16",
        "activation_checkpointing": settings.gradient_checkpointing,
        "ddp_find_unused_parameters": False,
        "disable_tqdm": True,
    }
    if settings.learning_rate is not None:
        ours["learning_rate"] = settings.learning_rate
    if settings.samples:
        ours["max_completion_length"] = settings.max_new_tokens
        ours |= {"temperature": settings.temperature, "top_p": settings.top_p}
    else:
        ours["max_length"] = None  # TRL's default would cut long rows short without a word.
    return ours | settings.options | settings.batch_options


def check_options(settings: TRLSettings) -> None:
    config = trl_class(settings, "Config")
    fields = {field.name: field for field in dataclasses.fields(config) if field.init}
    for key, value in settings.options.items():
        if key not in fields:
            raise UserError(
                f"learner.options: {config.__name__} has no option {key!r}. {suggest(key, fields)}"
            )
        if wanted := _wanted_instead(value, fields[key].type):
            raise UserError(f"learner.options.{key}: TRL takes {wanted}, got {value!r:.80}.")
    loading = settings.options.get("model_init_kwargs", {})
    if not isinstance(loading, dict) or loading.keys() & _ONLINE:
        raise UserError(
            f"learner.options.model_init_kwargs: give a mapping without {', '.join(_ONLINE)}, "
            "since jobs load the model from disk."
        )
    _build_for_one_process(settings, config)


def check_accelerate_keys(settings: TRLSettings) -> None:
    known = [field.name for field in dataclasses.fields(ClusterConfig)]
    for key in user_config(settings):
        if key not in (*known, "fp16", "dynamo_backend"):  # Those two are of older files.
            raise UserError(
                f"{settings.accelerate}: accelerate has no key {key!r}. {suggest(key, known)}"
            )


def _wanted_instead(value: Any, annotation: Any) -> str | None:
    """TRL checks no types, and would take the text `false` for true."""
    kinds = get_args(annotation) or (annotation,)
    fits = type(value) in kinds or (type(value) is int and float in kinds)
    plain = all(kind in _WORDS for kind in kinds)
    return " or ".join(_WORDS[kind] for kind in kinds) if plain and not fits else None


def _build_for_one_process(settings: TRLSettings, config: Any) -> None:
    """TRL is the judge of how its own options go together."""
    inherited = {field.name for field in dataclasses.fields(transformers.TrainingArguments)}
    given = {k: v for k, v in arguments(settings).items() if k not in inherited or k in _PORTABLE}
    given |= settings.batch_options
    given["per_device_train_batch_size"] *= settings.processes
    variables = dict(os.environ)
    try:
        config(use_cpu=True, bf16=False, report_to="none", **given)
    except (TypeError, ValueError) as error:
        raise UserError(f"learner.options: TRL refuses them. {error}") from None
    finally:  # Both would outlast the check, and the variables would reach every job.
        PartialState._reset_state()
        os.environ.clear()
        os.environ.update(variables)
