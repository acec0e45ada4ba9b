"""One training run, played from its newest saved policy, even while it trains."""

from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium

from rltrials.api import episodes, plugins
from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError, suggest
from rltrials.jobs.saved_policies import SavedPolicies
from rltrials.plan.evaluation import episode_seeds
from rltrials.study.study import Study


def load_run(folder: str | PathLike[str], **keys: Any) -> "SavedRun":
    """The run in a folder such as `results/STUDY/runs/ARM/SEED-HASH`, finished or not.

    It imports the code that the plan names. `keys` replace those that a `Plugin` adds to the plan.
    """
    for key in keys.keys() - plugins.plan_keys():
        raise UserError(f"No package adds the key {key!r}. {suggest(key, plugins.plan_keys())}")
    return SavedRun(Path(folder).expanduser(), keys)


class SavedRun:
    """It writes and locks nothing, so training is not disturbed."""

    environment: Environment
    """That of its arm."""
    site: Site
    """What to make that environment's episodes with."""

    def __init__(self, folder: Path, keys: dict[str, Any]) -> None:
        study, self._run = Study.of_run(folder)
        self.environment, self.site = self._run.arm.environment, study.site(keys=keys)
        self._evaluation = study.plan.evaluation
        self._step: int | None = None
        self._policy: Policy

    def seeds(self, task: str) -> list[int]:
        """Those of the episodes that a task is evaluated on."""
        return list(episode_seeds(self.environment, task, self._evaluation))

    def refresh(self) -> int:
        """Load the policy of the newest snapshot or checkpoint, and return its step."""
        saved, arm = SavedPolicies(self._run), self._run.arm
        if (step := saved.steps[-1]) != self._step:
            assert arm.learner is not None
            greedy, final = self._evaluation.actions == "greedy", step == arm.steps
            with saved.snapshot(step, self.site) as snapshot:
                self._policy = arm.learner.policy(
                    self.environment, self.site, snapshot, greedy, final
                )
            self._step = step
        return step

    def play(self, env: gymnasium.Env[Any, Any], seed: int) -> dict[str, Any]:
        """Play an episode as evaluation would, and return its metrics, `return` and `length`."""
        if self._step is None:
            self.refresh()
        (episode,) = episodes.play([env], self._policy, [seed], agent=self._run.seed or 0)
        return episode.metrics
