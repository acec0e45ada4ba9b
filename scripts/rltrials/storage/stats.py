"""The content of stats.json. docs/reference/files.md says what each figure means."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, PrivateAttr

from rltrials.storage.plans import RegistrationSummary
from rltrials.storage.presentation import Presentation
from rltrials.storage.records import Fields, HashedRecord
from rltrials.words import in_sentence, with_labels

Interval = tuple[float, float]
Verdict = Literal[
    "better",
    "worse",
    "equivalent",
    "non_inferior",
    "interaction",
    "within_limit",
    "beyond_limit",
    "inconclusive",
    "too_few_seeds",
]
ScoreSource = Literal["evaluated", "self_reported", "imported"]
Status = Literal["open", "decided", "futile", "out_of_seeds"]
FEWEST_FOR_INTERVAL = 5
"""Fewer independent runs than this have their range in place of an interval."""


class MetricInfo(Fields):
    label: str
    lower_is_better: bool
    best: float | None
    censored_at: float | None
    worst: float | None = None


class DecisionRule(Fields):
    version: int
    alpha: float
    over: Literal["seeds", "seeds_and_questions"] = "seeds"
    tasks: str | tuple[str, ...] | None = None
    score: Literal["final", "area"] = "final"
    improvement: float
    resamples: int
    seed: int
    exclude_unstable: bool
    floor: float | dict[str, float] | None = None
    deterministic: tuple[str, ...] = ()


class LearningCurve(Fields):
    steps: list[int]
    iqm: list[float]
    low: list[float]
    high: list[float]
    """These two are empty for a single seed."""
    seeds: dict[str, list[float]]
    mean: list[float] = Field(default_factory=list)
    standard_error: list[float] = Field(default_factory=list)


class Profile(Fields):
    share: list[float]
    low: list[float]
    high: list[float]


class TaskStats(Fields):
    """An arm's raw scores on one task, or on a further metric over all tasks."""

    iqm: float
    iqm_ci: Interval | None
    mean: float
    mean_ci: Interval | None
    scores: dict[str, float]
    failed: list[int | str]
    step: int
    curve: LearningCurve


class ArmStats(Fields):
    """A single seed has no intervals, and two to four `runs` have their range instead."""

    n: int
    """The seeds of the task with the fewest."""
    iqm: float
    iqm_ci: Interval | None
    mean: float
    mean_ci: Interval | None
    median: float
    median_ci: Interval | None
    optimality_gap: float | None = None
    optimality_gap_ci: Interval | None = None
    rliable_ci: dict[str, Interval]
    failed: list[int | str]
    """The seeds with a run that failed."""
    copies: dict[str, str] = Field(default_factory=dict)
    """Each seed that does not count, and the seed that it is a copy of."""
    runs: int
    failed_runs: int
    failure_rate_ci: Interval | None
    levels: dict[str, str]
    """Of each factor."""
    source: ScoreSource = "evaluated"
    scores: dict[str, float]
    step: int
    baseline: bool
    fixed: bool = Field(default=False, exclude_if=lambda it: not it)
    """An arm that trains nothing. It is drawn as a `baseline`, with intervals over questions."""
    constant: bool
    unstable: bool
    excluded: bool
    tasks: dict[str, TaskStats]
    curve: LearningCurve
    metrics: dict[str, TaskStats] = Field(default_factory=dict, exclude_if=lambda it: not it)
    """All but the plan's own, as far as every run of the arm ends with a value."""
    profile: Profile

    @property
    def seed_counts(self) -> list[int]:
        """On each task."""
        return [len(task.scores) for task in self.tasks.values()]

    @property
    def has_own_seeds(self) -> bool:
        """Whether its seeds differ between the tasks."""
        return len({frozenset(task.scores) for task in self.tasks.values()}) > 1

    @property
    def source_marks(self) -> list[str]:
        """What must stand beside its name wherever its scores are shown."""
        source = {"self_reported": ["self-reported"], "imported": ["not run here"]}
        return source.get(self.source, [])

    @property
    def marks(self) -> list[str]:
        """Those of a table's row for the arm."""
        flags = [flag for flag in ("baseline", "unstable", "excluded") if getattr(self, flag)]
        return [*self.source_marks, *(["fixed model"] if self.fixed else flags)]


class StepRatio(Fields):
    """None stands for infinity."""

    bounds: list[float | None]
    ci: list[float | None]
    steps: list[list[float | None]]
    censored: list[int]


class Effect(Fields):
    """What a claim's test is about, with the interval that agrees with its verdict."""

    of: Literal[
        "median_difference", "probability_of_improvement", "mean_difference", "mean", "step_ratio"
    ]
    value: float | None
    """None for a ratio of steps that censored runs leave unknown."""
    ci: tuple[float | None, float | None] | None
    """None for an end that is unbounded, or for the whole if the seeds bound neither."""
    level: float = 0.95
    """That of the test, after the correction for other hypotheses and for looks."""
    thresholds: list[float] = Field(default_factory=list)
    """The values that the verdict holds the interval against."""
    by: float = 0
    """Of a probability: the least effect that was taken off before the scores were ranked."""
    agreed: bool = Field(default=False, exclude_if=lambda it: not it)
    """Of a mean: all runs scored the same, so the interval rests on the metric's bounds."""


class Matched(Fields):
    """What a comparison shows at the level that its test had."""

    effect: Effect
    probability_of_improvement_ci: Interval | None = None
    """For a test of ranks."""


class Comparison(Fields):
    """A claim about levels of factors has no IQMs and no probability of improvement.

    The fields from `claim` on are filled in once the whole family has been tested.
    """

    id: str | None
    a: str
    b: str
    metric: str
    score: Literal["final", "area"] = "final"
    snapshots: int | None = None
    """Those that an area is the mean over."""
    tasks: list[str] = Field(default_factory=list)
    scope: str = ""
    """Those tasks in words, unless they are all of the study's, and alike."""
    limit: float | None = None
    """That of a claim about one arm. Its differences are from this."""
    weights: dict[str, float]
    """By arm. A difference is the sum of the arms' estimates times these."""
    n: tuple[int | None, ...]
    """The seeds of each of those arms."""
    questions: int | None = None
    question_groups: int | None = None
    """These two are None if the verdict is over seeds alone."""
    failed_runs: tuple[int, ...]
    difference_of: Literal["iqm", "mean"]
    difference: float
    difference_ci: Interval | None
    mean_difference: float
    mean_difference_ci: Interval | None
    margin_ci: Interval | None = None
    """That of the `effect`, for a claim with a margin."""
    task_differences: dict[str, float]
    iqm: tuple[float, float] | None = None
    probability_of_improvement: float | None = None
    probability_of_improvement_ci: Interval | None = None
    rliable_ci: dict[str, Interval] = Field(default_factory=dict)
    improvement_by_seed: list[float] = Field(default_factory=list)
    step_ratio: StepRatio | None = None
    effect: Effect | None = None
    unfloored: list[str] = Field(default_factory=list)
    """The arms whose failed runs have no true floor, so that their scores are upper bounds."""
    excluded: list[str] = Field(default_factory=list)
    withheld: str = ""
    """Why it was not tested."""
    remarks: list[str] = Field(default_factory=list)
    claim: str = ""
    p: float = 1.0
    p_adjusted: float = 1.0
    verdict: Verdict = "inconclusive"
    supported: bool = False
    look: int | None = None
    p_look: int | None = None
    """The look that `p` is from, since a claim keeps its least."""
    status: Status | None = None
    sentence: str = ""
    marked: dict[str, str] = Field(default_factory=dict, exclude_if=lambda it: not it)
    """The scope, remarks and reason for withholding that have names, each with those marked."""

    @property
    def tested(self) -> bool:
        return not (self.withheld or self.excluded)

    @property
    def name(self) -> str:
        return self.id or f"{self.a} against {self.b}"


@dataclass(frozen=True)
class Evidence:
    """What the scores say of one hypothesis, before the correction for the others."""

    p: float
    least_p: float
    verdict_if_significant: Verdict
    p_claim: float
    """One-sided, in the direction of the claim. It decides a stop for futility."""
    look: int | None = None
    failed_winners: tuple[str, ...] = ()
    failed_losers: tuple[str, ...] = ()
    """The arms with failed runs that the verdict would favour, and those that it would not."""
    withheld: bool = False
    sides: int = 2
    """1 if `p` is one-sided, as at a margin."""
    if_passed: Matched | None = None
    """With stages: what is shown if it passes only later, once other claims have."""


@dataclass(frozen=True)
class Decision:
    evidence: Evidence
    p_adjusted: float
    verdict: Verdict
    look: int | None = None
    """With stages: the last look that had new scores for the claim."""
    status: Status | None = None


class Look(HashedRecord):
    """What was decided after a stage, with a decision and a comparison for each hypothesis."""

    rule: int | None = None
    """The version of the decision rule, where it was recorded."""
    number: int
    seeds: list[int]
    continuing: list[str] = Field(default_factory=list)
    """The arms and baselines that the next stage adds seeds to."""
    decisions: list[Decision] = Field(default_factory=list)
    comparisons: list[Comparison] = Field(default_factory=list)


class StageStats(Fields):
    size: int
    most_seeds: int
    looks_planned: int
    looks_taken: int
    decisions: list[list[Decision]] = Field(default_factory=list)
    """At each look, one for each comparison."""


class PairedComparison(Fields):
    arm: str
    baseline: str
    episodes: int
    mean_difference: float
    ci: Interval | None
    p_t: float | None
    p_wilcoxon: float | None
    p_mann_whitney: float | None
    cohens_d: float | None
    win_rate: float
    tie_rate: float
    # Only against `paired_baseline`, for the figures.
    before: list[float] = Field(default_factory=list)
    after: list[float] = Field(default_factory=list)
    after_by_seed: list[list[float]] = Field(default_factory=list)


class Stats(HashedRecord):
    format: int = 2
    metric: str
    registration: str
    metrics: dict[str, MetricInfo]
    raw_label: str = ""
    references: dict[str, Interval] = Field(default_factory=dict)
    """By task, the low and the high score that the plan's metric was normalised by."""
    analysis: DecisionRule
    stages: StageStats | None
    tasks: list[str]
    pooled_tasks: list[str] = Field(default_factory=list)
    """Those that each arm's estimates, curve and profile cover, and the paired comparisons."""
    held_out: dict[str, str] = Field(default_factory=dict)
    """The tasks that an arm never trains on, each with the words that stand beside its name."""
    independent_tasks: bool
    arms: dict[str, ArmStats]
    profile_thresholds: list[float]
    comparisons: list[Comparison]
    paired_baseline: str | None
    paired: list[PairedComparison]
    warnings: list[str]
    registered: RegistrationSummary | None = None
    disclosures: list[str] = Field(default_factory=list)
    """What the ledger shows of the runs and no registration does, such as a run trained twice."""
    corrections: list[str] = Field(default_factory=list)
    """The verdicts that an earlier version of the decision rule gave otherwise."""
    basis: str | None = None
    """In a study, a hash of the protocol and of the tables that it summarises."""
    marked: dict[str, str] = Field(default_factory=dict, exclude_if=lambda it: not it)
    """The cautions and the words of `held_out` that have names, each with those marked."""
    _presentation: Presentation = PrivateAttr(default_factory=Presentation)

    @property
    def presentation(self) -> Presentation:
        return self._presentation

    def shown(self, presentation: Presentation) -> Self:
        """A copy for readers, in the plan's order and with its labels. Names stay the keys."""
        labels = presentation.labels
        metrics = {
            name: info.model_copy(update={"label": labels.get(name, info.label)})
            for name, info in self.metrics.items()
        }
        if self.references and self.metric in labels:
            metrics[self.metric].label = f"Normalised {in_sentence(labels[self.metric])}"
        changes = {
            "arms": {name: self.arms[name] for name in _ordered(self.arms, presentation.arms)},
            "tasks": _ordered(self.tasks, presentation.tasks),
            "pooled_tasks": _ordered(self.pooled_tasks, presentation.tasks),
            "metrics": metrics,
            "raw_label": labels.get(self.metric, self.raw_label),
        }
        copy = self.model_copy(update=changes)
        copy._presentation = presentation
        return copy

    def by_name(self) -> Self:
        """For a view of the stored sentences, which have names, so that its tables do too."""
        return self.shown(self._presentation.model_copy(update={"labels": {}}))

    def label(self, name: str) -> str:
        """What readers are shown for an arm, a task, a factor or a level."""
        return self._presentation.label(name)

    def relabelled(self, text: str, of: Comparison | None = None) -> str:
        """Stored words, with the labels of the arms and tasks that they name."""
        return with_labels((of or self).marked.get(text, text), self._presentation.labels)

    def task_label(self, task: str) -> str:
        return " ".join([self.label(task), *(f"({mark})" for mark in self.task_marks(task))])

    @property
    def baselines(self) -> list[str]:
        return [name for name, arm in self.arms.items() if arm.baseline]

    @property
    def only_fixed(self) -> bool:
        """Whether it compares fixed models, and nothing was trained."""
        arms = self.arms.values()
        return all(arm.constant for arm in arms) and any(arm.fixed for arm in arms)

    def task_marks(self, task: str) -> list[str]:
        """What must stand beside its name wherever its scores are shown."""
        return [self.relabelled(self.held_out[task])] if task in self.held_out else []

    @property
    def falls_short(self) -> bool:
        """Whether the optimality gap says anything: the metric has a best value that runs miss."""
        bounded = self.metrics[self.metric].best is not None
        return bounded and any(arm.optimality_gap for arm in self.arms.values())

    @property
    def any_failed(self) -> bool:
        return any(arm.failed for arm in self.arms.values())

    @property
    def seeds(self) -> list[str]:
        """Those that any arm has."""
        arms = (arm for arm in self.arms.values() if not arm.constant)
        return in_seed_order(seed for arm in arms for seed in (*arm.scores, *arm.copies))


def in_seed_order(seeds: Iterable[str]) -> list[str]:
    """Each once, and numbers by their size."""
    return sorted(set(seeds), key=lambda seed: (len(seed), seed))


def _ordered(names: Iterable[str], order: list[str]) -> list[str]:
    places = {name: place for place, name in enumerate(order)}
    return sorted(names, key=lambda name: places.get(name, len(order)))
