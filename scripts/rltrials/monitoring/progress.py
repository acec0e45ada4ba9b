"""Shows how far a running study is: as a bar on a terminal, and otherwise as a line at times."""

import math
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rltrials.errors import UserError
from rltrials.monitoring.status import (
    RunStatus,
    progress,
    seconds_left,
    share_trained,
    study_status,
)
from rltrials.plan.grid import Grid
from rltrials.plan.looks import Looks
from rltrials.storage.problems import duration

SETTLING_SECONDS = 20


class TimeLeft:
    """A countdown that drifts towards each new estimate."""

    def __init__(self) -> None:
        self._slots, self._asked = 0, 0.0
        self._left: float | None = None

    def update(self, statuses: Sequence[RunStatus], now: float) -> float | None:
        # Between two jobs a slot is empty for a moment, which says nothing of the time left.
        self._slots = max(self._slots, sum(status.state == "running" for status in statuses))
        estimate, passed = seconds_left(statuses, self._slots), now - self._asked
        if self._left is None or not self._left:
            self._left = estimate
        else:
            self._left = max(self._left - passed, 0)
            if estimate is not None:
                pull = 1 - math.exp(-passed / max(SETTLING_SECONDS, estimate / 20))
                self._left += pull * (estimate - self._left)
        self._asked = now
        return self._left


class ProgressDisplay(threading.Thread):
    def __init__(self, grid: Grid) -> None:
        super().__init__(daemon=True)
        self._grid, self._ended, self._began = grid, threading.Event(), time.monotonic()

    def run(self) -> None:
        with suppress(UserError, OSError):  # `rltrials status` names a damaged record.
            self._draw_bar() if sys.stderr.isatty() else self._print_lines()

    def stop(self) -> None:
        self._ended.set()
        self.join()

    def _draw_bar(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn
        from rich.table import Column

        text = TextColumn("{task.description}", markup=False, table_column=Column(ratio=1))
        console = Console(stderr=True)
        with Progress(
            BarColumn(16), text, console=console, transient=True, auto_refresh=False, expand=True
        ) as bar:
            task = bar.add_task("Starting.", total=1)
            for share, sentence in self._states(every=1):
                bar.update(task, completed=share, description=sentence, refresh=True)

    def _print_lines(self) -> None:
        """Less often as the study goes on."""
        printed = 0.0
        for _, sentence in self._states(every=5):
            passed = time.monotonic() - self._began
            if passed - printed >= min(max(passed / 10, 10), 300):
                printed = passed
                print(f"[{duration(passed):>7}] {sentence}", file=sys.stderr)

    def _states(self, every: float) -> Iterator[tuple[float, str]]:
        """Until all runs have finished. Reading them takes at most a fiftieth of a core."""
        left, cost = TimeLeft(), 0.0
        while not self._ended.wait(max(every, 50 * cost)):
            cpu = time.thread_time()
            statuses = study_status(self._grid)
            if all(status.finished for status in statuses) and not Looks(self._grid).pending:
                return
            sentence = progress(self._grid, statuses, left.update(statuses, time.monotonic()))
            cost = time.thread_time() - cpu
            yield share_trained(statuses), sentence
