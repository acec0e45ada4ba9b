"""Makes a round of Snakemake's scheduler cost the same in a study of any size.

Whenever a job ends, it would weigh every job that waits. Like the adapter, this uses its inside.
"""

import heapq
import threading
from collections import defaultdict
from itertools import count
from typing import Any

Job = Any
_Entry = tuple[float, int, Job]


class ShortRounds:
    """Offers the scheduler only the jobs that could be the next to start."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler, self._dag = scheduler, scheduler.workflow.dag
        self._queues: dict[tuple[int, ...], list[_Entry]] = defaultdict(list)
        """By what they need, heaps of the jobs that have been ready."""
        self._queued: set[Job] = set()
        self._order, self._timer_is_set = count(), False

    def install(self) -> None:
        scheduler, base = self._scheduler, type(self._scheduler)
        is_greedy = type(scheduler._scheduler) is type(scheduler._greedy_scheduler)

        def remaining_jobs(_: object) -> list[Job]:
            """The greedy scheduler is handed these, and never looks at them."""
            return [] if is_greedy and self._dag.ready_jobs else base.remaining_jobs.fget(scheduler)

        members = {
            "open_jobs": property(lambda _: self._open_jobs()),
            "remaining_jobs": property(remaining_jobs),
            "_schedule_reevalutation": lambda _, delay: self._set_timer(delay),  # So it is spelt.
        }
        scheduler.__class__ = type(base.__name__, (base,), members)

    def _open_jobs(self) -> list[Job]:
        totals = self._scheduler.global_resources
        for job in self._dag.ready_jobs - self._queued:
            job.reset_params_and_resources()  # They may depend on inputs that were missing.
            needs = tuple(job.scheduler_resources.get(name, 0) for name in totals)
            heapq.heappush(self._queues[needs], (-job.priority, next(self._order), job))
            self._queued.add(job)
        most = min(totals["_cores"], totals["_nodes"])
        return [job for queue in self._queues.values() for job in self._first(queue, most)]

    def _first(self, queue: list[_Entry], most: int) -> list[Job]:
        found: list[_Entry] = []
        while queue and len(found) < most:
            if (entry := heapq.heappop(queue))[-1] in self._dag.ready_jobs:
                found.append(entry)
            else:
                self._queued.remove(entry[-1])
        for entry in found:
            heapq.heappush(queue, entry)
        return [job for *_, job in found]

    def _set_timer(self, delay: float) -> None:
        """One at a time. Each round sets one for another round, so they would only multiply."""

        def wake() -> None:
            self._timer_is_set = False
            self._scheduler._open_jobs.release()

        if not self._timer_is_set:
            self._timer_is_set = True
            timer = threading.Timer(delay, wake)
            timer.daemon = True  # Or the last one would hold up the end of the workflow.
            timer.start()
