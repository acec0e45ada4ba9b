"""Read the evaluations of a study's runs. No run may be short of one, unless it failed."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from rltrials.errors import UserError
from rltrials.plan.arms import Run
from rltrials.plan.grid import Grid
from rltrials.plan.study import Study
from rltrials.storage.paths import RunKey
from rltrials.storage.runs import EvaluationRecord, Failure, TaskResult

Evaluated = Sequence[tuple[Run, EvaluationRecord]]


def read_evaluations(grid: Grid, runs: Iterable[Run]) -> Evaluated:
    return [(run, read_evaluation(grid, run)) for run in runs]


def read_evaluation(grid: Grid, run: Run) -> EvaluationRecord:
    """With its entries in the order of snapshots and tasks, and none from after a failure."""
    path = grid.evaluation_file(run)
    empty = EvaluationRecord(arm=run.arm.name, seed=run.seed, settings={})
    record = EvaluationRecord.read(path) if path.exists() else empty
    found = {(entry.step, entry.task): entry for entry in record.evaluations}
    end = record.failure.step if record.failure else math.inf
    tasks = run.arm.tasks
    wanted = [(step, task) for step in run.arm.snapshots if step < end for task in tasks]
    if record.self_reported:  # A log may have no point yet at an early snapshot.
        wanted = [key for key in wanted if key in found or key[0] == run.arm.steps]
    for step, task in wanted:
        if (step, task) not in found:
            raise UserError(
                f"{run.name} has no evaluation of {task} at step {step}. "
                f"Delete {path} if it exists, and run the study again."
            )
    record.evaluations = [found[key] for key in wanted]
    return record


def final_entries(study: Study) -> dict[str, list[TaskResult]]:
    """The entries of the final policies, by arm. A run that failed has none."""
    finals: dict[str, list[TaskResult]] = {
        name: [] for name in [*study.grid.every_arm(), *study.grid.imported]
    }
    for run, record in read_evaluations(study.grid, study.looks.runs()):
        finals[run.arm.name] += [e for e in record.evaluations if e.step == run.arm.steps]
    return finals


def final_mean(entries: Sequence[TaskResult], metric: str) -> float | None:
    known = [score for entry in entries if (score := entry.scores.get(metric)) is not None]
    return fmean(known) if known else None


def fewest_distinct_episodes(entries: Sequence[TaskResult]) -> int | None:
    return min((entry.distinct_episodes for entry in entries if entry.episodes), default=None)


def failures(study: Study) -> dict[RunKey, Failure]:
    return {run.key: failure for run in study.looks.runs() if (failure := study.grid.failure(run))}
