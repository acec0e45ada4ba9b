"""`learner: {kind: trl}` in a plan."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from rltrials.api.settings.types import Count, NonNegative, Options
from rltrials.integrations.llm.settings import LLMSettings

# TRL's names for settings that evaluation needs too.
_OUR_NAMES = {
    "max_completion_length": "max_new_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "chat_template_kwargs": "chat_options",
    "gradient_checkpointing": "gradient_checkpointing",
    "activation_checkpointing": "gradient_checkpointing",
}
_NOT_OPTIONS = {
    key: advice
    for keys, advice in {
        "seed data_seed": "Use the plan's `seeds`",
        "max_steps num_train_epochs": "Use the plan's `budget`, which counts prompts",
        "packing": "The plan's `budget` counts prompts, which packing would merge",
        "auto_find_batch_size": "The size of a batch decides the steps of an update, so give it",
        "train_sampling_strategy ignore_data_skip": "Rows are shuffled by the run's seed",
        "output_dir resume_from_checkpoint": "Each run has its own folder, and resumes from it",
        "save_strategy save_steps save_total_limit save_only_model load_best_model_at_end": (
            "Use the plan's `snapshots` and `resources.checkpoint_seconds`"
        ),
        "logging_strategy logging_steps logging_first_step logging_nan_inf_filter": (
            "Every batch of prompts gets a row in the training curve"
        ),
        "do_eval eval_strategy eval_steps eval_on_start": "Use the plan's `evaluation`",
        "report_to": "Use the plan's `tracking`",
        "push_to_hub log_completions_hub_repo": "Jobs are offline. Use `rltrials publish`",
        "use_cpu": "Use the plan's `device`",
        "deepspeed fsdp fsdp_config parallelism_config": "Put it in the `accelerate` file",
        "reward_weights": "Give the weights in environment.rewards",
        "remove_unused_columns": "Reward functions get every column",
        "trust_remote_code": "A model's own code is never fetched",
        "chat_template_path eos_token": "Evaluation uses the model's own tokenizer, so change that",
        "dataset_text_field dataset_kwargs completion_only_loss assistant_only_loss": (
            "The loss is on the column that `completion_column` names"
        ),
    }.items()
    for key in keys.split()
}


class Cycle(NamedTuple):
    """The shortest stretch of training that ends with an update and leaves no answer unused."""

    prompts: int
    updates: int


class TRLSettings(LLMSettings):
    trainer_name: Literal["grpo", "rloo", "sft"] = Field(default="grpo", alias="trainer")
    """TRL's `GRPOTrainer`, `RLOOTrainer` or `SFTTrainer`."""
    processes: Count = 1
    """The ranks that accelerate launches, on one machine. On GPUs there is one for each."""
    accelerate: Annotated[str, Field(min_length=1)] | None = None
    """An accelerate configuration file beside the plan, as for FSDP or DeepSpeed. Without one,
    each process holds the whole model."""
    options: Options = Field(default={})
    """Arguments of `GRPOConfig`, `RLOOConfig` or `SFTConfig`. One wins over a setting here that
    means the same."""
    lora: bool = True
    """Train a LoRA adapter. With `false`, all weights are trained, and a snapshot holds all."""
    learning_rate: NonNegative | None = None
    """By default that of TRL's trainer."""
    group_size: Annotated[Count, Field(ge=2)] | None = None
    """Answers to each prompt, TRL's `num_generations`. By default 8 for GRPO and 2 for RLOO."""
    completion_column: str = "completion"
    """For `sft`, the column of the training file that holds the answer to imitate."""

    @property
    def has_adapter(self) -> bool:
        return self.lora

    @property
    def samples(self) -> bool:
        """Whether the model writes the answers that it is trained on."""
        return self.trainer_name != "sft"

    @property
    def batch_options(self) -> dict[str, int]:
        """Those that decide the steps of an update. All are passed on, so no default can differ."""
        sizes = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 1}
        if self.samples:
            group = self.group_size or (8 if self.trainer_name == "grpo" else 2)
            sizes |= {"num_generations": group, "num_iterations": 1}
        return {key: _count(self.options, key) or size for key, size in sizes.items()}

    @property
    def cycle(self) -> Cycle:
        sizes = self.batch_options
        batch = sizes["per_device_train_batch_size"] * self.processes
        accumulation = sizes["gradient_accumulation_steps"]
        if not self.samples:
            return Cycle(batch * accumulation, 1)
        batches = _count(self.options, "steps_per_generation") or accumulation
        answers = _count(self.options, "generation_batch_size") or batch * batches
        for size, what in (
            (batch, "per_device_train_batch_size x processes"),
            (sizes["num_generations"], "num_generations (group_size)"),
        ):
            if answers % size:
                raise ValueError(
                    f"{answers} answers are generated at a time, which is no multiple of {what}, "
                    f"{size}. Change that, or options.generation_batch_size"
                )
        passes = answers // batch * sizes["num_iterations"]
        whole = math.lcm(passes, accumulation)
        return Cycle(whole // passes * answers // sizes["num_generations"], whole // accumulation)

    @property
    def stride(self) -> int:
        return self.cycle.prompts

    @model_validator(mode="before")
    @classmethod
    def _takes_trls_names(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(options := given.get("options"), dict)):
            return given
        for key in options:
            if key in _NOT_OPTIONS:
                raise ValueError(f"options: {key} is no option here. {_NOT_OPTIONS[key]}")
        lifted = {ours: options[key] for key, ours in _OUR_NAMES.items() if key in options}
        rest = {key: value for key, value in options.items() if key not in _OUR_NAMES}
        return given | lifted | {"options": rest}

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        if self.constrain:
            raise ValueError("TRL cannot hold an answer to its choices. Set `constrain: false`")
        if not self.chat_template:
            raise ValueError("TRL applies the model's chat template. Set `chat_template: true`")
        if self.quantization != "none" and not self.lora:
            raise ValueError("weights in 4 bits cannot be trained. Set `lora: true`")
        _ = self.cycle
        return self


def _count(options: dict[str, Any], key: str) -> int | None:
    value = options.get(key)
    if key in options and not (type(value) is int and value > 0):
        raise ValueError(f"options.{key}: expected a whole number above 0, got {value!r}")
    return value
