"""Prepare the inputs of a study, and train its runs."""

import shutil
import sys
from collections.abc import Sequence

from rltrials.api.component import Site
from rltrials.errors import Diverged, UserError
from rltrials.jobs.allocation import deadline
from rltrials.jobs.attempt import AttemptRecorder, start_attempts
from rltrials.jobs.batch import batches_of, held, raise_failures
from rltrials.jobs.context import RunContext
from rltrials.jobs.stopping import StopRequest
from rltrials.storage.checkpoints import (
    checkpoint_steps,
    keep_last_checkpoint,
    load_checkpoint,
    take_over,
)
from rltrials.storage.locks import exclusive
from rltrials.storage.paths import PREPARED
from rltrials.storage.runs import (
    ContinuedRecord,
    Failure,
    PreparedRecord,
    TrainedRecord,
    TunedRecord,
)
from rltrials.study.runs import Run
from rltrials.study.search import Search
from rltrials.study.shorter_runs import ShorterRuns
from rltrials.study.spared import leave_placeholder, spared
from rltrials.study.study import Study
from rltrials.study.warm_starts import check_spaces


def prepare(study: Study, key: str) -> None:
    recipe, site, paths = study.grid.recipes()[key], study.site(), study.paths.preparation(key)
    folder = site.folder(recipe)
    with exclusive(paths, "prepare"):
        if (folder / PREPARED).exists():
            return
        recorder = AttemptRecorder(paths, "prepare")
        recorder.imports.of_job([type(recipe).__module__])
        with recorder.running() as attempt:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            attempt.inputs = recipe.build(site)
            PreparedRecord(**recipe.identity(), made=attempt.inputs).write(folder / PREPARED)


def train(study: Study, name: str, threads: int, gpus: float, *others: str) -> None:
    """With `others`, those runs that can are trained together."""
    stop = StopRequest(deadline())
    with held(study, [name, *others], "train") as runs:
        for batch in batches_of(study, [run for run in runs if _is_due(study, run)]):
            recorders = _train(study, batch, threads, gpus, stop)
            for run, recorder in zip(batch, recorders, strict=True):
                if recorder.attempt.finished:
                    _finish(run)
            raise_failures(recorders)


def _is_due(study: Study, run: Run) -> bool:
    """Otherwise its output is written."""
    if search := study.grid.searches.get(run.arm.name):
        keep_to_winner(search, run)
    if run.source and run.source.paths.failure.exists():
        _fail_with_source(run, run.source)
    if run.is_trained():
        _finish(run)
    elif run.name in spared(study.grid, [run]):
        print(f"{run.key} is not trained, as its arm's first seeds are one run.", file=sys.stderr)
        leave_placeholder(run)
    else:
        return True
    return False


def _train(
    study: Study, runs: Sequence[Run], threads: int, gpus: float, stop: StopRequest
) -> list[AttemptRecorder]:
    with start_attempts(study, runs, "train", threads, gpus) as (site, recorders):
        pairs = zip(runs, recorders, strict=True)
        RunContext.train([_context(study, *pair, site, stop) for pair in pairs], site)
    return recorders


def _context(
    study: Study, run: Run, recorder: AttemptRecorder, site: Site, stop: StopRequest
) -> RunContext:
    def on_divergence(error: Diverged, step: int) -> None:
        recorder.diverged(error, step).write(run.paths.failure)

    check_spaces(run.arm, site)
    recorder.attempt.continues = _go_on_from_shorter_run(study, run)
    resources = study.plan.resources
    interval, keep_mb = resources.checkpoint_seconds, resources.keep_checkpoint_mb
    return RunContext(run, recorder, interval, stop, keep_mb, on_divergence)


def _finish(run: Run) -> None:
    arm = run.arm
    keep_last_checkpoint(run.paths, arm.steps)
    record = TrainedRecord(
        arm=arm.name, seed=run.seed, snapshots=list(arm.snapshots), **arm.settings()
    )
    record.write(run.paths.trained)


def _go_on_from_shorter_run(study: Study, run: Run) -> str | None:
    """Take over its end, unless this run is further. Returns the run that this one continues."""
    paths, reached = run.paths, checkpoint_steps(run.paths)
    shorter = ShorterRuns(study.grid).best(run)
    if (
        shorter
        and not shorter.obstacle
        and shorter.step > reached
        and (checkpoint := load_checkpoint(shorter.paths))
    ):
        print(
            f"Going on from step {checkpoint.steps:,} of {shorter.paths.name}. To train from the "
            "start instead, delete the `checkpoints` folder of both runs."
        )
        ContinuedRecord(run=shorter.paths.name, step=checkpoint.steps).write(paths.continued)
        snapshots = [step for step in run.arm.snapshots if step <= checkpoint.steps]
        take_over(paths, shorter.paths, checkpoint, snapshots)
    if not checkpoint_steps(paths):
        paths.continued.unlink(missing_ok=True)
    return ContinuedRecord.read(paths.continued).run if paths.continued.exists() else None


def _fail_with_source(run: Run, source: Run) -> None:
    """To leave the seed out, or to start it cold, would flatter the arm or change it."""
    if not run.is_trained():
        cause = Failure.read(source.paths.failure).cause
        reason = f"It starts from {source.key}, which failed in training, so it never began."
        Failure(cause=cause, step=run.arm.snapshots[0], reason=reason).write(run.paths.failure)


def keep_to_winner(search: Search, run: Run) -> None:
    """A run's name holds the search, not its result, which a GPU may not repeat."""
    if search.winner is None:
        raise UserError(f"{search.winner_file} is missing. Start the workflow again to make it.")
    tuned = TunedRecord(values=search.winner.values)
    if not run.paths.tuned.exists():
        tuned.write(run.paths.tuned)
    elif TunedRecord.read(run.paths.tuned) != tuned:
        raise UserError(
            f"{run.paths.folder} began with other values than those in {search.winner_file}. "
            "Restore the arm's trials, or delete the run's folder to retrain."
        )
