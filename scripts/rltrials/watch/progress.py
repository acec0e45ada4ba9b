"""How far a study has come and how long the rest should take, in words."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from rltrials.storage.attempts import Attempt
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.watch.pace import jobs_at_once
from rltrials.watch.status import RunStatus, share_trained, workflow_began
from rltrials.words import duration

SETTLING_SECONDS = 20
_ORDER = ("done", "diverged", "crashed", "running", "stalled", "waiting", "failed")


class Progress:
    """Keep one for as long as a study is followed, and its time left will not jump."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._time_left = grid, TimeLeft(grid)

    def sentences(
        self, statuses: Sequence[RunStatus], attempts: Sequence[Attempt], now: float = 0
    ) -> str:
        grid, states = self._grid, Counter(status.state for status in statuses)
        parts = [Looks(grid).progress()]
        if any(status.run.arm.trained for status in statuses):
            parts.append(f"{int(100 * share_trained(statuses))}% trained.")
        counts = ", ".join(f"{states[state]} {state}" for state in _ORDER if states[state])
        parts.append(f"{'Tuning trials and runs' if grid.trials else 'Runs'}: {counts}.")
        # Without a workflow, no job follows those that are running.
        if began := workflow_began(grid.paths):
            own = [it for it in attempts if it.job in ("trial", "train", "evaluate")]
            preparing = any(it.job == "prepare" and it.status == "running" for it in attempts)
            left = self._time_left.sentence(statuses, jobs_at_once(own, began), now)
            parts.append(left or ("Inputs are being prepared." if preparing else ""))
        return " ".join(filter(None, parts))


class TimeLeft:
    """A countdown that drifts towards each new estimate. `at_once` is of `jobs_at_once`."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._began = self._asked = 0.0
        self._left: float | None = None

    def update(self, statuses: Sequence[RunStatus], at_once: float, now: float) -> float | None:
        running = _running_jobs(statuses)
        queued = [it.job_seconds for it in statuses if it.state not in ("running", "failed")]
        estimate, passed = _side_by_side(running + queued, len(running), at_once), now - self._asked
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

    def sentence(self, statuses: Sequence[RunStatus], at_once: float = 0, now: float = 0) -> str:
        """It says what the estimate lacks, and is empty while there is none."""
        if not (left := self.update(statuses, at_once, now)):
            return ""
        text = f"About {duration(left)} left"
        paces = {str(s.run.arm): s.pace for s in statuses}
        if later := Looks(self._grid).later():
            known = ((run.arm, paces[str(run.arm)]) for run in later if str(run.arm) in paces)
            jobs = [pace.share(arm, pace.seconds(arm)) for arm, pace in known]
            if (more := _side_by_side(jobs, len(_running_jobs(statuses)), at_once)) is not None:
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


def _side_by_side(jobs: Sequence[float | None], running: int, at_once: float) -> float | None:
    """When the last of these jobs would end, if each took the first slot to come free.

    Their work gets done no faster than it has of late, with the pauses between jobs.
    """
    ends = [0.0] * max(running, math.ceil(round(at_once, 2)))
    for seconds in jobs:
        if seconds is None or not ends:
            return None
        heapq.heapreplace(ends, ends[0] + seconds)
    return max([*ends, sum(ends) / at_once] if at_once else ends, default=None)
