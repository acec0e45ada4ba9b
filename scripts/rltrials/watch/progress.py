"""How far a running study is and how long the rest should take, in words and as a bar."""

import heapq
import math
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from rltrials.errors import UserError
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.watch.status import RunStatus, share_trained, study_status
from rltrials.words import duration

SETTLING_SECONDS = 20


class TimeLeft:
    """A countdown that drifts towards each new estimate."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._slots = grid, 0
        self._began = self._asked = 0.0
        self._left: float | None = None

    def update(self, statuses: Sequence[RunStatus], now: float) -> float | None:
        running = _running_jobs(statuses)
        # Between two jobs a slot is empty for a moment, which says nothing of the time left.
        self._slots = max(self._slots, len(running))
        jobs = running + [
            it.job_seconds for it in statuses if it.state not in ("running", "failed")
        ]
        estimate, passed = _side_by_side(jobs, self._slots), now - self._asked
        if not self._left:
            self._left, self._began = estimate, now
        else:
            self._left = max(self._left - passed, 0)
            if estimate is not None:
                # The first estimates come from a few slow steps, and must not linger.
                settling = min(max(SETTLING_SECONDS, estimate / 20), (now - self._began) / 10)
                self._left += (1 - math.exp(-passed / settling)) * (estimate - self._left)
        self._asked = now
        return self._left

    def sentence(self, statuses: Sequence[RunStatus], now: float = 0) -> str:
        """It says what the estimate lacks, and is empty while there is none."""
        if (left := self.update(statuses, now)) is None:
            return ""
        text = f"About {duration(left)} left"
        paces = {str(s.run.arm): s.pace for s in statuses}
        if later := Looks(self._grid).later():
            known = ((run.arm, paces[str(run.arm)]) for run in later if str(run.arm) in paces)
            jobs = (pace.share(arm, pace.seconds(arm)) for arm, pace in known)
            if (more := _side_by_side(jobs, self._slots)) is not None:
                text += f" in this stage, and {duration(left + more)} if all stages run"
        due = [s.pace for s in statuses if s.run.arm.trained and not s.finished]
        if any(pace.snapshot_seconds is None for pace in due):
            text += ", plus evaluation"
        if any(pace.borrowed for pace in due):
            text += ", if the arms that have yet to start are as fast"
        return text + "."


def _running_jobs(statuses: Sequence[RunStatus]) -> list[float | None]:
    """The seconds left of each. A batch ends with its last run, and then all are evaluated."""
    running = [status for status in statuses if status.state == "running"]
    batches: dict[object, list[RunStatus]] = defaultdict(list)
    for status in running:
        if status.process:
            batches[status.process].append(status)
    jobs = [status.seconds_left for status in running if not status.process]
    for batch in batches.values():
        evaluations = [it.pace.evaluation_seconds(it.run.arm) for it in batch]
        pairs = zip(batch, evaluations, strict=True)
        trainings = [it.seconds_left - own for it, own in pairs if it.seconds_left is not None]
        jobs.append(max(trainings) + sum(evaluations) if len(trainings) == len(batch) else None)
    return jobs


def _side_by_side(jobs: Iterable[float | None], slots: int) -> float | None:
    """When the last of these jobs would end, if each took the first slot to come free."""
    ends = [0.0] * slots
    for seconds in jobs:
        if seconds is None or not ends:
            return None
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends, default=None)


def progress(grid: Grid, statuses: Sequence[RunStatus], time_left: str) -> str:
    """How far a study has come, in words."""
    states = Counter(status.state for status in statuses)
    trained = int(100 * share_trained(statuses))
    order = ("done", "diverged", "crashed", "running", "stalled", "waiting", "failed")
    counts = ", ".join(f"{states[state]} {state}" for state in order if states[state])
    text = f"{'Tuning trials and runs' if grid.trials else 'Runs'}: {counts}."
    if any(status.run.arm.trained for status in statuses):
        text = f"{trained}% trained. {text}"
    return f"{Looks(grid).progress()} {text} {time_left}".strip()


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
