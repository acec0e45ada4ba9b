"""`learner: {kind: grpo}` in a plan."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rltrials.api.component import Baseline, Policy, Recipe, Site
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner, Trainer
from rltrials.api.pretrained_model import PretrainedModel
from rltrials.figures.base import Figure
from rltrials.figures.curve import CurveFigure
from rltrials.settings.types import Count, NonNegative, Positive, Share


class GRPO(Learner):
    """GRPO on a LoRA adapter of a chat model; a step is one group of answers to one prompt."""

    interface: ClassVar[Literal["control", "text"]] = "text"
    unhashed: ClassVar[tuple[str, ...]] = ("evaluation_batch",)

    model: Annotated[str, Field(min_length=1)]
    """A causal chat model: its name on the Hugging Face hub, or a folder."""
    revision: str | None = None
    """A commit, tag or branch on the hub. The commit that was fetched is recorded either way."""
    chat_options: dict[str, bool | int | str] = Field(default_factory=dict)
    """Passed to the chat template in training and evaluation, such as `enable_thinking`."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    """Of the frozen model. The adapter is always fp32."""
    quantization: Literal["none", "nf4"] = "none"
    """`nf4` keeps the frozen weights in 4 bits."""
    gradient_checkpointing: bool = False
    """Saves memory, but the gradient pass then reads the prompt once for every answer."""
    lora_rank: Count = 16
    """The rank of the LoRA adapter, which is put on every linear layer but the output."""
    lora_alpha: Count = 32
    """The adapter's output is scaled by this over `lora_rank`."""

    constrain: bool = False
    """Where a prompt lists its choices, allow no other start of an answer."""
    train_on: Literal["answer", "choice"] = "answer"
    """`choice` writes no free text after a choice in training, nor for earlier snapshots."""
    max_new_tokens: Count = 64
    """The most tokens of free text in an answer."""
    temperature: Positive = 1.0
    """Divides the logits wherever answers are sampled."""
    top_p: Annotated[Share, Field(gt=0)] = 1.0
    """Sample only among the likeliest tokens that together have this probability."""

    group_size: Annotated[Count, Field(ge=2)] = 8
    """Answers to each prompt."""
    groups: Count = 1
    """Groups that go through the model at once, each from an episode of its own."""
    accumulation: Count = 1
    """Batches of `groups` whose gradients add up to one update."""
    rounds: Literal["all", "first"] = "all"
    """Branch a group in every round of an episode, or only in the first."""
    credit: Literal["immediate", "return_to_go"] = "immediate"
    """Judge an answer by its own reward, or play its branch out and add what follows."""

    loss: Literal["grpo", "dr_grpo", "dapo"] = "dapo"
    """Average over each answer's tokens first, divide by a constant, or average all tokens."""
    scale_rewards: Literal["group", "none"] = "group"
    """Divide advantages by the group's standard deviation, or leave them (as in Dr. GRPO)."""
    iterations: Count = 1
    """Optimiser steps on each batch of answers. Clipping acts from the second on."""
    clip_low: Share = 0.2
    """A token's probability may fall by this share before it stops getting gradient."""
    clip_high: NonNegative = 0.2
    """A token's probability may rise by this share before it stops getting gradient."""
    kl_coef: NonNegative = 0.0
    """Weight of the KL divergence from the untrained model."""
    entropy_coef: NonNegative = 0.0
    """Weight of the entropy bonus."""

    optimizer: Literal["adamw", "adamw_8bit"] = "adamw"
    """`adamw_8bit` keeps the optimiser's moments in 8 bits."""
    learning_rate: NonNegative = 1e-5
    """The optimiser's step size, at the start of the run."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` lowers the rate to zero at the end of the budget."""
    weight_decay: NonNegative = 0.0
    """AdamW's decay of the adapter's weights."""
    max_grad_norm: Positive = 1.0
    """Longer gradients are scaled down to this norm."""

    evaluation_batch: Count = 16
    """Prompts that evaluation answers at once. Changing it retrains nothing."""

    @model_validator(mode="after")
    def _choice_needs_constraint(self) -> Self:
        if self.train_on == "choice" and not self.constrain:
            raise ValueError("`train_on: choice` needs `constrain: true`, to know where one ends")
        return self

    @property
    def pretrained(self) -> PretrainedModel:
        return PretrainedModel(source=self.model, revision=self.revision)

    @property
    def stride(self) -> int:
        return self.groups * self.accumulation

    def recipes(self) -> list[Recipe]:
        return [self.pretrained]

    def baselines(self) -> dict[str, Baseline]:
        return {"base": Baseline(seeded=False)}

    def figures(self) -> dict[str, Figure]:
        return {
            "training_reward": CurveFigure(
                "reward",
                "Reward of a sampled answer",
                "Each arm is paid in its own reward, so compare trends, not levels.",
            ),
            "training_loss": CurveFigure(
                "loss",
                "Loss",
                "Advantages sum to zero within a group, so its level says little about learning. "
                "An entropy bonus makes it negative.",
            ),
            "format_compliance": CurveFigure(
                "format_rate",
                "Share of valid answers",
                "Sampled answers that the environment could parse. Where a choice is all that "
                "it needs, `constrain: true` makes this 1 by construction.",
            ),
        }

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        from rltrials.learners.llm.grpo.trainer import GRPOTrainer

        return GRPOTrainer(self, environment.make(site), site, seed, steps)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.learners.llm.grpo.policy import ChatPolicy

        return ChatPolicy(self, site, snapshot, greedy, final)

    def export(
        self, environment: Environment, site: Site, snapshot: Path, folder: Path, merged: bool
    ) -> None:
        from rltrials.learners.llm.grpo.export import export

        export(self, site, snapshot, folder, merged)

    def usage(self, merged: bool) -> str:
        from rltrials.learners.llm.grpo.usage import usage

        return usage(self, merged)
