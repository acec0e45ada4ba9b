"""`learner: {kind: grpo}` in a plan."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rltrials.api.settings.types import Count, NonNegative, Positive, Share
from rltrials.integrations.llm.settings import LLMSettings


class GRPOSettings(LLMSettings):
    group_size: Annotated[Count, Field(ge=2)] = 8
    """Answers to each prompt."""
    groups: Count = 1
    """Groups that go through the model at once, each from an episode of its own."""
    accumulation: Count = 1
    """Batches of `groups` whose gradients add up to one update."""
    rounds: Literal["all", "first"] = "all"
    """Branch a group in every round of an episode, or only in the first."""
    credit: Literal["immediate", "return_to_go", "episode"] = "immediate"
    """Judge an answer by its own reward, or play its branch out and add what follows. `episode`
    trains every turn of the branch on its total, which `immediate` also does in a conversation."""
    independent_draws: bool = False
    """Give each answer's branch its own `np_random`, as a reward that is noise needs. Otherwise
    the answers of a group are compared under the same draws."""

    loss: Literal["grpo", "dr_grpo", "dapo"] = "dapo"
    """Average over each answer's tokens first, divide by a constant, or average all tokens."""
    scale_rewards: Literal["group", "none"] = "group"
    """Divide advantages by the group's standard deviation, or leave them (as in Dr. GRPO)."""
    iterations: Count = 1
    """Passes over the answers of an update."""
    minibatches: Count = 1
    """Optimiser steps in each pass, each on its share of the answers. Clipping acts from an
    update's second step on."""
    clip_low: Share = 0.2
    """A token's probability may fall by this share before it stops getting gradient."""
    clip_high: NonNegative = 0.2
    """A token's probability may rise by this share before it stops getting gradient."""
    kl_coef: NonNegative = 0.0
    """Weight of the KL divergence from the policy that the run started with."""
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

    gradient_batch: Count | None = None
    """The most answers in one gradient pass, to save memory. Changing it retrains nothing."""

    @model_validator(mode="after")
    def _minibatches_have_answers(self) -> Self:
        if self.minibatches > (answers := self.stride * self.group_size):
            raise ValueError(
                f"`minibatches` is {self.minibatches}, but an update has only {answers} answers. "
                "Lower it, or raise `groups` or `accumulation`"
            )
        return self

    @property
    def stride(self) -> int:
        return self.groups * self.accumulation
