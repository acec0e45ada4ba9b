"""Which of the runs that are ready share a job, and what becomes of them if that job fails."""

import itertools
import math
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rltrials.api.learner import Batching
from rltrials.errors import UserError
from rltrials.jobs.processes.job import THEN
from rltrials.plan.arms import Arm
from rltrials.storage.attempts import Attempt
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.files import write_text
from rltrials.study.batches import Room, batching, may_batch
from rltrials.study.study import Study
from rltrials.workflow.loading import FROZEN_PLAN
from rltrials.workflow.machine import memory_mb
from rltrials.workflow.snakemake_adapter import Snakemake


class Rule(NamedTuple):
    group: str
    """Of its runs' folders."""
    job: str
    stage: str


RULES = {
    "train": Rule("runs", "train", "train"),
    "trial": Rule("trials", "trial", "train"),
    "evaluate": Rule("runs", "evaluate", "evaluate"),
    "baseline": Rule("baselines", "evaluate", "evaluate"),
}


class _InTurn(Batching):
    """For runs that one job takes one after another, each in a fresh process."""


class _Batch(NamedTuple):
    words: str = ""
    """The end of its job's command."""
    extra_mb: int = 0


class _State(NamedTuple):
    attempts: int
    steps: int
    """Of its last checkpoint."""


class Batches:
    """The `Policy` of shared jobs. Only the controller forms batches, and jobs are told theirs."""

    def __init__(self, study: Study, snakemake: Snakemake) -> None:
        self._study, self._snakemake = study, snakemake
        self._formed: dict[tuple[str, str], _Batch] = {}
        self._before: dict[tuple[str, str], _State] = {}
        self._fruitless: set[frozenset[str]] = set()
        self._halves: dict[tuple[str, str], int] = {}
        self._excused: set[tuple[str, str, int]] = set()
        self._numbers = itertools.count()
        self._batching: dict[tuple[str, str], Batching | None] = {}

    def start(self) -> None:
        shutil.rmtree(self._folder(), ignore_errors=True)
        resources = self._study.plan.resources
        asked = resources.train.seeds_per_job or resources.evaluate.seeds_per_job
        arms = self._study.grid.trained_arms()
        if asked or self._snakemake.on_cluster or any(may_batch(arm.learner) for arm in arms):
            self._snakemake.share_jobs(RULES, self)

    def words(self, rule: str, wildcards: Any) -> str:
        """The other runs of a job. One that parses the Snakefile again has them from a file."""
        name = _name(rule, wildcards)
        if self._snakemake.is_controller:
            return self._formed.get((rule, name), _Batch()).words
        file = self._folder() / rule / name
        return file.read_text(encoding="utf-8") if file.exists() else ""

    def extra_mb(self, rule: str, wildcards: Any) -> int:
        return self._formed.get((rule, _name(rule, wildcards)), _Batch()).extra_mb

    def target(self, rule: str, wildcards: Any) -> str | None:
        name = _name(rule, wildcards)
        return name if self._batching_of(rule, name) else None

    def form(
        self, rule: str, waiting: Sequence[str], running: Sequence[int], slots: int
    ) -> list[Sequence[str]]:
        shared: dict[str, Batching] = {}
        for name in waiting:
            self._forget(rule, name)
            if own := self._batching_of(rule, name):
                shared[name] = replace(own, key=(own.key, self._halves.get((rule, name))))
        stage = getattr(self._study.plan.resources, RULES[rule].stage)
        # The importer of a module need not have given Snakemake a total.
        local = not self._snakemake.on_cluster
        if rule == "evaluate" and not local:  # They come a few at a time, and get their part.
            slots, running = math.ceil(slots * len(waiting) / len(self._study.grid.runs)), ()
        room = Room(stage, slots, self._snakemake.total("mem_mb") or memory_mb() if local else None)
        batches = self._to_resume(rule, shared, stage.seeds_per_job)
        kept = {name for batch in batches for name in batch}
        free = [(name, own) for name, own in shared.items() if name not in kept]
        batches += room.split(free, [*running, *map(len, batches)])
        for first, *others in (batch for batch in batches if len(batch) > 1):
            in_turn = isinstance(shared[first], _InTurn)
            words = shlex.join(word for it in others for word in ([THEN, it] if in_turn else [it]))
            extra_mb = round(sum(shared[name].mb_per_run for name in others))
            self._formed[rule, first] = _Batch(words, extra_mb)
            self._before |= {(rule, it): self._state(rule, it) for it in (first, *others)}
            if self._snakemake.on_cluster:
                write_text(self._folder() / rule / first, words)
        return batches

    def blameless(self, rule: str, batch: Sequence[str], done: Collection[str]) -> Collection[str]:
        """A batch that got nowhere, with no run to blame, goes on in two halves.

        One that would lose its checkpoint by that has a second chance.
        """
        self._forget(rule, batch[0])
        if len(batch) == 1:
            return batch if not done and self._ran_out_of_time(rule, batch[0]) else ()
        left = [name for name in batch if name not in done]
        blameless = [name for name in left if not self._has_failed(rule, name)]
        saved = (self._state(rule, it).steps > self._before[rule, it].steps for it in left)
        timed_out = [name for name in left if self._ran_out_of_time(rule, name)]
        own, members = self._batching_of(rule, batch[0]), frozenset(batch)
        if len(blameless) < len(batch) or timed_out or any(saved):
            self._fruitless.discard(members)
        elif own and own.resumes_together and members not in self._fruitless:
            self._fruitless.add(members)
        else:
            for half in (left[: len(left) // 2], left[len(left) // 2 :]):
                self._halves |= dict.fromkeys(((rule, it) for it in half), next(self._numbers))
        return blameless

    def _to_resume(
        self, rule: str, waiting: Mapping[str, Batching], most: int | None
    ) -> list[Sequence[str]]:
        """Those that were stopped in one process, if they share its checkpoint."""
        stopped = defaultdict(list)
        for name, own in waiting.items():
            last = self._last_attempt(rule, name) if own.resumes_together else None
            if last and last.batch > 1 and last.status != "failed":
                stopped[last.host, last.process, own.key].append(name)
        return [batch for batch in stopped.values() if len(batch) <= (most or len(batch))]

    def _batching_of(self, rule: str, name: str) -> Batching | None:
        """On one machine, evaluations share jobs by default only where training does."""
        grid, stage = self._study.grid, RULES[rule].stage
        arm = (grid.runs.get(name) or grid.trials[name]).arm
        if (known := (rule, str(arm))) not in self._batching:
            # A script may not resume, and only a run of its own arm tells how long it will take.
            is_script = stage == "train" and arm.learner and arm.learner.is_external()
            apart = str(arm) if is_script and self._snakemake.on_cluster else None
            in_turn = _InTurn((arm.needs_device(stage), apart))
            most = getattr(self._study.plan.resources, stage).seeds_per_job
            asked = in_turn if most or self._snakemake.on_cluster else None
            # A run has the values that tuning chose.
            arms = [self._study.run(name).arm] if arm.trained else grid.trained_arms()
            own = next(filter(None, map(self._together, arms)), None)
            self._batching[known] = (own if stage == "train" else own and in_turn) or asked
        return self._batching[known]

    def _together(self, arm: Arm) -> Batching | None:
        with suppress(UserError):  # Its own job will meet that, and record it.
            return batching(self._study, arm)
        return None

    def _state(self, rule: str, name: str) -> _State:
        run = self._study.paths.run(name)
        return _State(run.attempt_count(RULES[rule].job), checkpoint_steps(run))

    def _last_attempt(self, rule: str, name: str) -> Attempt | None:
        run, job = self._study.paths.run(name), RULES[rule].job
        with suppress(OSError, UserError):
            return Attempt.read(run.attempt(job, run.attempt_count(job)))
        return None

    def _has_failed(self, rule: str, name: str) -> bool:
        """In the batch that has just ended."""
        last = self._last_attempt(rule, name)
        return bool(
            last and last.attempt > self._before[rule, name].attempts and last.status == "failed"
        )

    def _ran_out_of_time(self, rule: str, name: str) -> bool:
        """True once for each attempt that saved its work and left before a time limit."""
        last = self._last_attempt(rule, name)
        if not last or last.status != "requeued" or (rule, name, last.attempt) in self._excused:
            return False
        self._excused.add((rule, name, last.attempt))
        return True

    def _forget(self, rule: str, name: str) -> None:
        if self._formed.pop((rule, name), None):
            (self._folder() / rule / name).unlink(missing_ok=True)

    def _folder(self) -> Path:
        return self._study.paths.batches(Path(os.environ[FROZEN_PLAN]).stem)


def _name(rule: str, wildcards: Any) -> str:
    return f"{RULES[rule].group}/{wildcards.arm}/{wildcards.run}"
