"""Makes GRPO's trainer, policy and export."""

from contextlib import closing
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from rltrials.api.component import Site, users_module
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.training import Trainer
from rltrials.api.user_code import user_code_errors
from rltrials.errors import UserError
from rltrials.integrations.llm.factory import ANSWER_FIGURES, TRAINING_REWARD, LLMLearner
from rltrials.integrations.llm.grpo.settings import GRPOSettings

_DRAWS = 16


class GRPO(GRPOSettings, LLMLearner):
    """GRPO on a LoRA adapter of a language model; a step is one group of answers to one prompt."""

    unhashed = ("evaluation_batch", "gradient_batch")

    def pair_with(self, environment: Environment) -> tuple[Self, Environment]:
        if getattr(environment, "needs_constraint", False) and not self.constrain:
            raise UserError(
                f"{environment.kind} accepts only its exact choices as answers. Set "
                "`constrain: true` in the learner."
            )
        return self, environment

    def unused_settings(self) -> dict[str, str]:
        if self.iterations * self.minibatches > 1:
            return super().unused_settings()
        reason = "one optimiser step an update never clips; raise `minibatches` or `iterations`"
        return super().unused_settings() | dict.fromkeys(("clip_low", "clip_high"), reason)

    def dry_run_notes(self, environment: Environment, budget: int) -> list[str]:
        if self.independent_draws or not _reward_is_drawn(environment):
            return []
        return [
            "the reward is drawn at random, and all answers of a group get the same draw. If it "
            "is only noise, as in a random control, nothing will be trained. For that, set "
            "`independent_draws: true` in the learner."
        ]

    def depends_on_budget(self) -> str | None:
        return "`schedule: linear` depends on the budget" if self.schedule == "linear" else None

    def figures(self) -> dict[str, Figure]:
        return {
            "training_reward": TRAINING_REWARD,
            "training_loss": CurveFigure(
                "loss",
                "Loss",
                "Advantages sum to zero within a group, so its level says little about learning. "
                "An entropy bonus makes it negative.",
            ),
            "training_entropy": CurveFigure(
                "entropy",
                "Entropy of a token (nats)",
                "If it falls to zero, the answers of a group are all alike and learning stops.",
            ),
            "training_kl": CurveFigure(
                "kl",
                "KL divergence of a token (nats)",
                "From the policy that the run started with. Without `kl_coef` it is measured at "
                "every tenth update.",
            ),
            **ANSWER_FIGURES,
            "format_compliance": CurveFigure(
                "format_rate",
                "Share of valid answers",
                "Sampled answers that the environment could parse. It is 1 by construction for a "
                "data set, and under `constrain: true` where a choice is all that the task needs.",
            ),
        }

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        from rltrials.integrations.llm.grpo.trainer import GRPOTrainer

        return GRPOTrainer(self, environment.make(site), site, seed, steps)


def _reward_is_drawn(environment: Environment) -> bool:
    """Whether the first answer's reward changes with `np_random`, in a user's own task."""
    from rltrials.api.baselines import guess

    if not users_module(environment) or environment.recipes():  # No inputs exist yet.
        return False
    with (
        user_code_errors(f"Playing {environment.kind}"),
        closing(cast(Any, environment.make(Site(Path())))) as env,
    ):
        answer = guess(env.reset(seed=0)[0], np.random.default_rng(0))
        rewards = set()
        for seed in range(_DRAWS):
            with closing(env.branch()) as branch:
                branch.np_random = generator = np.random.default_rng(seed)
                before = generator.bit_generator.state
                rewards.add(float(branch.step(answer)[1]))
            if generator.bit_generator.state == before:  # A step may be slow, so look no further.
                return False
    return len(rewards) > 1
