"""Shows how far a running study is: as a bar on a terminal, and otherwise as a line at times."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rltrials.errors import UserError
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.units import duration
from rltrials.watch.status import RunStatus, share_trained, study_status
from rltrials.watch.time_left import TimeLeft


def progress(grid: Grid, statuses: Sequence[RunStatus], time_left: str) -> str:
    """How far a study has come, in words."""
    states = Counter(status.state for status in statuses)
    trained = int(100 * share_trained(statuses))
    order = ("done", "diverged", "crashed", "running", "stalled", "waiting", "failed")
    counts = ", ".join(f"{states[state]} {state}" for state in order if states[state])
    text = f"{trained}% trained. {'Tuning trials and runs' if grid.trials else 'Runs'}: {counts}."
    return f"{Looks(grid).progress()} {text} {time_left}".strip()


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
        left, cost = TimeLeft(self._grid), 0.0
        while not self._ended.wait(max(every, 50 * cost)):
            cpu = time.thread_time()
            statuses = study_status(self._grid)
            if all(status.finished for status in statuses) and not Looks(self._grid).pending:
                return
            sentence = progress(self._grid, statuses, left.sentence(statuses, time.monotonic()))
            cost = time.thread_time() - cpu
            yield share_trained(statuses), sentence
