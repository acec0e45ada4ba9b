"""Knowing when to save and leave: on Ctrl-C, or before SLURM's time limit.

Both are a bonus. Clusters kill without a signal, and timed checkpoints cover that.
"""

import math
import os
import re
import signal
import time
from types import FrameType

from rltrials.jobs.devices import LOCAL_GPUS
from rltrials.provenance.machine import command_output

MARGIN_SECONDS = 20


class StopRequest:
    """Asked after each piece of work whether there is time for another."""

    def __init__(self, deadline: float = math.inf) -> None:
        self._deadline = deadline
        self._last_asked = time.monotonic()
        self._longest_piece = 0.0
        self._signals: set[int] = set()
        self.deferring = False

    def defer_signals(self) -> None:
        """Let the current piece finish on a first Ctrl-C. A second one stops at once."""
        self.deferring = True
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def reason(self) -> str | None:
        """The ledger's status for stopping now, or None to go on."""
        now = time.monotonic()
        self._longest_piece = max(self._longest_piece, now - self._last_asked)
        self._last_asked = now
        if self._signals:
            return "interrupted"
        if now + 2 * self._longest_piece + MARGIN_SECONDS > self._deadline:
            return "requeued"
        return None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # One SIGTERM can arrive twice: with its process group, and passed on by the supervisor.
        if number == signal.SIGINT and number in self._signals:
            raise KeyboardInterrupt
        self._signals.add(number)


def slurm_deadline() -> float:
    """When this job's allocation ends, on the monotonic clock."""
    # A local workflow inside someone's allocation must not requeue that allocation.
    job = None if LOCAL_GPUS in os.environ else os.environ.get("SLURM_JOB_ID")
    left = job and command_output("squeue", "--noheader", "--jobs", job, "--format", "%L")
    return time.monotonic() + seconds_left(left or "")


def seconds_left(text: str) -> float:
    """Read SLURM's `[[days-]hours:]minutes:seconds`. Anything else means no limit."""
    match = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)
    if not match:
        return math.inf
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def requeue() -> bool:
    """Ask SLURM to run this job again in a new allocation, which uses up no retry."""
    return command_output("scontrol", "requeue", os.environ["SLURM_JOB_ID"]) is not None
