"""The training context of a job: a run's curve, snapshots and checkpoints, and when to stop."""

import logging
import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rltrials.api.component import Site
from rltrials.api.learner import BatchMember
from rltrials.errors import Diverged, Stopped, UserError, explain
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.jobs.stopping import StopRequest
from rltrials.plan.arms import scored_metrics
from rltrials.storage.checkpoints import (
    checkpoint_steps,
    load_checkpoint,
    new_checkpoint,
    remove_checkpoints,
)
from rltrials.storage.curves import CurveWriter, read_curve
from rltrials.storage.files import atomic_folder
from rltrials.storage.runs import LiveState, NoCheckpoint, write_live_state
from rltrials.study.runs import Run

LIVE_STATE_SECONDS = 10
# Of the episodes that ended in an update, so they have no value in an update without any.
EPISODE_PREFIXES = ("episode", "ep_")
SYMPTOMS_OF_NAN = (ArithmeticError, IndexError, RuntimeError, ValueError, AssertionError)


class _SharedClock:
    """The seconds of one run, where each is divided among the runs that are still training."""

    def __init__(self) -> None:
        self.training: set[RunContext] = set()
        self._seconds, self._read = 0.0, time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += (now - self._read) / max(len(self.training), 1)
        self._read = now
        return self._seconds

    def leave(self, context: "RunContext") -> None:
        self.read()
        self.training.discard(context)


class RunContext:
    """The `TrainingContext` that writes into a run's folder, and counts steps in its attempt."""

    _curve: CurveWriter
    _clock: _SharedClock

    def __init__(
        self,
        run: Run,
        recorder: AttemptRecorder,
        checkpoint_seconds: float,
        stop: StopRequest,
        keep_mb: float = 0,
        on_divergence: Callable[[Diverged, int], None] | None = None,
    ) -> None:
        """`keep_mb` is the largest last checkpoint to keep for a longer run.

        `on_divergence` gets the error and the first snapshot that it spoils. Else it is a fault.
        """
        assert run.seed is not None, "a baseline is not trained"
        self._run, self._recorder, self._stop = run, recorder, stop
        self._attempt = recorder.attempt
        self._checkpoint_seconds = checkpoint_seconds
        learner = run.arm.learner
        self._keep_mb = keep_mb if learner and not learner.depends_on_budget() else 0
        self.seed, self.budget, self.snapshot_steps = run.seed, run.arm.steps, run.arm.snapshots
        self.start_step, self._curve_position = 0, 0
        self.folder = run.paths.work
        self.warm_start_folder = run.source.snapshot(run.source.arm.steps) if run.source else None
        self.resume_folder: Path | None = None
        if checkpoint := load_checkpoint(run.paths):
            self.start_step, self._curve_position = checkpoint.steps, checkpoint.curve_position
            self.resume_folder = checkpoint.folder
        self._step = self._attempt.first_step = self.start_step
        self._stop_reason: str | None = None
        self._began = self._saved = time.monotonic()
        self._shown = -math.inf
        self._attempt.clock, self._marked, self._clock_began = [], math.inf, 0.0
        self._diverged_at, self._on_divergence = math.inf, on_divergence
        self._unwritten = [step for step in self.snapshot_steps if step > self.start_step]
        self._has_begun = self._has_failed = False

    @property
    def step(self) -> int:
        """That of the last row."""
        return self._step

    @staticmethod
    def train(contexts: Sequence["RunContext"], site: Site) -> None:
        """Have one learner train these runs to their last snapshots, or raise `Stopped`.

        An error of one run ends its own attempt. Any other is raised.
        """
        members = [context._member() for context in contexts]
        learner, environment = members[0].learner, members[0].environment
        clock = _SharedClock()
        clock.training = {context for context in contexts if context._unwritten}
        with ExitStack() as stack:
            for context in contexts:
                context._clock = clock
                context._curve = CurveWriter(context._run.paths.curve, context._curve_position)
                stack.enter_context(closing(context._curve))
            if len(contexts) > 1:
                learner.run_batch(members, site, contexts)
            else:
                try:
                    learner.run_training(environment, site, contexts[0])
                except Exception as error:  # noqa: BLE001 (it is raised again, unless it diverged)
                    contexts[0]._end(error)
        unfinished = [it for it in contexts if it._unwritten and not it._has_failed]
        if unfinished and (reason := next(filter(None, (c._stop_reason for c in contexts)), None)):
            saved = (checkpoint_steps(it._run.paths) > it.start_step for it in unfinished)
            # A script keeps its own checkpoint, and has been judged by that.
            if reason != "requeued" or learner.is_external() or any(saved):
                raise Stopped(reason)
            late = UserError(
                f"{learner.kind} did not end within the job's time limit, and wrote no checkpoint. "
                "Raise resources.train.runtime, or write one if `context.should_checkpoint()`."
            )
            for context in unfinished:
                context._end(late)
            return
        for context in unfinished:
            method = "run_batch" if len(contexts) > 1 else "run_training"
            context._end(
                UserError(
                    f"`{method}` of {learner.kind} returned at step {context._step:,} without the "
                    f"snapshot of step {context._unwritten[0]:,}. Train to `context.budget`, and "
                    "write each of `context.due_snapshots()`."
                )
            )

    def _member(self) -> BatchMember:
        arm = self._run.arm
        assert arm.learner is not None
        return BatchMember(arm.learner, arm.environment, self.seed, self.budget)

    def _end(self, error: Exception) -> None:
        self._has_failed = True
        self._clock.leave(self)
        if isinstance(error, SYMPTOMS_OF_NAN):
            try:
                self._check_finite()
                if reports_nan(error):
                    raise Diverged(f"Training diverged: {str(error).splitlines()[0]}")
            except Diverged as diverged:
                diverged.__cause__, error = error, diverged
        if isinstance(error, Diverged) and self._on_divergence:
            spoilt = [step for step in self.snapshot_steps if step >= self._diverged_at]
            self._on_divergence(error, min([*spoilt, *self._unwritten, self.budget]))
        else:
            self._recorder.fail(error)

    def _check_finite(self) -> None:
        arm = self._run.arm
        curve = read_curve(self._run.paths.curve)
        if found := find_divergence(curve, scored_metrics(arm.environment)):
            self._diverged_at, column = found
            raise Diverged(
                f"Training diverged: `{column}` is not finite from step {found[0]:,} on. If it "
                "only has no value there, the learner must leave it out of those rows."
            )

    def log(self, step: int, row: dict[str, float]) -> None:
        if step < self._step:
            raise UserError(
                f"Training logged step {step:,} after step {self._step:,}. Count the steps of the "
                "whole run, from `context.start_step` on."
            )
        if step > self._step and (due := self.due_snapshots()):
            raise UserError(
                f"Training went on to step {step:,} without the snapshot of step {due[0]:,}, which "
                "would hold a later policy. Write `context.due_snapshots()` after each row."
            )
        if step > 2 * self.budget and self._step < self.budget:
            raise UserError(
                f"One update took training from step {self._step:,} to step {step:,}, so no policy "
                f"is of the budget of {self.budget:,}. Raise the budget, or shorten the updates."
            )
        self._step = step = int(step)
        self._curve.append({"step": step, **row})
        self._attempt.steps = step - self.start_step
        self._attempt.steps_per_second = self._attempt.steps / (time.monotonic() - self._began)
        self._attempt.training_seconds = self._clock.read() - self._clock_began
        # Decided here alone, so that no stop comes between the last checkpoint and its question.
        if self.start_step < step < self.budget:
            self._stop_reason = self._stop_reason or self._stop.reason()

    def log_live_state(self, read: Callable[[], LiveState | None]) -> None:
        waited = time.monotonic() - self._shown
        if waited < (0 if self._step == self.budget else LIVE_STATE_SECONDS):
            return
        self._shown = time.monotonic()
        try:
            if state := read():
                write_live_state(self._run.paths, self._step, state)
        except Exception as error:  # noqa: BLE001 (the run matters more than the view of it)
            self._shown = math.inf
            logging.getLogger(__name__).warning(
                "Training goes on without live data, so its screen and its alerts on what it "
                "reaches stop here. %s",
                explain(error),
            )

    def due_snapshots(self) -> list[int]:
        return [step for step in self._unwritten if step <= self._step]

    @contextmanager
    def snapshot(self, step: int) -> Iterator[Path]:
        if [step] != self.due_snapshots()[:1]:
            raise UserError(
                f"The snapshot of step {step:,} is not due, as the last row is of step "
                f"{self._step:,}. Log a row, and then write `context.due_snapshots()` in order."
            )
        self._curve.sync()
        if step == self.budget:
            self._check_finite()
        with atomic_folder(self._run.paths.snapshot(step)) as folder:
            yield folder
            self._recorder.save()
        self._unwritten.remove(step)
        if not self._unwritten:
            self._recorder.at_work = False
            self._clock.leave(self)

    def should_checkpoint(self) -> bool:
        if self._step >= self.budget:
            return self._keep_mb > 0
        due = time.monotonic() - self._saved >= self._checkpoint_seconds
        return due or self._stop_reason is not None

    def accepts_checkpoint(self, is_whole: Callable[[], bool] | None, size: int = 0) -> bool:
        if self._step < self.budget:
            return True
        if is_whole and not is_whole():
            reason = "its environment cannot be saved"
        elif size > self._keep_mb * 1e6:
            reason = (
                f"its last checkpoint was larger than the {self._keep_mb:g} MB of "
                "resources.keep_checkpoint_mb"
            )
        else:
            return True
        NoCheckpoint(reason=reason).write(self._run.paths.not_kept)
        return False

    @contextmanager
    def checkpoint(self) -> Iterator[Path]:
        if due := self.due_snapshots():
            raise UserError(
                f"The snapshot of step {due[0]:,} is due, and a resumed run could not write it. "
                "Write `context.due_snapshots()` before a checkpoint."
            )
        with new_checkpoint(self._run.paths, self._step, self._curve.sync()) as folder:
            yield folder
            size = sum(file.stat().st_size for file in folder.rglob("*"))
            self._recorder.save()
        self._saved = time.monotonic()
        if self._step >= self.budget and not self.accepts_checkpoint(None, size):
            remove_checkpoints(self._run.paths)

    def should_stop(self) -> bool:
        # A learner that never asks is stopped by the first Ctrl-C, as is one that is still loading.
        if not self._stop.deferring:
            self._stop.defer_signals()
        if not self._has_begun and self._step == self.start_step:
            self._began = self._saved = time.monotonic()
            self._clock_began = self._clock.read()
        self._has_begun = True
        self._mark_time()
        return self._stop_reason is not None

    def _mark_time(self) -> None:
        """A learner asks after each update, and a script after each part of its log has come."""
        clock = self._attempt.clock
        assert clock is not None
        if not clock or (self._step > clock[-1][0] and len(self._unwritten) < self._marked):
            self._marked = len(self._unwritten) if clock else math.inf
            clock.append((self._step, round(self._clock.read() - self._clock_began, 4)))

    def fail(self, error: Exception) -> None:
        if self._attempt.batch == 1:
            raise error
        self._end(error)

    def start_over(self) -> None:
        remove_checkpoints(self._run.paths)
        self._curve.cut(0)
        self.start_step = self._step = self._attempt.first_step = 0
        self.resume_folder, self._unwritten = None, list(self.snapshot_steps)

    def poll_stop(self) -> str | None:
        self._mark_time()
        self._stop_reason = self._stop_reason or self._stop.reason()
        return self._stop_reason


def find_divergence(
    curve: Sequence[Mapping[str, float]], metrics: Collection[str]
) -> tuple[int, str] | None:
    """The first step and column from which a value stayed NaN or infinite to the curve's end.

    Learners also log NaN for "no value yet" and "none this time". So a column counts only if it
    never recovered from such a gap, and if it has been finite or is a loss.
    """
    found = []
    for column in {name for row in curve for name in row} - set(metrics):
        logged = [row for row in curve if isinstance(row.get(column), int | float)]
        finite = [index for index, row in enumerate(logged) if math.isfinite(row[column])]
        first = finite[-1] + 1 if finite else 0
        unbroken = first - finite[0] == len(finite) if finite else "loss" in column.lower()
        if unbroken and first < len(logged) and not column.startswith(EPISODE_PREFIXES):
            found.append((int(logged[first]["step"]), column))
    return min(found, default=None)


def reports_nan(error: Exception) -> bool:
    """Whether torch has refused to sample from a policy whose output is not finite."""
    pattern = r"(?s)found invalid values:.*\b(nan|inf)\b|probability tensor contains either"
    return bool(re.search(pattern, str(error)))
