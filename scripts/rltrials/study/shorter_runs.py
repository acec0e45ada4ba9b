"""The finished runs that differ from a planned one only in a smaller budget."""

from dataclasses import dataclass, replace

from rltrials.errors import UserError
from rltrials.plan.snapshots import snapshot_steps
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.paths import RunPaths
from rltrials.storage.runs import NoCheckpoint, TrainedRecord, TunedRecord
from rltrials.study.grid import Grid
from rltrials.study.runs import Run

MOST_SUGGESTED = 50


@dataclass(frozen=True)
class ShorterRun:
    paths: RunPaths
    step: int
    """That of its last checkpoint, or else its budget."""
    obstacle: str | None
    """Why the longer run cannot go on from it, as a clause."""


class ShorterRuns:
    """Reads no checkpoint."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def best(self, run: Run) -> ShorterRun | None:
        """The longest that it can go on from, or else the longest."""
        grid, found = self._grid, []
        for name in self._candidates(run):
            paths = grid.paths.run(name)
            if name == run.name or not (snapshots := _snapshots(paths)):
                continue
            shorter = replace(run.arm, snapshots=tuple(snapshots))
            if shorter.steps < run.arm.steps and name.endswith(
                grid.naming.run_hash(shorter, run.seed)
            ):
                step = max(checkpoint_steps(paths), snapshots[-1])
                found.append(ShorterRun(paths, step, self._obstacle(run, paths, snapshots)))
        return max(found, key=lambda it: (not it.obstacle, it.step), default=None)

    def _candidates(self, run: Run) -> list[str]:
        """The folders of its seed that its arm or its key has had."""
        naming, study = self._grid.naming, self._grid.paths
        stored = naming.aliases.runs_under(naming.named(run.arm).alias.key)
        folder = run.name.rpartition("/")[0]
        beside = (f"{folder}/{leaf}" for leaf in study.names_in(folder))
        # An arm may have thousands, and the first test is far quicker than the second.
        names = {name for name in (*stored, *beside) if f"{run.seed}-" in name}
        return sorted(
            name for name in names if (key := study.run(name).key) and key.seed == run.seed
        )

    def _obstacle(self, run: Run, shorter: RunPaths, snapshots: list[int]) -> str | None:
        learner, search = run.arm.learner, self._grid.searches.get(run.arm.name)
        assert learner is not None
        if reason := learner.depends_on_budget():
            return reason
        if shorter.failure.exists():
            return "the shorter run failed"
        if search and not (
            search.winner
            and shorter.tuned.exists()
            and TunedRecord.read(shorter.tuned).values == search.winner.values
        ):
            return "tuning may choose other values than the shorter run had"
        if (step := checkpoint_steps(shorter)) < snapshots[-1]:
            if shorter.not_kept.exists():
                return NoCheckpoint.read(shorter.not_kept).reason
            return "the shorter run's last checkpoint was deleted or was never written"
        for needed in (due for due in run.arm.snapshots if due <= step):
            if needed not in snapshots:
                advice = self._fitting_count(run, snapshots, step)
                return f"the shorter run has no snapshot of step {needed:,}{advice}"
            if not shorter.snapshot(needed).exists():
                return f"the shorter run's snapshot of step {needed:,} was deleted"
        return None

    def _fitting_count(self, run: Run, snapshots: list[int], step: int) -> str:
        """Advice on the number of snapshots, nearest to the plan's, that would need no others."""
        arm, plan, search = run.arm, self._grid.plan, self._grid.searches.get(run.arm.name)
        assert arm.learner is not None
        stride = search.strides[arm.task] if search else arm.learner.stride
        budget = plan.budget_of(arm.name, arm.task)
        for count in sorted(range(1, MOST_SUGGESTED), key=lambda n: (abs(n - plan.snapshots), -n)):
            if all(it > step or it in snapshots for it in snapshot_steps(budget, count, stride)):
                return f" (`snapshots: {count}` would need none that it lacks)"
        return ""


def _snapshots(run: RunPaths) -> list[int]:
    """Nothing if it is unfinished. A damaged record of another run must not stop this one."""
    try:
        return TrainedRecord.read(run.trained).snapshots
    except (FileNotFoundError, UserError):
        return []
