"""What a learner is given to train with, and the default training loop."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from rltrials.storage.checkpoints import STATE
from rltrials.storage.paths import training_answers
from rltrials.storage.runs import LiveState


class TrainingContext(Protocol):
    """One attempt at one run. The learner owns the loop, and this owns the files and the clock."""

    seed: int
    """The run's seed."""
    budget: int
    """The step at which the run ends."""
    snapshot_steps: tuple[int, ...]
    """The steps whose policies are evaluated. The last is the budget."""
    start_step: int
    """0, or the step of the checkpoint to resume from."""
    resume_folder: Path | None
    """That checkpoint's files, as the learner wrote them. Read them before saving another."""
    warm_start_folder: Path | None
    """If the arm has a `start_from`, the snapshot to start from. Load it before any checkpoint."""
    folder: Path
    """A folder of the run's own, which the learner may make. It outlasts attempts and the run."""

    def log(self, step: int, row: dict[str, float]) -> None:
        """Add a row to the training curve. This also tells how far training has come."""

    def log_live_state(self, read: Callable[[], LiveState | None]) -> None:
        """Call `read` now and then, for the dashboard and for alerts. This is not public."""

    def due_snapshots(self) -> list[int]:
        """The `snapshot_steps` that the last row has reached, and that are not written yet."""

    def snapshot(self, step: int) -> AbstractContextManager[Path]:
        """An empty folder for the policy, which counts once the block has ended."""

    def should_checkpoint(self) -> bool:
        """Whether it is time for a checkpoint. It always is before the run has to stop.

        At the budget it is only if a longer run could go on from there.
        """

    def accepts_checkpoint(self, is_whole: Callable[[], bool] | None, size: int = 0) -> bool:
        """False for a last checkpoint that would be of no use, or too large. This is not public."""

    def checkpoint(self) -> AbstractContextManager[Path]:
        """An empty folder for all that training depends on after the last row."""

    def should_stop(self) -> bool:
        """Whether to return now, on Ctrl-C or before a time limit. The run will resume later."""

    def fail(self, error: Exception) -> None:
        """End this run with an error, such as `Diverged`, and let the rest of its batch go on.

        Use the context no more afterwards. For a run that trains alone, this raises the error.
        """

    def start_over(self) -> None:
        """Before any row, drop the checkpoint and the curve so far. This is not public."""

    def poll_stop(self) -> str | None:
        """Why to stop now, for a learner that waits on another program. This is not public."""


class Trainer(Protocol):
    """One run in progress, which the default training loop drives.

    It needs no base class. If its learner allows warm starts, it also needs `warm_start(snapshot)`,
    which loads a policy before any update and any `restore`. An optional `saves_environments()`
    returns false if `state` lacks that of the environments, so that no longer run continues it.
    """

    # Two more optional methods are not public. `live_state()` shows its episodes to the dashboard,
    # and `training_answers()` gives some of a language model's answers from the last update.

    def update(self) -> dict[str, float]:
        """Train for exactly `Learner.stride` steps, and return a row of the training curve."""

    def state(self) -> bytes:
        """All that the next update depends on, global random generators included."""

    def restore(self, state: bytes) -> None:
        """Go on from a `state` of the same run, in a new process, as if it had never stopped."""

    def snapshot(self, folder: Path) -> None:
        """Write the current policy into an empty folder, leaving training undisturbed."""

    def close(self) -> None:
        """Close its environments."""


class BatchTrainer(Protocol):
    """Several runs in progress, which the default training loop drives."""

    runs: list[Any]
    """For each member, an object with the methods of a `Trainer`, but for `update` and `close`."""

    def update(self, going: Sequence[int]) -> Sequence[dict[str, float] | Exception]:
        """Train the members with these indices for one `stride`, and return a row for each.

        An exception in place of a row ends that run alone. A run that is left out has ended.
        """

    def close(self) -> None:
        """Close the environments of all its runs."""


class Alone:
    """A `Trainer` as a batch of one."""

    def __init__(self, trainer: Trainer) -> None:
        self.runs = [trainer]

    def update(self, going: Sequence[int]) -> list[dict[str, float]]:
        return [self.runs[0].update()]

    def close(self) -> None:
        self.runs[0].close()


def default_loop(
    trainer: BatchTrainer, strides: list[int], contexts: Sequence[TrainingContext]
) -> None:
    steps = {}  # Of the runs that have not failed.
    for index, context in enumerate(contexts):
        try:
            _load(trainer.runs[index], context)
            steps[index] = context.start_step
        except Exception as error:  # noqa: BLE001 (it is raised for that run)
            context.fail(error)
    while going := [
        index
        for index, step in steps.items()
        if step < contexts[index].budget and not contexts[index].should_stop()
    ]:
        for index, row in zip(going, trainer.update(going), strict=True):
            steps[index] += strides[index]
            try:
                if isinstance(row, Exception):
                    raise row
                _store(trainer.runs[index], contexts[index], steps[index], strides[index], row)
            except Exception as error:  # noqa: BLE001 (it is raised for that run)
                del steps[index]
                contexts[index].fail(error)


def _load(run: Any, context: TrainingContext) -> None:
    if context.warm_start_folder:
        run.warm_start(context.warm_start_folder)
    if context.resume_folder:
        run.restore((context.resume_folder / STATE).read_bytes())


def _store(
    run: Any, context: TrainingContext, step: int, stride: int, row: dict[str, float]
) -> None:
    """All that is due after an update."""
    context.log(step, row)
    if hasattr(run, "live_state"):
        context.log_live_state(run.live_state)
    wanted = step == stride or context.due_snapshots()
    if wanted and hasattr(run, "training_answers"):
        run.training_answers().write(training_answers(context.folder, step))
    for due in context.due_snapshots():
        with context.snapshot(due) as folder:
            run.snapshot(folder)
    saves = getattr(run, "saves_environments", None)
    if context.should_checkpoint() and context.accepts_checkpoint(saves):
        with context.checkpoint() as folder:
            (folder / STATE).write_bytes(run.state())
