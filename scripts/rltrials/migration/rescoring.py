"""Has the scores of scripts read again, where a release took them from the wrong step."""

import math
from collections.abc import Iterable
from pathlib import Path

from rltrials.errors import UserError
from rltrials.integrations.command import scores
from rltrials.integrations.command.factory import Command
from rltrials.migration.releases import trained_by_release
from rltrials.plan.arms import Arm
from rltrials.storage.files import file_sha256
from rltrials.storage.paths import RunPaths, StudyPaths
from rltrials.storage.records import saved_so_far, unfinished
from rltrials.storage.runs import EvaluationRecord


def set_aside_misread(runs: Iterable[tuple[Arm, RunPaths]], key: str, first_look: Path) -> None:
    """The workflow then evaluates them again. A fault that this cannot put right is refused."""
    misread = [run for arm, run in runs if _is_misread(arm, run, key)]
    finished = [run for run in misread if run.evaluation(key).exists()]
    if finished and first_look.exists():
        raise UserError(
            f"An earlier release stored scores of {finished[0].name} at the wrong step, and the "
            f"looks rest on them. Delete {first_look.parent}, and the looks are taken again "
            "from the logs. No run is trained again."
        )
    for run in misread:
        place = StudyPaths(run.study).summaries().set_aside / run.name
        place.mkdir(parents=True, exist_ok=True)
        # The evaluation goes last, so that after a kill it is found again.
        files = (run.evaluation_failure(key), unfinished(run.evaluation(key)), run.evaluation(key))
        for file in filter(Path.exists, files):
            file.replace(place / f"{file.name}.old")


def _is_misread(arm: Arm, run: RunPaths, key: str) -> bool:
    learner = arm.learner
    if not (isinstance(learner, Command) and learner.scores and run.trained.exists()):
        return False
    if run.failure.exists() or not run.work.exists() or not trained_by_release(run):
        return False
    try:
        files = learner.reported_files(run.work, {})
    except UserError:  # The log was deleted, so the evaluation stands for it.
        return False
    record = saved_so_far(run.evaluation(key), EvaluationRecord)
    hashes = {file.relative_to(run.folder).as_posix(): file_sha256(file) for file in files}
    if arm.reported_metric and not (record and record.files in ({}, hashes)):
        return False  # An edited log must not become a score. `verify` reports it.
    try:
        curve = scores.whole_curve(learner, run.work, arm.steps, warn=False)
    except UserError as error:
        raise UserError(f"{run.name}: {error}") from None
    if not (arm.reported_metric and record):
        return False
    stored = {entry.step: entry.scores[arm.reported_metric] for entry in record.evaluations}
    for step in arm.snapshots:
        score = scores.score_at(learner, curve, step, step == arm.steps)
        if score is not None and not math.isfinite(score):
            return not (record.failure and record.failure.step == step)
        if score != stored.get(step):
            return True
    return False
