"""Tells which of a workflow's SLURM jobs will never end by themselves."""

from collections import Counter
from collections.abc import Mapping

# A job that SLURM requeues has one of these states only for a moment, and is then pending.
ENDED = ("PREEMPTED", "NODE_FAIL", "CANCELLED")
POLLS_ENDED, POLLS_MISSING = 2, 5


class LostJobs:
    FORGOTTEN = "forgotten"

    def __init__(self) -> None:
        self._polls: Counter[str] = Counter()

    def state(self, job: str, states: Mapping[str, str] | None) -> str | None:
        """How a job was lost, or None to go on waiting. A failed query gives no `states`."""
        if states is None:
            return None
        # An array's pending tasks are listed under its own id. `sacct` says `CANCELLED by USER`.
        listed = states.get(job) or next(
            (state for key, state in states.items() if key.split("_")[0] == job.split("_")[0]), None
        )
        state = listed.split()[0] if listed else self.FORGOTTEN
        self._polls[job] = self._polls[job] + 1 if state in (*ENDED, self.FORGOTTEN) else 0
        return state if self._polls[job] >= (POLLS_ENDED if listed else POLLS_MISSING) else None
