"""From rows of scores to one complete array per arm. Nothing is left out in silence."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rltrials.analysis.design import Design
from rltrials.analysis.samples import Array, Sample, padded
from rltrials.errors import UserError, abridged
from rltrials.plan.decision_rule import MAX_ARMS, MAX_SCORES, MAX_SEEDS
from rltrials.storage.runs import RUN_FAILED, SCORE_MARKS
from rltrials.storage.stats import Interval, in_seed_order

CONSTANT = ""
"""The seed of a baseline that has none."""


class UnsharedSeeds(UserError):
    """An arm has runs on every task, but not the same seeds."""


@dataclass(frozen=True)
class ScoreTable:
    """Scores as they were read."""

    keys: pd.DataFrame
    """`arm`, `seed`, `task` and `episode` (text, blank if not given), `step`, and `where`.

    If a run failed, `failed` marks its rows from then on. `further` marks the steps at which only
    a further metric was logged.
    """
    values: pd.DataFrame
    """A column per metric, with NaN for no value."""
    warnings: list[str] = field(default_factory=list)
    held_out: Collection[tuple[str, str]] = ()
    """Each arm and task that its logs mark as held out."""

    @classmethod
    def from_study(cls, table: Sequence[Sequence[Any]], path: Path) -> Self:
        """From the header and the rows of a study's scores.csv or episodes.csv, kept at `path`."""
        header, *rows = table
        given = pd.DataFrame([row[:4] for row in rows], columns=header[:4], dtype=object)
        where = [f"{path}, line {index + 2}" for index in given.index]
        keys = pd.DataFrame({"where": where, "step": 0, "episode": "", **given})
        keys["seed"] = keys.seed.where(keys.seed.notna(), CONSTANT)
        keys = keys.astype(dict.fromkeys(keys, str) | {"step": int})
        values = pd.DataFrame([row[4:] for row in rows], columns=header[4:], dtype=float)
        if RUN_FAILED in values:
            keys["failed"] = values[RUN_FAILED] == 1
        return cls(keys, values.drop(columns=list(SCORE_MARKS), errors="ignore"))

    def of(self, metric: str) -> pd.DataFrame:
        frame = self.keys.assign(value=self.values[metric])
        return frame[frame.value.notna() | ~frame.further] if "further" in frame else frame

    def keep(self, wanted: pd.Series) -> "ScoreTable":
        return replace(self, keys=self.keys[wanted], values=self.values[wanted])

    def joined(self, other: "ScoreTable") -> "ScoreTable":
        """With another table's metrics, each as its mean over the episodes of a step."""
        point = ["arm", "seed", "task", "step"]
        groups = other.keys[point].join(other.values).groupby(point)
        means = groups.mean().where(groups.count().eq(groups.size(), axis=0))  # NaN stays NaN.
        new = other.keys.drop_duplicates(point)
        ends = new.join(self.keys.groupby(point[:3]).step.max().rename("end"), on=point[:3]).end
        known = pd.MultiIndex.from_frame(new[point]).isin(
            pd.MultiIndex.from_frame(self.keys[point])
        )
        own = self.keys.assign(further=self.keys.get("further", False))
        added = new[~known & (new.step < ends)].assign(further=True)
        keys = pd.concat([own, added], ignore_index=True)
        values = self.values.reset_index(drop=True).reindex(keys.index)
        values = values.join(keys[point].join(means, on=point).drop(columns=point))
        warnings = list(dict.fromkeys([*self.warnings, *other.warnings]))
        return replace(self, keys=keys, values=values, warnings=warnings)

    def on_tasks(self, tasks: Collection[str]) -> "ScoreTable":
        return self.keep(self.keys.task.isin(list(tasks)))

    def final(self) -> "ScoreTable":
        """The rows at each arm's last step on each task."""
        return self.keep(self.keys.step == self.keys.groupby(["arm", "task"]).step.transform("max"))


@dataclass(frozen=True)
class ArmScores:
    """One arm's scores on one metric."""

    seeds: list[str]
    """The name of each row. One that joins `own_seeds` of several names is numbered, as `#1`."""
    tasks: list[str]
    steps: Array
    """The steps at which every run has a score, or their means if the tasks have their own."""
    values: Array
    """(seeds, tasks, steps), with NaN after the runs of a task that has fewer than another."""
    task_curves: list[tuple[Array, Array]]
    """For each task, the steps that all its runs have, and their scores: (seeds, steps)."""
    unshared_steps: int
    """How many earlier steps only some of the runs have."""
    failed: Array
    """(seeds, tasks)"""
    floored: Array
    """Whether a run of a seed has failed by each step: (seeds, steps)"""
    independent_tasks: bool
    task_limits: dict[str, Interval]
    """What no interval reaches past."""
    true_floor: bool
    """Its failed runs score the least that a run can."""
    own_seeds: Sequence[list[str]] = ()
    """Those of each independent task, unless all have the same."""

    @property
    def constant(self) -> bool:
        return self.seeds == [CONSTANT]

    @property
    def limits(self) -> Interval:
        lows, highs = zip(*(self.task_limits[task] for task in self.tasks), strict=True)
        return min(lows), max(highs)

    @property
    def count(self) -> int | None:
        return None if self.constant else self.fewest

    @property
    def task_seeds(self) -> Sequence[list[str]]:
        return self.own_seeds or [self.seeds] * len(self.tasks)

    @property
    def fewest(self) -> int:
        """The seeds of the task with the fewest. So many rows have a run on every task."""
        return min(map(len, self.own_seeds), default=len(self.seeds))

    @property
    def runs(self) -> int:
        return sum(map(len, self.task_seeds)) if self.independent_tasks else len(self.seeds)

    @property
    def failed_seeds(self) -> list[int | str]:
        if self.own_seeds:
            cells = np.argwhere(self.failed.T)
            return [run_name(self.own_seeds[task][row], self.tasks[task]) for task, row in cells]
        seeds = (seed for seed, row in zip(self.seeds, self.failed, strict=True) if row.any())
        return [int(seed) if seed.isdecimal() else seed for seed in seeds]

    @property
    def failed_runs(self) -> int:
        return int(self.failed.sum()) if self.independent_tasks else len(self.failed_seeds)

    def on_task(self, task: str) -> "ArmScores":
        """With all the steps of that task."""
        steps, values = self.task_curves[index := self.tasks.index(task)]
        return replace(
            self,
            seeds=self.task_seeds[index],
            own_seeds=(),
            tasks=[task],
            steps=steps,
            values=values[:, None],
            failed=self.failed[: len(values), [index]],
            floored=self.floored[: len(values)],
            task_curves=[(steps, values)],
        )

    def sample(self, sign: int = 1, point: int = -1) -> Sample:
        """The final scores, or those at another of the `steps`."""
        sample = Sample(sign * self.values[:, :, point], self.constant, self.independent_tasks)
        worst, best = sorted(sign * limit for limit in self.limits)
        failed = self.failed if point == -1 else None
        return replace(sample, failed=failed, true_floor=self.true_floor, best=best, worst=worst)

    @property
    def final(self) -> Array:
        return self.values[:, :, -1]

    @property
    def curves(self) -> Array:
        """(seeds, steps), averaged over tasks."""
        return np.ascontiguousarray(np.sort(self.values[: self.fewest], axis=1)).mean(axis=1)

    def by_seed(self, values: Array) -> dict[str, Any]:
        """Of the rows that have a run on every task."""
        return dict(zip(self.seeds[: self.fewest], values.tolist(), strict=True))

    def require_shared_seeds(self, name: str, use: str, fix: str) -> None:
        if self.own_seeds:
            raise UserError(
                f"{use} takes each seed's mean over the tasks, but {name} does not have the same "
                f"seeds on every task. {fix}"
            )


def run_name(seed: Any, task: Any) -> Any:
    """Of a run on a task that has seeds of its own. This takes columns too."""
    return seed + " on " + task


def scores_by_arm(rows: ScoreTable, metric: str, design: Design) -> dict[str, ArmScores]:
    """Every arm's runs. Repeated rows are episodes, and are averaged."""
    if len(design.names) > MAX_ARMS:
        raise UserError(
            f"There are {len(design.names)} arms, over the limit of {MAX_ARMS}. "
            "Check that the arm column does not name single runs."
        )
    frame = rows.of(metric)
    frame = frame[frame.arm.isin(design.names)]
    if metric in design.final_only:  # Before that, only a failed run has a value: its floor.
        frame = frame[frame.step == frame.groupby(["arm", "task"]).step.transform("max")]
    elif metric != design.metric:  # An early snapshot may have no value of it, as in a log.
        ends = frame.groupby(["arm", "task"]).step.transform("max")
        frame = frame[frame.value.notna() | (frame.step == ends)]
    faulty = frame[~np.isfinite(frame.value)]
    if len(faulty):
        faults = [
            f"{row.where}: {_run(row.arm, row.seed)} has no finite {metric}"
            for row in faulty.head(5).itertuples()
        ]
        raise UserError(
            f"{abridged(faults, total=len(faulty))}. No run is left out: rerun it or fix the "
            "score. If a blank means that an event never came, the metric needs a censoring limit."
        )
    tasks = sorted(frame.task.unique())
    # Summing in sorted order gives the same last digit whatever the order of the rows.
    arms = dict(iter(frame.sort_values("value").groupby("arm")))
    if absent := [name for name in design.names if name not in arms]:
        raise UserError(f"There are no scores for {abridged(absent)}. Finish those runs first.")
    for name in arms.keys() & design.constants.get(metric, ()):
        first = arms[name].groupby("task").seed.transform("min")
        arms[name] = arms[name][arms[name].seed == first].assign(seed=CONSTANT)
    limits = {}
    for task, least, most in frame.groupby("task").value.agg(["min", "max"]).itertuples():
        low, high = design.limits_on(metric, task)
        if design.is_normalized(metric):
            zero, one = map(float, design.references[task])
            low, high = (low - zero) / (one - zero), (high - zero) / (one - zero)
        # A score beyond what was declared possible shows that this is no limit.
        limits[task] = low if least >= low else -math.inf, high if most <= high else math.inf
    return {name: _runs(name, arms[name], tasks, metric, design, limits) for name in design.names}


def _runs(
    arm: str,
    frame: pd.DataFrame,
    tasks: list[str],
    metric: str,
    design: Design,
    limits: dict[str, Interval],
) -> ArmScores:
    planned = design.seeds.get(arm) if design.seeds else None
    seeds = _seeds(arm, frame, planned)
    seeds = [seed for seed in seeds if seed not in design.repeats.get(arm, ())]
    ends = frame.groupby(["seed", "task"]).step.max().to_dict()
    apart = design.independent_tasks  # Then each task may have a budget and seeds of its own.
    own_seeds = _own_seeds(ends, seeds, tasks) if planned is None else []
    if own_seeds and apart:
        rows = (set(row) - {None} for row in zip_longest(*own_seeds))
        seeds = [row.pop() if len(row) == 1 else f"#{n}" for n, row in enumerate(rows, 1)]
    on_task = dict(zip(tasks, own_seeds if own_seeds and apart else repeat(seeds), strict=False))
    if len(seeds) > MAX_SEEDS or len(seeds) * len(tasks) > MAX_SCORES:
        raise UserError(
            f"{arm} has {len(seeds):,} seeds on {len(tasks):,} tasks, over the limit of "
            f"{MAX_SEEDS:,} seeds or {MAX_SCORES:,} seeds times tasks. "
            "Check that the seed column names training runs, not episodes."
        )
    cells = [(seed, task) for task in tasks for seed in on_task[task]]
    if missing := [cell for cell in cells if cell not in ends]:
        names = [_run(arm, seed, task if len(tasks) > 1 else "") for seed, task in missing]
        raise (UnsharedSeeds if own_seeds else UserError)(
            f"There is no score for {abridged(names)}. No run is left out: finish it, or check "
            f"the spelling of names ({arm!r} is first at {_first_location(frame)})."
        )
    last = {task: max(ends[seed, task] for seed in on_task[task]) for task in tasks}
    last = last if apart else dict.fromkeys(tasks, max(last.values()))
    if short := [cell for cell in cells if ends[cell] < last[cell[1]]]:
        names = [
            f"{_run(arm, seed, task if len(tasks) > 1 else '')} ends at step {ends[seed, task]}"
            for seed, task in short
        ]
        raise UserError(
            f"{abridged(names)}, while the arm goes on to step {last[short[0][1]]}. Finish the "
            f"run, or compare all arms earlier with `rltrials analyze --step {min(ends.values())}`."
        )
    places = {(seed, task): row for task in tasks for row, seed in enumerate(on_task[task])}
    frame = frame.assign(
        row=pd.Series(places)[pd.MultiIndex.from_frame(frame[["seed", "task"]])].array
    )
    means = frame.groupby(["task", "step", "row"]).value.mean().unstack("row")
    tables = [means.loc[task].iloc[:, : len(on_task[task])] for task in tasks]
    if not apart:
        steps = sorted(set(frame.step))
        tables = [table.reindex(steps) for table in tables]
    whole = [table.notna().all(axis=1).to_numpy() for table in tables]
    whole = whole if apart else [np.all(whole, axis=0)] * len(tasks)
    task_curves = [
        (table.index.to_numpy()[shared], table.to_numpy()[shared].T)
        for table, shared in zip(tables, whole, strict=True)
    ]
    unshared = max(int((~shared).sum()) for shared in whole)
    lost = frame[frame.failed] if "failed" in frame else frame[:0]
    first = lost.groupby(["row", "task"]).step.min().to_dict()
    failed_at = np.array([[first.get((r, t), math.inf) for t in tasks] for r in range(len(seeds))])
    task_steps, values = _aligned(task_curves)
    return ArmScores(
        seeds,
        tasks,
        task_steps.mean(axis=0).round().astype(int),
        values,
        task_curves,
        unshared,
        np.isfinite(failed_at),
        np.asarray((failed_at[:, :, None] <= task_steps).any(axis=1)),
        design.independent_tasks,
        limits,
        all((metric, task) in design.true_floors for _, task in first),
        own_seeds,
    )


def _own_seeds(runs: Collection[Any], seeds: list[str], tasks: list[str]) -> list[list[str]]:
    """Each task's, if all have some but not the same. Those that more tasks share come first."""
    places, shared = {seed: n for n, seed in enumerate(seeds)}, Counter(seed for seed, _ in runs)
    own: dict[str, list[str]] = {task: [] for task in tasks}
    for seed, task in sorted(runs, key=lambda run: (-shared[run[0]], places[run[0]])):
        own[task].append(seed)
    return list(own.values()) if all(own.values()) and len(runs) < len(seeds) * len(tasks) else []


def _aligned(curves: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """(tasks, steps) and (seeds, tasks, steps), matched by the share of each budget spent."""
    shares = [steps / max(steps[-1], 1) for steps, _ in curves]
    coarsest = min(shares, key=len)
    nearest = [np.interp(coarsest, own, np.arange(len(own))).round().astype(int) for own in shares]
    steps = [own[points] for (own, _), points in zip(curves, nearest, strict=True)]
    values = [scores[:, points] for (_, scores), points in zip(curves, nearest, strict=True)]
    return np.array(steps), padded(values)


def _seeds(arm: str, frame: pd.DataFrame, planned: Collection[int] | None) -> list[str]:
    seeds = set(frame.seed)
    if seeds == {CONSTANT}:
        return [CONSTANT]
    if CONSTANT in seeds:
        where = _first_location(frame[frame.seed == CONSTANT])
        raise UserError(f"{where}: the seed is blank, but {arm} has seeds elsewhere. Fill it in.")
    if planned is not None:
        expected = {str(seed) for seed in planned}
        if extra := sorted(seeds - expected):
            raise UserError(
                f"{arm} has scores for seed {', '.join(extra)}, which the plan does not list. "
                "Delete scores.csv and run the study again."
            )
        seeds = expected
    return in_seed_order(seeds)


def _first_location(frame: pd.DataFrame) -> str:
    return frame["where"][frame.index.min()]


def _run(arm: str, seed: str, task: str = "") -> str:
    return arm + (f" seed {seed}" if seed else "") + (f" on {task}" if task else "")
