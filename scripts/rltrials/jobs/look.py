"""Evaluate one checkpoint on request, apart from the study's own evaluation."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.evaluation.scoring import Evaluator
from rltrials.jobs.compute import attempt_at, steps_played
from rltrials.learners.training import open_trainer
from rltrials.plan.grid import Run, evaluation_key
from rltrials.plan.study import Study
from rltrials.runs.attempts import exclusive
from rltrials.runs.checkpoints import load_checkpoint, snapshot_folder
from rltrials.runs.files import write_json


def look(study: Study, run: Run, step: int | None) -> tuple[Path, list[dict[str, Any]]]:
    """Play a snapshot or the newest resume point. Returns the file written, and its entries."""
    plan, folder = study.plan, study.grid.folder / run.name
    checkpoint = load_checkpoint(folder)
    kept = [kept for kept in run.arm.snapshots if snapshot_folder(folder, kept).exists()]
    available = sorted({*kept, *([checkpoint.steps] if checkpoint else [])})
    if not available:
        raise UserError(f"{run.name} has no checkpoint yet. Train it first.")
    step = available[-1] if step is None else step
    if step not in available:
        raise UserError(f"{run.name} has no checkpoint at step {step}. Choose from {available}.")

    threads, gpus = plan.resources.train.threads, plan.gpus("evaluate")
    with (
        exclusive(study.grid.folder, run.name, "look"),
        attempt_at(study, run, "look", threads, gpus) as (site, record),
        tempfile.TemporaryDirectory(dir=folder, prefix=".look") as scratch,
    ):
        snapshot = snapshot_folder(folder, step) if step in kept else Path(scratch)
        if step not in kept:
            with closing(open_trainer(run, site, checkpoint)) as trainer:
                trainer.snapshot(snapshot)
        entries = Evaluator(run, plan.evaluation, site).evaluate(step, snapshot)
        record["evaluation_steps"] = steps_played(entries)
    path = folder / "looks" / f"{step}-{evaluation_key(plan.evaluation)}.json"
    write_json(path, {"settings": plan.evaluation.model_dump(), "looks": entries})
    return path, entries
