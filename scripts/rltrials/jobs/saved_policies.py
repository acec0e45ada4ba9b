"""The policies that a run has saved so far, even while it trains, and a look at one of them."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rltrials.api.component import Site
from rltrials.api.learner import BatchMember, owns_loop
from rltrials.errors import UserError
from rltrials.jobs.attempt import start_attempt
from rltrials.jobs.evaluator import Evaluator
from rltrials.migration.pickles import old_classes
from rltrials.storage.checkpoints import load_checkpoint
from rltrials.storage.locks import exclusive
from rltrials.storage.runs import CheckpointEvaluation, TaskResult
from rltrials.study.runs import Run
from rltrials.study.study import Study


class SavedPolicies:
    """A run's snapshots, and the newest checkpoint of a `Trainer`, read without a lock."""

    def __init__(self, run: Run) -> None:
        self._run = run
        try:
            self._states = self._newest_state()
        except FileNotFoundError:  # Training has just replaced it, or has finished.
            self._states = self._newest_state()
        self._kept = [step for step in run.arm.snapshots if run.paths.snapshot(step).exists()]
        self.steps = sorted({*self._kept, *self._states})
        if not self.steps:
            raise UserError(f"{run.name} has no checkpoint yet. Train it first.")

    @contextmanager
    def snapshot(self, step: int, site: Site, scratch_in: Path | None = None) -> Iterator[Path]:
        """The policy at one of `self.steps`. That of a checkpoint lasts as long as the block."""
        if step in self._kept:
            yield self._run.paths.snapshot(step)
            return
        arm, seed = self._run.arm, self._run.seed
        assert arm.learner is not None and seed is not None
        with tempfile.TemporaryDirectory(dir=scratch_in, prefix=".snapshot") as scratch:
            member = BatchMember(arm.learner, arm.environment, seed, arm.steps)
            with closing(arm.learner.batch_trainer([member], site)) as batch:
                (trainer,) = batch.runs
                with old_classes():
                    trainer.restore(self._states[step])
                trainer.snapshot(Path(scratch))
            yield Path(scratch)

    def _newest_state(self) -> dict[int, bytes]:
        """By its step. Only the learner knows what a loop of its own has written."""
        learner = self._run.arm.learner
        finished = self._run.paths.snapshot(self._run.arm.steps).exists()
        if finished or learner is None or owns_loop(type(learner)):
            return {}
        checkpoint = load_checkpoint(self._run.paths)
        return {checkpoint.steps: checkpoint.trainer_state()} if checkpoint else {}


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
