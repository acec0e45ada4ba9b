"""Count a run that always crashes as failed, so that its study can go on."""

from rltrials.errors import UserError
from rltrials.storage.attempts import read_attempts
from rltrials.storage.locks import lock
from rltrials.storage.plans import Deviation
from rltrials.storage.records import saved_so_far
from rltrials.storage.runs import EvaluationRecord, Failure
from rltrials.study.registration import record_failure
from rltrials.study.runs import Run
from rltrials.study.secrets import reason
from rltrials.study.study import Study


def count_as_failed(study: Study, run: Run, why: str) -> tuple[Failure, Deviation | None]:
    """Only a crash can be recorded, and never a score that someone dislikes."""
    why = reason(why)
    if study.grid.failure(run):
        raise UserError(f"{run.key} already counts as failed.")
    if study.grid.evaluation_file(run).exists():
        raise UserError(f"{run.key} has finished, so its scores stand.")
    attempts = [
        attempt
        for attempt in read_attempts(study.paths)
        if attempt.run == run.name and attempt.job in ("train", "evaluate")
    ]
    if not attempts or attempts[-1].status not in ("failed", "killed"):
        raise UserError(
            f"The last attempt at {run.key} did not crash. Run the study first: a run that was "
            "interrupted resumes, and one that diverges counts as failed by itself."
        )
    if not (held := lock(study.paths.controller_lock)):
        raise UserError("A workflow is running this study. Let it end, or stop it, first.")
    last = attempts[-1]
    if last.job == "train":
        done = {step for step in run.arm.snapshots if run.paths.snapshot(step).exists()}
    else:
        saved = saved_so_far(study.grid.evaluation_file(run), EvaluationRecord)
        done = {entry.step for entry in saved.evaluations} if saved else set()
    if not (missing := [step for step in run.arm.snapshots if step not in done]):
        raise UserError(f"{run.key} crashed after its work was done. Run the study again.")
    error = " ".join((last.error or "The process was killed.").split())
    failure = Failure(cause="crashed", step=missing[0], reason=f"{why} (Error: {error})")
    with held:
        deviation = record_failure(study.plan_file, study.grid, run.key, why)
        key = study.grid.evaluation_key
        failure.write(
            run.paths.failure if last.job == "train" else run.paths.evaluation_failure(key)
        )
    return failure, deviation
