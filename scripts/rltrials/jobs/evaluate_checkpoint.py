"""Evaluate one checkpoint on request, apart from the study's own evaluation."""

from pathlib import Path

from rltrials.errors import UserError
from rltrials.jobs.attempt import start_attempt
from rltrials.jobs.evaluation.scoring import Evaluator
from rltrials.jobs.training.saved_policies import SavedPolicies
from rltrials.storage.locks import exclusive
from rltrials.storage.runs import CheckpointEvaluation, TaskResult
from rltrials.study.runs import Run
from rltrials.study.study import Study


def evaluate_checkpoint(study: Study, run: Run, step: int | None) -> tuple[Path, list[TaskResult]]:
    """Play a snapshot or the newest checkpoint. Returns the file written, and its entries."""
    plan, saved = study.plan, SavedPolicies(run)
    step = saved.steps[-1] if step is None else step
    if step not in saved.steps:
        raise UserError(f"{run.name} has no checkpoint at step {step}. Choose from {saved.steps}.")
    with (
        exclusive(run.paths, "look"),
        start_attempt(study, run, "look", plan.resources.train.threads) as (site, recorder),
        saved.snapshot(step, site, scratch_in=run.paths.folder) as snapshot,
    ):
        entries = Evaluator(run, plan.evaluation, site).evaluate(step, snapshot)
        recorder.attempt.evaluation_steps = sum(entry.steps_played for entry in entries)
    path = run.paths.checkpoint_evaluation(step, study.grid.evaluation_key)
    CheckpointEvaluation(settings=plan.evaluation.model_dump(), looks=entries).write(path)
    return path, entries
