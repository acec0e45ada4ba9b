"""`learner: {kind: trl}` in a plan."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from rltrials.api.pretrained_model import PretrainedModel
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
        "teacher_model_name_or_path teacher_model_revision teacher_model_init_kwargs": (
            "Use `teacher` and `teacher_revision`"
        ),
        "precompute_ref_log_probs": "TRL would keep them in a cache outside the run",
        "trust_remote_code": "A model's own code is never fetched",
        "chat_template_path eos_token": "Evaluation uses the model's own tokenizer, so change that",
        "dataset_text_field dataset_kwargs completion_only_loss assistant_only_loss": (
            "The loss is on the column that `completion_column` names"
        ),
    }.items()
    for key in keys.split()
}
LOSSES = {
    "sft": ("supervised_loss", "Cross-entropy of the answers that supervised arms imitate."),
    "dpo": ("preference_loss", "DPO's loss on the pairs of a chosen and a rejected answer."),
    "distillation": ("distillation_loss", "Divergence from the teacher, on the student's answers."),
}
"""For each trainer whose loss shows its progress, the curve's column and its caption."""


class Cycle(NamedTuple):
    """The shortest stretch of training that ends with an update and leaves no answer unused."""

    prompts: int
    updates: int


class TRLSettings(LLMSettings):
    trainer_name: Literal["grpo", "rloo", "sft", "dpo", "distillation"] = Field(
        default="grpo", alias="trainer"
    )
    """Which of TRL's trainers. `dpo` reads the training file's columns `chosen` and `rejected`."""
    processes: Count = 1
    """The ranks that accelerate launches, on one machine. On GPUs there is one for each."""
    accelerate: Annotated[str, Field(min_length=1)] | None = None
    """An accelerate configuration file beside the plan, as for FSDP or DeepSpeed. Without one,
    each process holds the whole model."""
    options: Options = Field(default={})
    """Arguments of its configuration, such as `GRPOConfig`. One wins over a setting here that
    means the same."""
    lora: bool = True
    """Train a LoRA adapter. With `false`, all weights are trained, and a snapshot holds all."""
    learning_rate: NonNegative | None = None
    """By default that of TRL's trainer."""
    group_size: Annotated[Count, Field(ge=2)] | None = None
    """Answers to each prompt, TRL's `num_generations`. By default 8 for GRPO and 2 for RLOO."""
    completion_column: str = "completion"
    """For `sft`, the column of the training file that holds the answer to imitate."""
    teacher: str | None = None
    """For `distillation`, the model whose next tokens the student learns on answers of its own. It
    needs the student's tokenizer, and is loaded in the student's `precision`."""
    teacher_revision: str | None = None
    """A commit, tag or branch of the teacher on the hub."""

    @property
    def has_adapter(self) -> bool:
        return self.lora

    @property
    def samples(self) -> bool:
        """Whether the model writes the answers that it is trained on."""
        return self.trainer_name not in ("sft", "dpo")

    @property
    def rewarded(self) -> bool:
        """Whether it learns from the rewards of a group of answers."""
        return self.trainer_name in ("grpo", "rloo")

    @property
    def answer_columns(self) -> dict[str, str]:
        """Those of the training file that it learns from, and how to name another."""
        if self.trainer_name == "dpo":
            return dict.fromkeys(("chosen", "rejected"), "environment.columns")
        return {} if self.samples else {self.completion_column: "learner.completion_column"}

    @property
    def teacher_model(self) -> PretrainedModel | None:
        if not self.teacher:
            return None
        return PretrainedModel(source=self.teacher, revision=self.teacher_revision)

    @property
    def batch_options(self) -> dict[str, int]:
        """Those that decide the steps of an update. All are passed on, so no default can differ."""
        sizes = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 1}
        if self.rewarded:
            group = self.group_size or (8 if self.trainer_name == "grpo" else 2)
            sizes |= {"num_generations": group, "num_iterations": 1}
        return {key: _count(self.options, key) or size for key, size in sizes.items()}

    @property
    def cycle(self) -> Cycle:
        sizes = self.batch_options
        batch = sizes["per_device_train_batch_size"] * self.processes
        accumulation = sizes["gradient_accumulation_steps"]
        if not self.rewarded:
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
        if self.quantization != "none" and not self.lora:
            raise ValueError("weights in 4 bits cannot be trained. Set `lora: true`")
        if self.adapter and not self.lora:
            raise ValueError("`lora: false` trains a whole model. Merge the `adapter` into it")
        if self.trainer_name == "distillation" and not self.teacher:
            raise ValueError("distillation needs a `teacher`, such as a larger model of its family")
        _ = self.cycle
        return self


def _count(options: dict[str, Any], key: str) -> int | None:
    value = options.get(key)
    if key in options and not (type(value) is int and value > 0):
        raise ValueError(f"options.{key}: expected a whole number above 0, got {value!r}")
    return value
