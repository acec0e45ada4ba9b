"""The `reinforce` block of a plan."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner, Trainer
from rltrials.figures.base import Figure
from rltrials.figures.curve import CurveFigure
from rltrials.settings.types import Count, NonNegative, Share


class Reinforce(Learner):
    """REINFORCE on a linear softmax policy: one step of gradient ascent after each episode."""

    interface: ClassVar[Literal["control", "text"]] = "control"

    kind: Literal["reinforce"] = "reinforce"
    """Names this learner."""
    learning_rate: NonNegative = 0.1
    """The step size. At 0 the policy stays uniform, which makes a control arm."""
    baseline_decay: Annotated[Share, Field(lt=1)] = 0.9
    """The weight of the past in the moving average of returns."""
    n_steps: Count = 300
    """Steps in one row of the training curve. It has no effect on what is learned."""

    @property
    def stride(self) -> int:
        return self.n_steps

    def figures(self) -> dict[str, Figure]:
        caption = "Mean return of the training episodes that ended in each stretch of steps."
        return {"training_return": CurveFigure("return", "Training return", caption)}

    def check(self, environment: Environment, site: Site) -> None:
        # An environment with inputs cannot be made yet. Its trainer meets the same checks.
        if not environment.recipes():
            from rltrials.learners.reinforce.options import Options

            with environment.make(site) as env:
                Options(env)

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        from rltrials.learners.reinforce.trainer import ReinforceTrainer

        return ReinforceTrainer(self, environment.make(site), seed)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.learners.reinforce.options import Options
        from rltrials.learners.reinforce.policy import LinearPolicy, read_weights

        if snapshot is None:
            raise ValueError("reinforce has no baselines, so its policy needs a snapshot")
        with environment.make(site, environment.tasks()[0]) as env:
            options = Options(env)
        return LinearPolicy(options, read_weights(snapshot), greedy)
