"""Say which finished work a study is about to train again, why, and what that will cost."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rltrials.storage.attempts import Attempt
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.paths import RunKey, RunPaths, glob
from rltrials.storage.runs import TrainedRecord
from rltrials.study.grid import Grid
from rltrials.study.runs import Run
from rltrials.study.shorter_runs import ShorterRuns
from rltrials.study.study import Study
from rltrials.words import counted, duration, listing

MAX_NAMED = 5
_CONTINUED = "continued"
_CLOCKS = {"wall": "in jobs", "cpu": "of CPU time", "gpu": "of GPU time"}


@dataclass
class _Work:
    """The runs that train for one and the same reason."""

    runs: list[Run] = field(default_factory=list)
    steps: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_CLOCKS, 0.0))

    def add(self, run: Run, steps: int, attempts: Sequence[Attempt]) -> None:
        """At the pace of an earlier run's attempts. A script may have logged no steps."""
        self.runs.append(run)
        self.steps += steps
        share = steps / (sum(attempt.steps for attempt in attempts) or steps)
        for clock in _CLOCKS:
            self.seconds[clock] += share * sum(getattr(a, f"{clock}_seconds") for a in attempts)

    def __str__(self) -> str:
        trials = sum(run.name.startswith("trials/") for run in self.runs)
        counts = {"run": len(self.runs) - trials, "tuning run": trials}
        what = listing(counted(count, noun) for noun, count in counts.items() if count)
        arms = list(dict.fromkeys(run.arm.name for run in self.runs))
        return f"{what} of {listing(arms) if len(arms) <= MAX_NAMED else counted(len(arms), 'arm')}"

    @property
    def cost(self) -> str:
        clocks = [clock for clock in _CLOCKS if clock != "gpu" or self.seconds[clock]]
        times = listing(f"{duration(max(self.seconds[it], 1))} {_CLOCKS[it]}" for it in clocks)
        return f"That is {self.steps:,} steps, and by the ledger about {times}."


def retraining(study: Study) -> Iterator[str]:
    """A sentence for each reason. It reads only the records of runs that are about to begin."""
    grid, earlier = study.grid, _EarlierRuns(study.grid)
    work: dict[str, _Work] = defaultdict(_Work)
    shorter_runs, runs = ShorterRuns(grid), study.looks.selected()
    arms = {str(run.arm) for run in runs}
    for run in (*(it for it in grid.trials.values() if str(it.arm) in arms), *runs):
        if not (run.arm.trained and earlier.names(run)) or _has_begun(run):
            continue
        shorter = None if run.name in grid.trials else shorter_runs.best(run)
        if shorter and not shorter.obstacle:
            work[_CONTINUED].add(run, run.arm.steps - shorter.step, _attempts(shorter.paths))
        elif shorter:
            reason = f"the budget is longer, but {shorter.obstacle}"
            work[reason].add(run, run.arm.steps, _attempts(shorter.paths))
        elif attempts := earlier.latest(run):
            work[earlier.reason(run, attempts[0].run)].add(run, run.arm.steps, attempts)
    if continued := work.pop(_CONTINUED, None):
        yield f"Note: {continued} will go on from where a shorter budget ended. {continued.cost}"
    for reason, own in work.items():
        yield f"Warning: {own} will be trained again from the start, as {reason}. {own.cost}"
    if earlier.saw_edited_files:
        plan = shlex.quote(os.path.relpath(study.plan_file))
        yield (
            f"Note: if an edit changes no result, say so with `rltrials keep {plan} --why TEXT`. "
            "List any file that no run reads under `ignore_files`."
        )


def _has_begun(run: Run) -> bool:
    paths = run.paths
    return paths.folder.exists() and bool(
        paths.trained.exists()
        or paths.trial.exists()
        or checkpoint_steps(paths)
        or run.is_trained()
    )


def _attempts(run: RunPaths) -> list[Attempt]:
    job = "trial" if run.name.startswith("trials/") else "train"
    return list(map(Attempt.read, glob(run.attempt(job, "*"))))


class _EarlierRuns:
    """Those in the ledger that have the arm, the task and the seed of a planned run."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._names: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for name, owner in grid.owners.items():
            self._names[_place(name, owner)].append(name)
        self.saw_edited_files = False

    def names(self, run: Run) -> list[str]:
        names = self._names[_place(run.name, self._owner(run))]
        return [name for name in names if self._grid.paths.run(name).attempts.exists()]

    def _owner(self, run: Run) -> RunKey:
        return self._grid.owners[run.name]

    def latest(self, run: Run) -> list[Attempt]:
        """The attempts of the one that finished last, or of this very run if that did."""
        found = (_attempts(self._grid.paths.run(name)) for name in self.names(run))
        finished = [own for own in found if any(attempt.finished for attempt in own)]
        return max(
            finished,
            key=lambda own: (own[0].run == run.name, max(attempt.started for attempt in own)),
            default=[],
        )

    def reason(self, run: Run, name: str) -> str:
        """Why the run of this name does not stand for the planned one."""
        if name == run.name:
            return "their finished folders were deleted, which the report will state"
        naming, trained = self._grid.naming, self._grid.paths.run(name).trained
        is_trial = run.name in self._grid.trials
        now = naming.searches[run.arm.name] if is_trial else naming.named(run.arm)
        history = naming.aliases.history(now.alias.kind, self._owner(run))
        earlier = next((alias for alias in history if name in alias.runs), None)
        changes = now.identity.changes(earlier.identity) if earlier else []
        self.saw_edited_files |= any(change.values is None for change in changes)
        found = ["their tuning" if it.name == "learner.search" else str(it) for it in changes]
        if earlier and earlier.runs[name] != now.alias.generation and not changes:
            found.append("their packages")
        if trained.exists():
            before, steps = TrainedRecord.read(trained).snapshots, run.arm.snapshots
            if before[-1] != steps[-1]:
                found.append(f"the budget ({before[-1]:,} -> {steps[-1]:,})")
            elif tuple(before) != steps:
                found.append("the steps of the snapshots")
        if earlier is None:
            found.append("something in their settings or code")
        shown = found if len(found) <= MAX_NAMED else [*found[:MAX_NAMED], "more"]
        return f"{listing(shown or ['the run that they start from'])} changed"


def _place(name: str, owner: RunKey) -> tuple[str, str, str]:
    group, _, leaf = name.split("/")
    return group, owner.arm, leaf.rpartition("-")[0]
