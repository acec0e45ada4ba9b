"""Read the evaluations of a study's runs. No run may be short of one, unless it failed."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from rltrials.analysis.design import RunName
from rltrials.analysis.summary_inputs import ScoredRun, SummaryInputs
from rltrials.errors import UserError
from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.runs import EvaluationRecord, Failure, TaskResult
from rltrials.study.runs import Run
from rltrials.study.same_runs import same_runs
from rltrials.study.study import Study

Evaluated = Sequence[tuple[ScoredRun, EvaluationRecord]]


def read_evaluations(inputs: SummaryInputs, paths: StudyPaths) -> Evaluated:
    key = inputs.evaluation_key
    return [
        (run, read_evaluation(paths.run(run.name).evaluation(key), run))
        for run in inputs.scored_runs()
    ]


def read_evaluation(path: Path, run: Run | ScoredRun) -> EvaluationRecord:
    """With its entries in the order of snapshots and tasks, and none from after a failure."""
    empty = EvaluationRecord(arm=run.arm.name, seed=run.seed, settings={})
    record = EvaluationRecord.read(path) if path.exists() else empty
    require_own(record, path, run)
    record.arm = run.arm.name  # It may have been renamed, and so may the task of a suite.
    for entry in record.evaluations:
        entry.task = run.arm.task or entry.task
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


def find_copies(evaluated: Evaluated, paths: StudyPaths) -> list[list[RunName]]:
    """The groups of runs that are one run."""
    return same_runs(
        {
            (run.arm.name, str(run.seed), run.arm.task): (paths.run(run.name), record)
            for run, record in evaluated
            if run.seed is not None
        }
    )


def require_own(record: EvaluationRecord, path: Path, run: Run | ScoredRun) -> None:
    """Refuse a file that was copied from another run, or from another evaluation."""
    if record.run and (record.run != run.name or path.stem != f"evaluation-{record.key}"):
        raise UserError(
            f"{path} is a copy of another evaluation, that of {record.run}. Delete it, "
            "and run the study again."
        )


def final_entries(study: Study) -> dict[str, list[TaskResult]]:
    """The entries of the final policies, by arm, on the pooled tasks. A failed run has none."""
    finals: dict[str, list[TaskResult]] = {
        name: [] for name in [*study.grid.every_arm(), *study.grid.imported]
    }
    pooled = study.grid.pooled_tasks()
    for run in study.looks.runs():
        entries = read_evaluation(study.grid.evaluation_file(run), run).evaluations
        finals[run.arm.name] += [e for e in entries if e.step == run.arm.steps and e.task in pooled]
    return finals


def final_mean(entries: Sequence[TaskResult], metric: str) -> float | None:
    known = [score for entry in entries if (score := entry.scores.get(metric)) is not None]
    return fmean(known) if known else None


def mean_over_tasks(entries: Sequence[TaskResult], step: int, metric: str) -> float | None:
    """Of one run at one step, if it has a score on each task."""
    scores = [entry.scores[metric] for entry in entries if entry.step == step]
    return None if None in scores else fmean(score or 0 for score in scores)


def fewest_distinct_episodes(entries: Sequence[TaskResult]) -> int | None:
    return min((entry.distinct_episodes for entry in entries if entry.episodes), default=None)


def failures(study: Study) -> dict[RunKey, Failure]:
    return {run.key: failure for run in study.looks.runs() if (failure := study.grid.failure(run))}
