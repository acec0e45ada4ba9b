"""Which of the runs that are ready share a job, and what becomes of them if that job fails."""

import itertools
import os
import shlex
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rltrials.api.learner import Batching
from rltrials.errors import UserError
from rltrials.jobs.processes.job import THEN
from rltrials.plan.arms import Arm
from rltrials.storage.attempts import Attempt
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


class Batches:
    """The `Policy` of shared jobs. Only the controller forms batches, and jobs are told theirs."""

    def __init__(self, study: Study, snakemake: Snakemake) -> None:
        self._study, self._snakemake = study, snakemake
        self._formed: dict[tuple[str, str], _Batch] = {}
        self._attempts: dict[tuple[str, str], int] = {}
        self._halves: dict[tuple[str, str], int] = {}
        self._numbers = itertools.count()
        self._batching: dict[tuple[str, str], Batching | None] = {}

    def start(self) -> None:
        shutil.rmtree(self._folder(), ignore_errors=True)
        resources = self._study.plan.resources
        asked = resources.train.seeds_per_job or resources.evaluate.seeds_per_job
        if asked or any(may_batch(arm.learner) for arm in self._study.grid.trained_arms()):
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
        room = Room(stage, slots, self._snakemake.total("mem_mb") or memory_mb() if local else None)
        batches = room.split(list(shared.items()), running)
        for first, *others in (batch for batch in batches if len(batch) > 1):
            in_turn = isinstance(shared[first], _InTurn)
            words = shlex.join(word for it in others for word in ([THEN, it] if in_turn else [it]))
            extra_mb = round(sum(shared[name].mb_per_run for name in others))
            self._formed[rule, first] = _Batch(words, extra_mb)
            self._attempts |= {(rule, it): self._attempt_count(rule, it) for it in (first, *others)}
            if self._snakemake.on_cluster:
                write_text(self._folder() / rule / first, words)
        return batches

    def blameless(self, rule: str, batch: Sequence[str], done: Collection[str]) -> Collection[str]:
        """If no run has owned up to the failure, each half goes on by itself."""
        self._forget(rule, batch[0])
        if len(batch) == 1:
            return ()
        left = [name for name in batch if name not in done]
        blameless = [name for name in left if not self._has_failed(rule, name)]
        if blameless == left:
            for half in (left[: len(left) // 2], left[len(left) // 2 :]):
                self._halves |= dict.fromkeys(((rule, it) for it in half), next(self._numbers))
        return blameless

    def _batching_of(self, rule: str, name: str) -> Batching | None:
        """By default, evaluations share jobs only where training does."""
        grid, stage = self._study.grid, RULES[rule].stage
        arm = (grid.runs.get(name) or grid.trials[name]).arm
        if (known := (rule, str(arm))) not in self._batching:
            in_turn = _InTurn(arm.needs_device(stage))
            asked = in_turn if getattr(self._study.plan.resources, stage).seeds_per_job else None
            # A run has the values that tuning chose.
            arms = [self._study.run(name).arm] if arm.trained else grid.trained_arms()
            own = next(filter(None, map(self._together, arms)), None)
            self._batching[known] = (own if stage == "train" else own and in_turn) or asked
        return self._batching[known]

    def _together(self, arm: Arm) -> Batching | None:
        with suppress(UserError):  # Its own job will meet that, and record it.
            return batching(self._study, arm)
        return None

    def _attempt_count(self, rule: str, name: str) -> int:
        return self._study.paths.run(name).attempt_count(RULES[rule].job)

    def _has_failed(self, rule: str, name: str) -> bool:
        """In the batch that has just ended."""
        if (count := self._attempt_count(rule, name)) > self._attempts[rule, name]:
            with suppress(OSError, UserError):
                last = self._study.paths.run(name).attempt(RULES[rule].job, count)
                return Attempt.read(last).status == "failed"
        return False

    def _forget(self, rule: str, name: str) -> None:
        if self._formed.pop((rule, name), None):
            (self._folder() / rule / name).unlink(missing_ok=True)

    def _folder(self) -> Path:
        return self._study.paths.batches(Path(os.environ[FROZEN_PLAN]).stem)


def _name(rule: str, wildcards: Any) -> str:
    return f"{RULES[rule].group}/{wildcards.arm}/{wildcards.run}"
