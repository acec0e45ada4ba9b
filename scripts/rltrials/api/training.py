"""What a learner is given to train with."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from rltrials.storage.live_state import LiveState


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

    def poll_stop(self) -> str | None:
        """Why to stop now, for a learner that waits on another program. This is not public."""
