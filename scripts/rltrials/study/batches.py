"""Which runs can share a job, and how many of them should."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeVar

from rltrials.api.learner import Batching, Learner
from rltrials.api.user_code import user_code_errors
from rltrials.errors import UserError
from rltrials.plan.arms import Arm
from rltrials.plan.resources import Stage
from rltrials.provenance.project import Start
from rltrials.study.runs import Run
from rltrials.study.study import Study

MOST = 32
"""Runs in a job by default. Beyond that, one more saves little, and a crash repeats more."""
T = TypeVar("T")


def may_batch(learner: Learner | None) -> bool:
    return learner is not None and type(learner).batched_as is not Learner.batched_as


def batching(study: Study, arm: Arm) -> Batching | None:
    """The learner's answer, with a key that is equal for just those arms that can share a batch.

    These must also have the same code, as a process is watched for the files of other arms.
    """
    if not (arm.learner and may_batch(arm.learner)):
        return None
    plan = study.plan
    site = study.site("cpu", plan.resources.train.threads, plan.gpus("train"))
    with user_code_errors(f"Arm {arm}: {arm.learner.kind}"):
        own = arm.learner.batched_as(arm.environment, site)
        if own is None:
            return None
        if not isinstance(own, Batching):
            raise UserError(f"Arm {arm}: `batched_as` must return a rltrials.Batching, or None.")
        hash(own.key)
    parts = (part for each in arm.lineage for part in each.components())
    code = frozenset(start.key for start in map(Start.of, parts) if start)
    # A script takes one budget and each seed once, so two arms would wait on each other's time.
    apart = str(arm) if arm.learner.is_external() else None
    return replace(own, key=(type(arm.learner), own.key, code, apart))


class Room:
    """What the jobs of one stage may use."""

    def __init__(self, stage: Stage, slots: int, total_mb: int | None) -> None:
        """`slots` is how many jobs could run side by side, if memory were no limit.

        A cluster has no `total_mb`. There a batch may ask for twice as much as one run.
        """
        self.job_mb, self.seeds_per_job, self.total_mb = stage.mem_mb, stage.seeds_per_job, total_mb
        self.slots = max(min(slots, total_mb // stage.mem_mb), 1) if total_mb else slots

    def _most(self, batching: Batching, jobs: int) -> int:
        """The runs in each of that many jobs, if the cores had no say."""
        most = batching.most or MOST
        if not batching.mb_per_run:
            return most
        memory = self.total_mb // jobs if self.total_mb else 2 * self.job_mb
        return min(1 + max(int((memory - self.job_mb) / batching.mb_per_run), 0), most)

    def at_once(self, waiting: Sequence[Batching], running: Sequence[int] = ()) -> int:
        """Where single runs just fill the memory, one job less may leave room for many more."""
        share, fewer = (len(waiting) + sum(running)) / self.slots, max(self.slots - 1, 1)
        tight, roomy = ([self._most(it, jobs) for it in waiting] for jobs in (self.slots, fewer))
        gains = fewer * sum(roomy) >= 2 * self.slots * sum(tight)
        needed = min(tight, default=share) < share and not self.seeds_per_job
        return fewer if gains and needed else self.slots

    def split(
        self, waiting: Sequence[tuple[T, Batching]], running: Sequence[int] = ()
    ) -> list[Sequence[T]]:
        """Even batches of runs with one key. `running` has the sizes of those under way."""
        groups: dict[Hashable, list[tuple[T, Batching]]] = defaultdict(list)
        for run, shared in waiting:
            groups[shared.key].append((run, shared))
        jobs = self.at_once([shared for _, shared in waiting], running)
        share = math.ceil((len(waiting) + sum(running)) / jobs)
        batches = []
        for group in groups.values():
            size = self.seeds_per_job or min(share, *(self._most(it, jobs) for _, it in group))
            batches += _evenly([run for run, _ in group], math.ceil(len(group) / size))
        # A last round of too few batches would leave cores idle.
        rounds, last = divmod(len(batches) + len(running), jobs)
        if rounds and last and not self.seeds_per_job:
            parts = (_evenly(batch, jobs // last) for batch in batches[-last:])
            batches[-last:] = [batch for part in parts for batch in part]
        return batches


class Forecast(NamedTuple):
    """A run stands in it as the name of its arm on its task."""

    jobs: list[Sequence[str]]
    sizes: dict[str, int]
    """The mean number of runs that train together with one of that name, itself included."""
    at_once: int
    """The jobs that fit side by side."""


def forecast(study: Study, room: Room, trials: bool = False) -> Forecast:
    """The jobs that will train the runs, or the trials."""
    grid, stages = study.grid, study.looks.stages

    def wave(run: Run) -> Hashable:
        """Equal for those that can begin at one time."""
        if trials:
            search = grid.searches[run.arm.name]
            return search.number(run.seed) // search.tuning.parallel
        return stages and stages.look_at(stages.seeds.index(run.seed) + 1), len(run.arm.lineage)

    ready, arms = defaultdict(list), {}
    for run in (grid.trials if trials else grid.runs).values():
        if run.arm.trained:
            ready[wave(run)].append(str(run.arm))
            arms[str(run.arm)] = run.arm
    shared = {name: own for name, arm in arms.items() if (own := batching(study, arm))}
    jobs: list[Sequence[str]] = []
    at_once = room.slots
    for names in map(sorted, ready.values()):
        waiting = [(name, shared[name]) for name in names if name in shared]
        at_once = min(at_once, room.at_once([own for _, own in waiting]))
        in_turn = [name for name in names if name not in shared]
        jobs += room.split(waiting)
        jobs += _evenly(in_turn, math.ceil(len(in_turn) / (room.seeds_per_job or 1)) or 1)
    sizes = defaultdict(list)
    for job in jobs:
        for name in job:
            sizes[name].append(len(job) if name in shared else 1)
    return Forecast(jobs, {name: round(fmean(sizes[name])) for name in arms}, at_once)


def _evenly(runs: Sequence[T], count: int) -> list[Sequence[T]]:
    bounds = (math.ceil(len(runs) * number / count) for number in range(count + 1))
    return [runs[start:end] for start, end in pairwise(bounds) if start < end]
