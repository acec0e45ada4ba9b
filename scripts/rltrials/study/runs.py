"""One run of an arm, and the folder that holds it."""

from dataclasses import dataclass, replace
from pathlib import Path

from rltrials.api.learner import Learner
from rltrials.errors import UserError
from rltrials.plan.arms import Arm
from rltrials.storage.paths import RunKey, RunPaths, glob


@dataclass(frozen=True)
class Run:
    arm: Arm
    seed: int | None
    """None for a constant baseline."""
    paths: RunPaths
    source: "Run | None" = None
    """The run whose final policy it starts from."""

    @property
    def key(self) -> RunKey:
        return self.arm.run_key(self.seed)

    @property
    def name(self) -> str:
        """`runs/ARM/SEED-HASH`, or alike. `ARM` is what its arm was called when it began."""
        return self.paths.name

    def is_trained(self) -> bool:
        """Also if its snapshots were deleted to save space, as its evaluations stand for them."""
        paths = self.paths
        return bool(
            paths.snapshot(self.arm.steps).exists()
            or paths.failure.exists()
            or (paths.trained.exists() and paths.trained.stat().st_size)  # Empty if it was spared.
            or glob(paths.evaluation("*"))
        )

    def with_learner(self, learner: Learner) -> "Run":
        return replace(self, arm=replace(self.arm, learner=learner))

    def snapshot(self, step: int) -> Path | None:
        """The folder of a policy that training has saved. A baseline has none."""
        if not self.arm.trained:
            return None
        if not (snapshot := self.paths.snapshot(step)).exists():
            raise UserError(
                f"{snapshot} is missing. Restore it, or delete the run's folder to retrain."
            )
        return snapshot
