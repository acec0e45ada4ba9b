"""How long the rest of a study should take."""

import heapq
import math
from collections.abc import Iterable, Sequence

from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.units import duration
from rltrials.watch.status import RunStatus

SETTLING_SECONDS = 20


class TimeLeft:
    """A countdown that drifts towards each new estimate."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._slots = grid, 0
        self._began = self._asked = 0.0
        self._left: float | None = None

    def update(self, statuses: Sequence[RunStatus], now: float) -> float | None:
        # Between two jobs a slot is empty for a moment, which says nothing of the time left.
        self._slots = max(self._slots, sum(status.state == "running" for status in statuses))
        running_first = sorted(statuses, key=lambda status: status.state != "running")
        jobs = [status.seconds_left for status in running_first if status.state != "failed"]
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
            jobs = (paces[str(run.arm)].seconds(run.arm) for run in later if str(run.arm) in paces)
            if (more := _side_by_side(jobs, self._slots)) is not None:
                text += f" in this stage, and {duration(left + more)} if all stages run"
        due = [s.pace for s in statuses if s.run.arm.trained and not s.finished]
        if any(pace.snapshot_seconds is None for pace in due):
            text += ", plus evaluation"
        if any(pace.borrowed for pace in due):
            text += ", if the arms that have yet to start are as fast"
        return text + "."


def _side_by_side(jobs: Iterable[float | None], slots: int) -> float | None:
    """When the last of these jobs would end, if each took the first slot to come free."""
    ends = [0.0] * slots
    for seconds in jobs:
        if seconds is None or not ends:
            return None
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends, default=None)
