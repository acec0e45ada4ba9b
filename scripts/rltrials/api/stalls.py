"""Tells a job that has stalled from one that is merely slow."""

import math
import time

from rltrials.storage.attempts import Attempt

BUSY_SHARE = 0.05
"""Of one core. Below it, a job is waiting for something rather than computing."""
BUSY_PATIENCE, USUAL_PAUSES = 10, 5
_progress = 0


def note_progress() -> None:
    """For work that an attempt's count of steps shows only once it is over."""
    global _progress
    _progress += 1


class StallDetector:
    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds, self._longest_pause = seconds, 0.0
        self._seen = (0, 0, _progress)
        self._has_begun = False
        self._progressed = self._computed = self._looked = time.monotonic()
        self._cpu_seconds = 0.0

    def stalled_since(self, attempt: Attempt, now: float) -> float | None:
        """To be asked at each heartbeat, on a clock that stops while a laptop sleeps."""
        if attempt.cpu_seconds - self._cpu_seconds > BUSY_SHARE * (now - self._looked):
            self._computed = now
        self._cpu_seconds, self._looked = attempt.cpu_seconds, now
        if (seen := (attempt.steps, attempt.evaluation_steps, _progress)) != self._seen:
            if self._has_begun:  # Loading says nothing about the pace that follows it.
                self._longest_pause = max(self._longest_pause, now - self._progressed)
            self._seen, self._progressed, self._has_begun = seen, now, True
        pause = now - self._progressed
        idle = min(pause, now - self._computed) > self._seconds
        overdue = idle or pause > BUSY_PATIENCE * self._seconds
        return self._progressed if overdue and pause > USUAL_PAUSES * self._longest_pause else None
