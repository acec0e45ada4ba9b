"""Has one of Snakemake's jobs do the work of several. Like the adapter, it uses Snakemake's inside.

The graph keeps a job for each run. Of those that are ready, the first of a batch is started, and
the others are held back until it ends. Each then succeeds or fails by its own output, so targets,
retries and `keep-going` mean what they always do.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

Job = Any


class Policy(Protocol):
    """It knows a job by its rule and its target."""

    def target(self, rule: str, wildcards: Any) -> str | None:
        """None if this job is shared with no other."""

    def form(
        self, rule: str, waiting: Sequence[str], running: Sequence[int], slots: int
    ) -> list[Sequence[str]]:
        """Batches of all that wait, in place of any earlier ones. `slots` disregards memory."""

    def blameless(self, rule: str, batch: Sequence[str], done: Collection[str]) -> Collection[str]:
        """Once a batch has ended, those that are to be tried again at no cost in retries."""


class SharedJobs:
    def __init__(self, workflow: Any, rules: Mapping[Any, str], policy: Policy) -> None:
        self._scheduler, self._dag = workflow.scheduler, workflow.dag
        self._rules, self._policy = rules, policy
        self._targets: dict[Job, str | None] = {}
        self._batches: dict[Job, list[Job]] = {}
        """By its first job, each batch that waits or runs."""

    def install(self) -> None:
        """Each round of the scheduler begins with these two calls, under its lock."""
        scheduler = self._scheduler
        if scheduler.touch or scheduler.workflow.remote_execution_settings.immediate_submit:
            return
        finish_jobs, error_jobs = scheduler._finish_jobs, scheduler._error_jobs

        def settle_and_finish() -> None:
            for job in [*scheduler._tofinish, *scheduler._toerror]:
                if batch := self._batches.pop(job, None):
                    self._settle(batch)
            finish_jobs()

        def fail_and_form() -> None:
            error_jobs()
            self._form()

        scheduler._finish_jobs, scheduler._error_jobs = settle_and_finish, fail_and_form

    def _target(self, job: Job) -> str | None:
        if job not in self._targets:
            rule = None if job.is_group() else self._rules.get(job.rule)
            self._targets[job] = rule and self._policy.target(rule, job.wildcards)
        return self._targets[job]

    def _form(self) -> None:
        """For each rule that has new jobs ready."""
        new = defaultdict(list)
        for job in self._dag.ready_jobs:
            if job not in self._batches and self._target(job):
                new[job.rule].append(job)
        for rule, jobs in new.items():
            running = []
            for first in [job for job in self._batches if job.rule is rule]:
                if first in self._scheduler.running:
                    running.append(len(self._batches[first]))
                else:
                    jobs += self._batches.pop(first)
            jobs.sort(key=lambda job: (-job.priority, self._targets[job]))
            waiting = {self._targets[job] or "": job for job in jobs}
            slots = self._slots(jobs[0])
            for batch in self._policy.form(self._rules[rule], list(waiting), running, slots):
                first, *others = self._batches[waiting[batch[0]]] = [waiting[it] for it in batch]
                first._params = first._resources = first._scheduler_resources = None
                self._dag.ready_jobs.add(first)
                self._dag.register_running(set(others))

    def _slots(self, job: Job) -> int:
        totals, needs = self._scheduler.global_resources, job.scheduler_resources
        names = (name for name in totals if needs.get(name) and name != "mem_mb")
        return max(min((totals[name] // needs[name] for name in names), default=sys.maxsize), 1)

    def _settle(self, batch: list[Job]) -> None:
        scheduler, first = self._scheduler, batch[0]
        succeeded = first in scheduler._tofinish
        (scheduler._tofinish if succeeded else scheduler._toerror).remove(first)
        targets = {self._targets[job] or "": job for job in batch}
        done = {
            target
            for target, job in targets.items()
            if succeeded or (len(batch) > 1 and all(Path(file).exists() for file in job.output))
        }
        blameless = self._policy.blameless(self._rules[first.rule], list(targets), done)
        scheduler.running.remove(first)
        scheduler._free_resources(first)
        for target, job in targets.items():
            if target in blameless:
                self._dag.ready_jobs.add(job)
            else:  # As if it had run, with no resources left to give back.
                job._scheduler_resources = {}
                scheduler.running.add(job)
                (scheduler._tofinish if target in done else scheduler._toerror).append(job)
