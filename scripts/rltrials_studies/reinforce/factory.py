"""Makes REINFORCE's trainer and policy."""

from pathlib import Path
from typing import ClassVar, Literal

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.learner import Learner, Trainer, require_alike
from rltrials.errors import UserError
from rltrials_studies.reinforce.settings import ReinforceSettings


class Reinforce(ReinforceSettings, Learner):
    """REINFORCE on a linear softmax policy: one step of gradient ascent after each episode."""

    interface: ClassVar[Literal["control", "text"]] = "control"

    kind: Literal["reinforce"] = "reinforce"
    """Names this learner."""

    def figures(self) -> dict[str, Figure]:
        caption = "Mean return of the training episodes that ended in each stretch of steps."
        return {"training_return": CurveFigure("return", "Training return", caption)}

    def depends_on_budget(self) -> str | None:
        return None

    def unused_settings(self) -> dict[str, str]:
        return {"n_steps": ""}  # It shapes the training curve, so a plan may well set it.

    def check(self, environment: Environment, site: Site) -> None:
        if getattr(environment, "wrapped_for_training", False):
            raise UserError(
                "reinforce resumes by replaying an episode from its seed, which training wrappers "
                "need not allow. Use ppo, or remove environment.training_wrappers and preset."
            )
        # An environment with inputs cannot be made yet. Its trainer meets the same checks.
        if not environment.recipes():
            from rltrials_studies.reinforce.policy import ActionFeatures

            with environment.make(site) as env:
                ActionFeatures(env)

    def check_warm_start(self, source: Learner) -> None:
        require_alike({"kind": self.kind}, {"kind": source.kind})

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        from rltrials_studies.reinforce.trainer import ReinforceTrainer

        return ReinforceTrainer(self, environment.make(site), seed)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials_studies.reinforce.policy import ActionFeatures, LinearPolicy, read_weights

        if snapshot is None:
            raise ValueError("reinforce has no baselines, so its policy needs a snapshot")
        with environment.make(site, environment.tasks()[0]) as env:
            features = ActionFeatures(env)
        return LinearPolicy(features, read_weights(snapshot), greedy)
