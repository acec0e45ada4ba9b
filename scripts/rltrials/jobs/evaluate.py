"""Score every snapshot of a run, or a baseline."""

import math
from pathlib import Path
from statistics import fmean

from rltrials.errors import Diverged, Stopped
from rltrials.jobs.allocation import deadline
from rltrials.jobs.answer_store import AnswerStore
from rltrials.jobs.attempt import start_attempt
from rltrials.jobs.evaluator import Evaluator
from rltrials.jobs.stopping import StopRequest
from rltrials.storage.answers import write_answers
from rltrials.storage.files import file_sha256
from rltrials.storage.locks import exclusive
from rltrials.storage.records import job_output
from rltrials.storage.runs import EvaluationRecord, TaskResult
from rltrials.study.runs import Run
from rltrials.study.spared import is_placeholder, note_copies
from rltrials.study.study import Study


def evaluate(study: Study, name: str, threads: int, gpus: float) -> None:
    run, grid = study.run(name), study.grid
    if is_placeholder(run):
        return EvaluationRecord(arm=run.arm.name, seed=run.seed, settings={}).write(
            grid.evaluation_file(run)
        )
    _evaluate(study, run, threads, gpus)
    if run.arm.trained:
        note_copies(grid, run)


def _evaluate(study: Study, run: Run, threads: int, gpus: float) -> None:
    settings = study.plan.evaluation
    empty = EvaluationRecord(arm=run.arm.name, seed=run.seed, settings=settings.model_dump())
    empty.run, empty.key = run.name, study.grid.evaluation_key
    empty.self_reported = bool(run.arm.reported_metric)
    with (
        exclusive(run.paths, "evaluate"),
        job_output(study.grid.evaluation_file(run), empty) as (record, save),
    ):
        record.failure = study.grid.failure(run)
        end = record.failure.step if record.failure else math.inf
        done = {entry.step for entry in record.evaluations}
        if not (steps := [step for step in run.arm.snapshots if step < end and step not in done]):
            return
        with start_attempt(study, run, "evaluate", threads, gpus) as (site, recorder):
            attempt, stop = recorder.attempt, StopRequest(deadline())

            def leave_in_time() -> None:
                if reason := stop.reason():
                    raise Stopped(reason)

            store = AnswerStore(study.grid, run, site, recorder, leave_in_time)
            evaluator = Evaluator(run, settings, site, store)
            for step in steps:
                before = attempt.evaluation_steps  # The store counts, in case of a kill.
                try:
                    played = evaluator.evaluate(step, run.snapshot(step))
                except Diverged as error:
                    if not run.arm.trained:
                        raise
                    record.failure = recorder.diverged(error, step)
                    record.failure.write(run.paths.evaluation_failure(study.grid.evaluation_key))
                    break
                attempt.evaluation_steps = before + sum(entry.steps_played for entry in played)
                record.evaluations += played
                for file in _scored_files(run, step):
                    record.files[file.relative_to(run.paths.folder).as_posix()] = file_sha256(file)
                if evaluator.answers:
                    write_answers(file := run.paths.answers(empty.key, step), evaluator.answers)
                    name = file.relative_to(run.paths.folder).as_posix()
                    record.answers[name] = file_sha256(file)
                attempt.scores = _mean(played, study.plan.metric) if step == run.arm.steps else {}
                recorder.save()
                save()
                if step < steps[-1]:
                    leave_in_time()


def _scored_files(run: Run, step: int) -> list[Path]:
    """The policy that was played, or the log that a learner's own score was read from."""
    if run.arm.reported_metric and (learner := run.arm.learner):
        metrics = run.arm.reported.values()
        return [file for it in metrics for file in learner.reported_files(run.paths.work, it)]
    return sorted(path for path in run.paths.snapshot(step).rglob("*") if path.is_file())


def _mean(played: list[TaskResult], metric: str) -> dict[str, float]:
    scores = [score for entry in played if (score := entry.scores.get(metric)) is not None]
    return {metric: fmean(scores)} if scores else {}
