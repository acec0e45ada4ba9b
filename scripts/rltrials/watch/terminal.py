"""Shows a running workflow's progress: as a bar on a terminal, and otherwise in lines."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from rltrials.errors import UserError
from rltrials.storage.attempts import read_attempts
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.watch.progress import Progress
from rltrials.watch.status import share_trained, study_status
from rltrials.words import duration


class ProgressDisplay(threading.Thread):
    def __init__(self, grid: Grid) -> None:
        super().__init__(daemon=True)
        self._grid, self._ended, self._began = grid, threading.Event(), time.monotonic()

    def run(self) -> None:
        with suppress(UserError, OSError):  # `rltrials status` names a damaged record.
            show = self._draw_bar if sys.stderr.isatty() else self._print_lines
            show()

    def stop(self) -> None:
        self._ended.set()
        self.join()

    def _draw_bar(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        text = progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1))
        console = Console(stderr=True)
        parts = progress.BarColumn(16), text
        with progress.Progress(
            *parts, console=console, transient=True, auto_refresh=False, expand=True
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
        grid, progress, cost = self._grid, Progress(self._grid), 0.0
        while not self._ended.wait(max(every, 50 * cost)):
            cpu = time.thread_time()
            attempts = read_attempts(grid.paths, grid.owners)
            statuses = study_status(grid, attempts)
            if all(status.finished for status in statuses) and not Looks(grid).pending:
                return
            sentence = progress.sentences(statuses, attempts, time.monotonic())
            cost = time.thread_time() - cpu
            yield share_trained(statuses), sentence
