"""The time and the memory that a job's process uses, with all that it has started."""

import os
import resource
import sys
import time
from contextlib import suppress

import psutil

from rltrials.api.interpreters import descendants

_start_up: list[tuple[float, float]] = []


def charge_start_up(wall_seconds: float, cpu_seconds: float) -> None:
    """Count what a job has spent so far, and spends from now on, towards its next attempt."""
    _start_up[:] = [(time.monotonic() - wall_seconds, _usage()[0] - cpu_seconds)]


class Meter:
    def __init__(self) -> None:
        self._began, self._cpu_before = (
            _start_up.pop() if _start_up else (time.monotonic(), _usage()[0])
        )
        self.wall_seconds = self.cpu_seconds = 0.0
        self.peak_memory_mb = 0

    def read(self) -> tuple[float, float]:
        """The wall and CPU seconds since the last reading."""
        wall, cpu = self.wall_seconds, self.cpu_seconds
        used, memory = _usage()
        self.wall_seconds = time.monotonic() - self._began
        self.cpu_seconds = used - self._cpu_before
        self.peak_memory_mb = max(self.peak_memory_mb, round(memory / 1e6))
        return self.wall_seconds - wall, self.cpu_seconds - cpu


def _usage() -> tuple[float, float]:
    """CPU seconds and peak bytes of this process and all that it has started."""
    cpu = sum(os.times()[:4])
    unit = 1 if sys.platform == "darwin" else 1024
    memory = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for child in descendants():
        with suppress(psutil.Error):
            cpu += sum(child.cpu_times()[:4])
            memory += child.memory_info().rss
    # A child may have come and gone between two looks.
    return cpu, max(memory, unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
