"""Knowing when to save and leave: on Ctrl-C, or before a cluster's time limit.

Both are a bonus. Clusters kill without a signal, and timed checkpoints cover that.
"""

import math
import signal
import time
from types import FrameType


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
        if now + 2 * self._longest_piece > self._deadline:
            return "requeued"
        return None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # One SIGTERM can arrive twice: with its process group, and passed on by the supervisor.
        if number == signal.SIGINT and number in self._signals:
            raise KeyboardInterrupt
        self._signals.add(number)
