"""Finds the stored scores of scripts that an earlier release took from the wrong step."""

import math

from rltrials.errors import UserError
from rltrials.integrations.command import scores
from rltrials.integrations.command.factory import Command
from rltrials.integrations.command.training import was_checked
from rltrials.storage.files import file_sha256
from rltrials.storage.runs import EvaluationRecord
from rltrials.study.grid import Grid
from rltrials.study.runs import Run
from rltrials.study.study import Study


def needs_rescoring(study: Study) -> bool:
    """Raises a UserError if reading the logs again cannot put the study right."""
    grid, looks = study.grid, study.looks
    outdated = [
        run
        for run in looks.selected()
        if _is_unchecked(run) and (file := grid.evaluation_file(run)).exists()
        if _is_outdated(run, EvaluationRecord.read(file))
    ]
    if outdated and looks.taken():
        raise UserError(
            f"An earlier release stored scores of {outdated[0].key} at the wrong step, and the "
            f"looks rest on them. Delete {looks.file(1).parent}, and the looks are taken again "
            "from the logs. No run is trained again."
        )
    return bool(outdated)


def forget_outdated(grid: Grid, run: Run, record: EvaluationRecord) -> None:
    """Empty an evaluation that its log does not bear out, so that its job fills it again."""
    if (record.evaluations or record.failure) and _is_unchecked(run) and _is_outdated(run, record):
        run.paths.evaluation_failure(grid.evaluation_key).unlink(missing_ok=True)
        record.evaluations = []


def _is_unchecked(run: Run) -> bool:
    learner, paths = run.arm.learner, run.paths
    has_log = isinstance(learner, Command) and learner.scores and paths.work.exists()
    return bool(has_log) and not (was_checked(paths.work) or paths.failure.exists())


def _is_outdated(run: Run, record: EvaluationRecord) -> bool:
    arm, learner = run.arm, run.arm.learner
    assert isinstance(learner, Command)
    try:
        files = learner.reported_files(run.paths.work)
    except UserError:  # The log was deleted, so the evaluation stands for it.
        return False
    hashes = {f.relative_to(run.paths.folder).as_posix(): file_sha256(f) for f in files}
    if arm.reported_metric and record.files and record.files != hashes:
        return False  # An edited log must not become a score. `verify` reports it.
    try:
        curve = scores.whole_curve(learner, run.paths.work, arm.steps, warn=False)
    except UserError as error:
        raise UserError(f"{run.key}: {error}") from None
    if not arm.reported_metric:
        return False
    stored = {entry.step: entry.scores[arm.reported_metric] for entry in record.evaluations}
    for step in arm.snapshots:
        score = scores.score_at(learner, curve, step, step == arm.steps)
        if score is not None and not math.isfinite(score):
            return not (record.failure and record.failure.step == step)
        if score != stored.get(step):
            return True
    return False
