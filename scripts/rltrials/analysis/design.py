"""What the analysis needs to know about a study."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from rltrials.api.environment import Metric
from rltrials.api.settings.base import normalize_key
from rltrials.errors import about
from rltrials.plan.decision_rule import Analysis, Stages
from rltrials.plan.factors import Cells, contrast
from rltrials.plan.hypotheses import Hypothesis, pair
from rltrials.plan.references import References
from rltrials.plan.task_choice import HeldOut
from rltrials.storage.stats import Comparison, Interval, ScoreSource
from rltrials.study.comparability import remarks, withheld
from rltrials.study.grid import Grid
from rltrials.study.study import Study
from rltrials.words import in_sentence, named

RANDOM = "random"
RunName = tuple[str, str, str | None]
"""Arm, seed and task. None stands for all tasks."""


@dataclass(frozen=True)
class Design:
    metric: str
    metrics: Mapping[str, Metric]
    arms: Sequence[str]
    """The trained arms, in display order."""
    baselines: Sequence[str]
    seeds: Mapping[str, Sequence[int]] | None
    """By arm, the seeds expected of it, or None to take those that are there."""
    hypotheses: Sequence[Hypothesis]
    """With none, all pairs are compared."""
    analysis: Analysis
    registration: str
    independent_tasks: bool = False
    """Each task had training runs of its own, as in Atari."""
    cells: Cells = field(default_factory=dict)
    stages: Stages | None = None
    limits: Mapping[str, Interval] = field(default_factory=dict)
    """By metric, the least and the most that a score can be, as far as that is known."""
    task_limits: Mapping[str, Mapping[str, Interval]] = field(default_factory=dict)
    """By metric and task, where the tasks of a suite have limits that they do not share."""
    references: References = field(default_factory=dict)
    """What the plan's own metric is normalised by. Other metrics stay raw."""
    sources: Mapping[str, ScoreSource] = field(default_factory=dict)
    """The arms whose scores do not come from the locked evaluation."""
    questions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By task, the group of each question, if verdicts cover questions too."""
    constants: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By metric, the baselines and deterministic arms whose seeds only repeat one score."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """By claim, why it gets no verdict."""
    remarks: Mapping[str, str] = field(default_factory=dict)
    """By claim, what else than the arms' methods its verdict is about."""
    logged_metrics: Sequence[str] = ()
    """Those that scripts report beside the plan's metric. Each gets estimates and a curve."""
    final_only: Sequence[str] = ()
    """The metrics that only final snapshots have."""
    held_out: HeldOut = field(default_factory=HeldOut)
    fixed: Sequence[str] = ()
    """The arms that are fixed models. They are among the `baselines`, as nothing trained them."""
    # These follow from the runs, and not from the plan.
    true_floors: Sequence[tuple[str, str]] = ()
    """The metrics and tasks on which failed runs score the least that a run can."""
    same_runs: Sequence[Sequence[RunName]] = ()
    """Among those that were trained here."""
    repeats: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By arm, each seed that does not count, and the seed that it is a copy of."""
    linked: Sequence[str] = ()
    """Baselines that play two tasks alike, so that a claim on one counts whole seeds."""
    entangled: Sequence[tuple[Sequence[str], str]] = ()
    """Arms with copies that cannot be left out, and why no claim on all of them is tested."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What sentences call each name. Only a report has any, so none is in stats.json."""

    @classmethod
    def of(cls, study: Study, stage: int | None = None) -> Self:
        """With the seeds of the stages up to this one, or of all that have been opened."""
        plan, grid = study.plan, study.grid
        seeds: dict[str, set[int]] = {name: set() for name in grid.every_arm()}
        for run in study.looks.runs(stage):
            seeds[run.arm.name] |= set() if run.seed is None else {run.seed}
        constants = [name for name, arm in grid.imported.items() if arm.seed_count is None]
        untrained = [*grid.fixed, *grid.baselines, *constants]
        return cls(
            metric=plan.metric,
            metrics=grid.metrics,
            arms=[name for name in (*grid.arms, *grid.imported) if name not in untrained],
            baselines=untrained,
            fixed=grid.fixed,
            sources=grid.sources(),
            seeds={name: sorted(own) for name, own in seeds.items()},
            hypotheses=plan.hypotheses,
            analysis=plan.analysis,
            registration=study.registration_status,
            independent_tasks=bool(plan.suite),
            references=grid.references,
            cells=plan.cells,
            questions=grid.questions() if plan.analysis.over_questions else {},
            constants={name: sorted(grid.constants(name)) for name in grid.metrics},
            withheld=withheld(grid, named),
            remarks=remarks(grid, named),
            stages=plan.staging,
            held_out=grid.held_out,
            logged_metrics=grid.logged_metrics(),
            final_only=grid.final_only_metrics(),
            limits={name: _limits(metric) for name, metric in grid.metrics.items()},
            task_limits=_task_limits(grid),
        )

    @property
    def names(self) -> list[str]:
        return [*self.arms, *self.baselines]

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    def was_run_elsewhere(self, name: str) -> bool:
        return self.seeds is None or self.sources.get(name) == "imported"

    def is_played_baseline(self, name: str) -> bool:
        return name in self.baselines and not self.was_run_elsewhere(name)

    def is_normalized(self, metric: str) -> bool:
        return bool(self.references) and metric == self.metric

    def judged(self, metric: str) -> Metric:
        """A metric as its estimates and verdicts have it."""
        raw = self.metrics[metric]
        if not self.is_normalized(metric):
            return raw
        label = f"Normalised {raw.label[:1].lower()}{raw.label[1:]}"
        return Metric(label, raw.lower_is_better, best=int(not raw.lower_is_better))

    def in_words(self, metric: str) -> str:
        words = in_sentence(self.labels.get(metric, "")) or metric.replace("_", " ")
        return f"normalised {words}" if self.is_normalized(metric) else words

    def measure(self, entry: Comparison, note: str = "") -> str:
        """What a comparison is judged on, in words. A `note` follows the name of its metric."""
        words = self.in_words(entry.metric)
        words = f"area under the {words} curve" if entry.score == "area" else words
        return words + note + (f" in {entry.scope}" if entry.scope else "")

    def claim_of(self, entry: Comparison) -> Hypothesis:
        stated = (claim for claim in self.hypotheses if claim.id == entry.id)
        return self.analysis.as_judged(next(stated) if entry.id else pair(entry.a, entry.b))

    def pooled_tasks(self, tasks: Collection[str]) -> list[str]:
        """Those of all `tasks` that each arm's estimates cover."""
        with about("tasks"):
            return self.held_out.chosen(self.analysis.tasks, tasks)

    def tasks_of(self, claim: Hypothesis, tasks: Collection[str]) -> list[str]:
        arms = contrast(claim, self.cells)
        with about(f"hypothesis {claim.id}"):
            return self.held_out.chosen(claim.tasks or self.analysis.tasks, tasks, arms)

    def limits_on(self, metric: str, task: str) -> Interval:
        """Of raw scores."""
        shared = self.limits.get(metric, (-math.inf, math.inf))
        low, high = self.task_limits.get(metric, {}).get(task, shared)
        floor = self.analysis.floors(normalize_key(self.metric)).get(normalize_key(metric))
        return _with_floor((low, high), floor, self.sign(metric))

    def raw(self) -> Self:
        return replace(self, references={})

    def sign(self, metric: str) -> int:
        """The factor that makes higher better."""
        return -1 if self.metrics[metric].lower_is_better else 1


def _task_limits(grid: Grid) -> dict[str, dict[str, Interval]]:
    found: dict[str, dict[str, Interval]] = {}
    for arm in (arm for arm in grid.trained_arms() if arm.task):
        for name, shared in grid.metrics.items():
            if name in arm.metrics and (own := _limits(arm.metrics[name])) != _limits(shared):
                low, high = found.setdefault(name, {}).get(arm.task or "", own)
                found[name][arm.task or ""] = min(low, own[0]), max(high, own[1])
    judged = grid.metrics[name := grid.plan.metric]
    for task, settings in grid.plan.suite.items():
        if settings.floor is not None:
            own = found.setdefault(name, {}).get(task, _limits(judged))
            found[name][task] = _with_floor(
                own, settings.floor, -1 if judged.lower_is_better else 1
            )
    return found


def _with_floor(limits: Interval, floor: float | None, sign: int) -> Interval:
    """A floor stands in for a `worst` that the metric lacks."""
    low, high = limits[::sign]
    low = floor if floor is not None and math.isinf(low) else low
    return (low, high) if sign > 0 else (high, low)


def _limits(metric: Metric) -> Interval:
    low, high = (
        (metric.best, metric.worst) if metric.lower_is_better else (metric.worst, metric.best)
    )
    if metric.censored_at is not None:
        low, high = low or 0, metric.censored_at
    return -math.inf if low is None else low, math.inf if high is None else high
