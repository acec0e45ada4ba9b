"""The content of stats.json. docs/statistics.md says what each figure means."""

from typing import Literal

from pydantic import Field

from rltrials.storage.plans import RegistrationSummary
from rltrials.storage.records import Fields, Record

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "equivalent", "inconclusive", "too_few_seeds"]


class MetricInfo(Fields):
    label: str
    lower_is_better: bool
    best: float | None
    censored_at: float | None


class DecisionRule(Fields):
    alpha: float
    improvement: float
    resamples: int
    seed: int
    exclude_unstable: bool


class LearningCurve(Fields):
    steps: list[int]
    iqm: list[float]
    low: list[float]
    high: list[float]
    seeds: dict[str, list[float]]


class Profile(Fields):
    share: list[float]
    low: list[float]
    high: list[float]


class ArmStats(Fields):
    n: int
    iqm: float
    iqm_ci: Interval
    mean: float
    mean_ci: Interval
    median: float
    median_ci: Interval
    optimality_gap: float | None
    optimality_gap_ci: Interval | None
    scores: dict[str, float]
    step: int
    baseline: bool
    constant: bool
    unstable: bool
    excluded: bool
    curve: LearningCurve
    profile: Profile


class StepRatio(Fields):
    """None stands for infinity."""

    bounds: list[float | None]
    ci: list[float | None]
    steps: list[list[float | None]]
    censored: list[int]


class Comparison(Fields):
    """The fields with defaults are filled in once the whole family has been tested."""

    id: str | None
    a: str
    b: str
    metric: str
    n: tuple[int | None, int | None]
    iqm: tuple[float, float]
    probability_of_improvement: float
    probability_of_improvement_ci: Interval
    improvement_by_seed: list[float]
    step_ratio: StepRatio | None = None
    excluded: list[str] = Field(default_factory=list)
    claim: str = ""
    p: float = 1.0
    p_adjusted: float = 1.0
    verdict: Verdict = "inconclusive"
    supported: bool = False
    sentence: str = ""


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


class Stats(Record):
    metric: str
    registration: str
    metrics: dict[str, MetricInfo]
    analysis: DecisionRule
    tasks: list[str]
    independent_tasks: bool
    arms: dict[str, ArmStats]
    profile_thresholds: list[float]
    comparisons: list[Comparison]
    paired_baseline: str | None
    paired: list[PairedComparison]
    warnings: list[str]
    registered: RegistrationSummary | None = None

    @property
    def baselines(self) -> list[str]:
        return [name for name, arm in self.arms.items() if arm.baseline]
