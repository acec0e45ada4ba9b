"""Makes the table's trainer and policy. It has no settings."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, cast

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner, Trainer

if TYPE_CHECKING:
    from rltrials.api.text import TextEnv


class TableLearner(Learner):
    """The mean reward of each choice of each prompt, with no model; a step is one prompt."""

    interface: ClassVar[Literal["control", "text"]] = "text"

    def counts_prompts(self) -> bool:
        return True

    def depends_on_budget(self) -> str | None:
        return None

    def check(self, environment: Environment, site: Site) -> None:
        # An environment with inputs cannot be made yet. Its trainer meets the same check.
        if not environment.recipes():
            self.trainer(environment, site, seed=0, steps=1).close()

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        from rltrials_studies.table.trainer import TableTrainer

        return TableTrainer(cast("TextEnv", environment.make(site)), seed)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials_studies.table.policy import SNAPSHOT, RewardTable, TablePolicy

        if snapshot is None:
            raise ValueError("table has no baselines, so its policy needs a snapshot")
        return TablePolicy(RewardTable.read(snapshot / SNAPSHOT))
