"""A grid as data, so that a study's progress can be read without importing its code."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from rltrials.api.figures.curve import CurveFigure
from rltrials.api.settings.base import merge, validate
from rltrials.errors import UserError
from rltrials.plan.arms import Arm
from rltrials.plan.kinds import build_environment
from rltrials.plan.model import SITE_KEYS, Plan
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import RunKey, StudyPaths, glob
from rltrials.storage.plans import (
    CurveLabel,
    FolderFormat,
    FrozenPlan,
    Outline,
    OutlinedRun,
    ProtocolRecord,
    Registration,
)
from rltrials.storage.runs import TrainedRecord
from rltrials.study.grid import Grid
from rltrials.study.runs import Run


def outline_of(grid: Grid, design_key: str, protocol_key: str) -> Outline:
    return Outline(
        runs={
            name: OutlinedRun(
                key=run.key,
                snapshots=run.arm.snapshots,
                reported_metric=run.arm.reported_metric,
                source=run.source.name if run.source else None,
            )
            for name, run in {**grid.trials, **grid.runs}.items()
        },
        evaluation_key=grid.evaluation_key,
        design_key=design_key,
        protocol_key=protocol_key,
        inputs=list(grid.recipes()),
        importing=_importing(grid),
        replayed=[run.name for run in grid.replayed()],
        labels=_labels(grid),
    )


class StoredGrid(Grid):
    """The grid that last ran in a folder. It has its runs, but no environments or learners."""

    def __init__(self, folder: Path, plan: Plan | None = None) -> None:
        """`plan` serves where none is stored."""
        self.paths, outline = StudyPaths(folder), None
        FolderFormat.of(self.paths)  # A later one is refused.
        self.plan_file: Path | None = None
        self.registration: Registration | None = None
        """As it was then."""
        if files := glob(self.paths.frozen_plan("*")):
            frozen = FrozenPlan.read(newest := max(files, key=modified))
            plan, outline = validate(Plan, frozen.plan), frozen.outline
            self.plan_file, self.registration = frozen.find_plan(newest), frozen.registration
        if plan is None:
            raise UserError(f"No plan is stored in {self.paths.frozen_plans}.")
        self.plan = plan
        self.outline = outline = outline or _from_ledger(plan, self.paths)
        self.evaluation_key = outline.evaluation_key
        nothing, runs = build_environment({"kind": "external"}, {}, "environment"), {}
        for name, run in outline.runs.items():
            arm = Arm(run.key.arm, nothing, None, run.snapshots, run.key.task, run.reported_metric)
            runs[name] = Run(arm, run.key.seed, self.paths.run(name))
        for name, run in outline.runs.items():
            runs[name] = replace(runs[name], source=runs.get(run.source or ""))
        self.trials = {name: run for name, run in runs.items() if name.startswith("trials/")}
        self.runs = {name: run for name, run in runs.items() if name not in self.trials}
        arms = [run.arm for run in self.runs.values()]
        self.arms = {arm.name: arm for arm in arms if arm.name not in plan.baselines}
        self.baselines = {arm.name: arm for arm in arms if arm.name in plan.baselines}

    def differs_from(self, plan: Plan) -> list[str]:
        """The keys that a plan sets otherwise. What it leaves out, only its code could tell."""
        own, given = (
            it.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=set(SITE_KEYS))
            for it in (self.plan, plan)
        )
        return [key for key, setting in merge(own, given).items() if setting != own.get(key)]

    @property
    def owners(self) -> dict[str, RunKey]:
        return {name: run.key._replace(seed=None) for name, run in self.outline.runs.items()}

    def recipes(self) -> dict[str, Any]:
        return dict.fromkeys(self.outline.inputs)

    def replayed(self) -> list[Run]:
        return [self.runs[name] for name in self.outline.replayed]


def modified(path: Path) -> int:
    """In nanoseconds. It is 0 for a file that is absent or may not be read."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _importing(grid: Grid) -> list[RunKey]:
    first: dict[str, RunKey] = {}
    for arm in (arm for arms in grid.by_task.values() for arm in arms):
        parts = (it for it in (arm.environment, arm.learner) if it and not it.is_external())
        for source in (source for part in parts for source in part.sources()):
            first.setdefault(source, arm.run_key(None))
    return list(dict.fromkeys(first.values()))


def _labels(grid: Grid) -> dict[str, CurveLabel]:
    """The metrics come first."""
    labels = {}
    pairs = [
        (first.environment, other.environment)
        for arms in pairwise(grid.by_task[name] for name in grid.arms)
        for first, other in zip(*arms, strict=True)
    ]
    for name, metric in grid.metrics.items():
        notes = ["Lower is better."] if metric.lower_is_better else []
        if metric.censored_at is not None:
            notes.append("Only episodes that got there count.")
        if any(one.unlike(other, name) for one, other in pairs):
            notes.append("Each arm is measured in its own environment, and these differ.")
        labels[name] = CurveLabel(label=metric.label, note=" ".join(notes), metric=True)
    for figure in grid.figures().values():
        if isinstance(figure, CurveFigure):
            labels.setdefault(figure.column, CurveLabel(label=figure.label, note=figure.caption))
    return labels


class _Scored(ProtocolRecord):
    needs_hash = False  # No result rests on a view of progress.


def _from_ledger(plan: Plan, paths: StudyPaths) -> Outline:
    """For a plan that was stored without one: of each key, the run that was scored or ran last."""
    attempts = read_attempts(paths)
    protocols = glob(paths.summaries(plan.exploratory).protocol("*"))
    scored = _Scored.read(protocols[0]).runs if protocols else []
    keys = (RunKey(a, seed, t) for a in plan.crossed for t in plan.tasks for seed in plan.seeds)
    names = {key: key.folder("runs", "waiting") for key in keys}
    for attempt in sorted(attempts, key=lambda attempt: attempt.run in scored):
        if attempt.job in ("train", "evaluate") and (
            attempt.key in names or attempt.arm in plan.baselines
        ):
            names[attempt.key] = attempt.run
    runs = {}
    for key, name in names.items():
        snapshots = [plan.budget_of(key.arm, key.task) if key.arm in plan.crossed else 0]
        if (trained := paths.run(name).trained).exists():
            snapshots = TrainedRecord.read(trained).snapshots
        runs[name] = OutlinedRun(key=key, snapshots=tuple(snapshots))
    if plan.tuning:
        trials = {it.key: it.run for it in attempts if it.job == "trial"}
        budget = (plan.tuning.budget,)
        runs |= {name: OutlinedRun(key=key, snapshots=budget) for key, name in trials.items()}
    evaluations = [file for name in runs for file in glob(paths.run(name).evaluation("*"))]
    looks = list(paths.look("", 1).parent.glob("*/"))
    return Outline(
        runs=runs,
        evaluation_key=max(evaluations, key=modified, default=Path()).stem.partition("-")[2],
        design_key=max(looks, key=modified, default=Path()).name,
        protocol_key=protocols[0].stem.partition("-")[2] if protocols else "",
    )
