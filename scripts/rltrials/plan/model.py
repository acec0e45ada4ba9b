"""The plan, as its file says it."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rltrials.api import plugins
from rltrials.api.settings.base import Settings, normalize_key, validate
from rltrials.api.settings.types import (
    Count,
    LocalPath,
    Name,
    Names,
    Natural,
    OutputPath,
    as_list,
    without_duplicates,
)
from rltrials.api.user_code import Located
from rltrials.errors import UserError, suggest
from rltrials.importers.source import LogSource
from rltrials.plan.decision_rule import MAX_ARMS, MAX_SCORES, MAX_SEEDS, Analysis, Stages
from rltrials.plan.evaluation import Evaluation
from rltrials.plan.factors import Cells, cross
from rltrials.plan.hypotheses import RIVALS, Hypothesis
from rltrials.plan.monitoring import Alerts, Tracking
from rltrials.plan.presentation import Figures, Labels
from rltrials.plan.resources import Resources
from rltrials.plan.suite import Suite, TaskOverrides
from rltrials.plan.tuning import ArmTuning, Tuning


def check_size(arms: int, seeds: int, tasks: int) -> None:
    """The limits of the analysis, which would otherwise come to light after all the training."""
    for where, noun, count, most in (
        ("arms", "arms and baselines", arms, MAX_ARMS),
        ("seeds", "seeds", seeds, MAX_SEEDS),
        ("seeds", "seeds times tasks", seeds * tasks, MAX_SCORES),
    ):
        if count > most:
            raise UserError(
                f"{where}: the plan has {count:,} {noun}, and the analysis takes {most:,}. "
                "Split the study, or make it smaller."
            )


def _not_a_count(seeds: object) -> object:
    if isinstance(seeds, int):
        raise ValueError(f"{seeds} could be a seed or a count. List them, like [1, 2, 3]")
    return seeds


def _fits_generators(seed: int) -> int:
    if seed >= 2**31:
        raise ValueError(f"the seed {seed} is too large: keep seeds below 2**31")
    return seed


Seed = Annotated[Natural, AfterValidator(_fits_generators)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(as_list), AfterValidator(without_duplicates)]


class ImportedLogs(LogSource):
    """Logs or published scores that stand for an arm, which is then not run."""

    arm: str | None = None
    """If they hold several arms, the one to take."""

    @model_validator(mode="before")
    @classmethod
    def _one_metric(cls, given: Any) -> Any:
        if isinstance(given, dict) and "metrics" in map(normalize_key, given):
            raise ValueError(
                "`logs` give only the plan's metric, so they take no `metrics`. Compare logs on "
                "another with `rltrials analyze --metric`, or in a plan with that `metric`"
            )
        return given


class Overrides(Settings):
    """What an arm, or a level of a factor, changes."""

    environment: dict[str, Any] = Field(default_factory=dict)
    """Laid over the plan's `environment`."""
    learner: dict[str, Any] = Field(default_factory=dict)
    """Laid over the plan's `learner`. One of another `kind` inherits what applies to it."""
    suite: dict[str, TaskOverrides] = Field(default_factory=dict)
    """By task, what this arm changes there. It is laid over all else."""
    start_from: Name | None = None
    """Another arm. Each run starts from that arm's final policy of the same seed and task."""
    budget: Count | None = None
    """In place of the plan's `budget`, and of a task's. With `logs`, the step to read them at."""
    crossed: bool = True
    """With `false`, an arm stands beside the `factors`, and counts in none of their effects."""
    tuning: ArmTuning | None = None
    logs: ImportedLogs | None = None


Variants = dict[Name, Annotated[Overrides, BeforeValidator(lambda given: given or {})]]


@plugins.with_plan_keys
class Plan(Located):
    """A study: what it compares, how that is judged, and where it runs."""

    study: Name
    """Its name, and its folder under `results`."""
    question: str = ""
    """What it asks, for the report."""
    environment: dict[str, Any] = Field(default_factory=dict)
    """`kind` and its settings. Scripts that report their own scores need none."""
    learner: dict[str, Any] = Field(default_factory=dict)
    """`kind` and its settings. It may be left out if every arm names its own."""
    suite: Suite = Field(default_factory=dict)
    """Tasks that each get a run for every arm and seed: a list of ids, or by name what each
    overrides. Where a task names no environment, its name is the `id`."""
    reference_scores: str | None = None
    """A CSV file beside the plan with the columns `task`, `low` and `high`, or `atari` for the
    usual random and human scores. It fills in what the tasks of the suite leave out."""
    arms: Variants = Field(default_factory=dict)
    """By name, what each arm overrides. `{}` overrides nothing. With `factors`, none is needed."""
    factors: dict[Name, Annotated[Variants, Field(min_length=2)]] = Field(default_factory=dict)
    """By factor and level, what each level overrides. Every combination of levels and `arms` is an
    arm, named like `raw-low`."""
    baselines: Names = ("random",)
    """Untrained policies, played in the top-level environment. Without one, or with a data set,
    the default is none."""
    seeds: Annotated[Seeds, BeforeValidator(_not_a_count)] = ()
    """Every arm trains once with each. It is required, like `budget`, unless all arms are fixed
    models."""
    stages: Annotated[Count, Field(ge=3)] | None = None
    """Train this many of the `seeds` at a time, in their order, while a hypothesis is open."""
    budget: Count | None = None
    """Training steps of each run, rounded up to whole updates."""
    snapshots: Count = 4
    """How many evenly spaced policies are kept and evaluated. The last is the final one."""
    evaluation: Evaluation = Evaluation()
    metric: Annotated[str, AfterValidator(normalize_key)] = "return"
    """The primary metric: `return`, `length`, or one of the environment's."""
    hypotheses: tuple[Hypothesis, ...] = ()
    """What the study claims in advance. Without any, all pairs are compared."""
    analysis: Analysis = Analysis()
    tuning: Tuning | None = None
    data_files: Names = ()
    """Files, folders or patterns outside the project that your code reads. Their hashes enter
    every run's name and the registration."""
    ignore_files: Names = ()
    """Files in the project that no run reads, as lines of a `.gitignore`. Jobs do not see them,
    and an edit of them retrains nothing."""

    # From here on, the keys say how it runs and looks. They are no part of the protocol.
    results: OutputPath = Path("results")
    """The folder that holds the study's folder."""
    paper: LocalPath | None = None
    """A folder that the target `paper` also copies its files into."""
    labels: Labels = Field(default_factory=dict)
    """By the name of an arm, task, metric, factor or level, what figures and tables call it."""
    figures: Figures = Figures()
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` is the CPU, unless GPUs are declared or offered with `--resources gpu=N`."""
    deterministic: bool = False
    """Allow only deterministic CUDA kernels."""
    instruction_set: Literal["native", "avx2"] = "native"
    """`avx2` keeps torch and NumPy from using wider instructions, which round differently."""
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
    alerts: Alerts = Alerts()
    exploratory: bool = False
    """Step outside the registration, and write the summaries under `exploratory/`."""
    only_arms: Names = ()
    """Run these first. The summaries wait for the whole grid."""
    only_seeds: Seeds = ()
    """Run these first."""
    only_tasks: Names = ()
    """Run these tasks of the suite first."""

    @model_validator(mode="before")
    @classmethod
    def _no_baselines_without_an_environment(cls, given: Any) -> Any:
        if isinstance(given, dict) and not {"environment", "baselines"} & set(
            map(normalize_key, given)
        ):
            return given | {"baselines": ()}
        return given

    @field_validator("hypotheses")
    @classmethod
    def _spell_as_the_arms(cls, claims: Iterable[Hypothesis], info: ValidationInfo) -> Any:
        names = {
            normalize_key(name): name
            for key in ("arms", "baselines")
            for name in info.data.get(key, ())
        }
        return tuple(
            validate(
                Hypothesis,
                claim.changed()
                | {
                    key: names.get(normalize_key(name), name)
                    for key in ("arm", *RIVALS)
                    if claim.arm and (name := getattr(claim, key))
                },
            )
            for claim in claims
        )

    @model_validator(mode="after")
    def _can_be_expanded(self) -> Self:
        """It comes first, and only counts. The grid may add a default baseline, and tasks."""
        arms = len(self.arms)
        if self.factors:
            crossed = sum(arm.crossed and not arm.logs for arm in self.arms.values())
            arms += max(crossed, 1) * math.prod(map(len, self.factors.values())) - crossed
        arms += len(self.baselines) if "baselines" in self.model_fields_set else 0
        check_size(arms, len(self.seeds), len(self.tasks))
        if self.tuning and (runs := len(self.tuning.seeds) * len(self.tasks)) > MAX_SCORES:
            raise ValueError(
                f"tuning: the trials of each arm have {runs:,} runs, and the limit is "
                f"{MAX_SCORES:,}. Lower `trials` or `seeds_per_trial`"
            )
        return self

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.arms or self.factors):
            raise ValueError("arms: give at least one. `{NAME: {}}` has the plan's own settings")
        if "seeds" in self.model_fields_set and not self.seeds:
            raise ValueError("seeds: give at least one")
        for key in () if self.crossed else ("stages", "tuning", "learner"):
            if getattr(self, key):
                raise ValueError(f"{key}: every arm has `logs`, so nothing is trained. Take it out")
        for name in self.imported:
            if others := sorted(self.arms[name].changed().keys() - {"logs", "budget"}):
                raise ValueError(
                    f"arms.{name}: an arm with `logs` is not run, so it takes no {others[0]}"
                )
            if name in {*self.crossed, *self.baselines}:
                raise ValueError(f"arms.{name}: another arm or a baseline has this name. Rename it")
        if any(level.logs for levels in self.factors.values() for level in levels.values()):
            raise ValueError("factors: `logs` cannot be crossed. Give them an arm of their own")
        if not all(level.crossed for levels in self.factors.values() for level in levels.values()):
            raise ValueError("factors: a level is always crossed. Move it to `arms`")
        if self.stages and self.stages >= len(self.seeds):
            raise ValueError(
                f"stages: the first stage of {self.stages} would take all {len(self.seeds)} seeds. "
                "List every seed that the study may use under `seeds`, or take `stages` out"
            )
        if self.stages and self.analysis.exclude_unstable:
            raise ValueError(
                "stages: an arm could turn unstable after its verdict, so "
                "analysis.exclude_unstable does not go with stages. Take one of them out"
            )
        ids = Counter(hypothesis.id for hypothesis in self.hypotheses)
        if repeated := [name for name, count in ids.items() if count > 1]:
            raise ValueError(f"hypotheses: the id {repeated[0]!r} is used twice")
        if self.tuning and (
            self.tuning.seed == self.evaluation.seed or set(self.seeds) & set(self.tuning.seeds)
        ):
            raise ValueError(
                f"tuning.seed: trials use the seeds {self.tuning.seeds[0]} to "
                f"{self.tuning.seeds[-1]}, which meet `seeds` or `evaluation.seed`. Choose another"
            )
        for name, (overrides, _) in self.crossed.items():
            for task in overrides.suite.keys() - self.suite.keys():
                advice = suggest(task, self.suite) if self.suite else "The plan has no `suite`."
                raise ValueError(f"arms.{name}.suite: unknown task {task!r}. {advice}")
            if overrides.tuning and not self.tuning:
                raise ValueError(
                    f"arms.{name}.tuning: give the plan a `tuning` block with the `trials` and the "
                    "`budget` that all arms share"
                )
            if self.tuning and not (overrides.tuning or self.tuning.space):
                raise ValueError(
                    f"tuning.space: {name} has nothing to tune, and every arm gets the same "
                    f"effort. Give `tuning.space`, or `arms.{name}.tuning.space`"
                )
        if self.device == "cuda" and self.resources.train.gpu == 0:
            raise ValueError("device is cuda but resources.train.gpu is 0: change one of them")
        return self

    @cached_property
    def crossed(self) -> dict[str, tuple[Overrides, dict[str, str]]]:
        """Every arm that is run, with its level of each factor."""
        listed = {name: overrides for name, overrides in self.arms.items() if not overrides.logs}
        if not self.factors:
            return {name: (overrides, {}) for name, overrides in listed.items()}
        beside = {name: overrides for name, overrides in listed.items() if not overrides.crossed}
        given = self.model_dump(
            include={"arms": listed.keys() - beside, "factors": True}, exclude_defaults=True
        )
        arms = {}
        for name, levels, overrides in cross(given.get("arms", {}), given["factors"]):
            if name in arms:
                raise UserError(f"factors: two combinations are both named {name}. Rename a level.")
            if name in beside:
                raise UserError(f"arms.{name}: the factors use this name too. Rename the arm.")
            arms[name] = validate(Overrides, overrides, f"arms.{name}"), levels
        return arms | {name: (overrides, {}) for name, overrides in beside.items()}

    @property
    def imported(self) -> dict[str, ImportedLogs]:
        """The arms that are not run here."""
        return {name: overrides.logs for name, overrides in self.arms.items() if overrides.logs}

    def overrides(self, arm: str) -> Overrides:
        return self.crossed[arm][0]

    @property
    def tasks(self) -> list[str | None]:
        """Those with runs of their own. Without a suite, a run plays all, and its task is None."""
        return [*self.suite] or [None]

    def layers(self, arm: str | None, task: str | None) -> list[Overrides | TaskOverrides]:
        """What is laid over the plan's blocks for an arm, or for a baseline. The later wins."""
        own = self.overrides(arm) if arm else None
        layers = [self.suite.get(task or ""), own, own and own.suite.get(task or "")]
        return [layer for layer in layers if layer]

    def budget_of(self, arm: str, task: str | None) -> int:
        budgets = [layer.budget for layer in self.layers(arm, task)]
        return next(filter(None, reversed(budgets)), self.budget or 0)

    @property
    def cells(self) -> Cells:
        return {name: levels for name, (_, levels) in self.crossed.items()}

    @property
    def staging(self) -> Stages | None:
        return Stages(self.stages, self.seeds) if self.stages else None

    def gpus(self, stage: str, offered: bool = False) -> float:
        """The GPUs that each job of a stage asks for; `offered` is `--resources gpu=N`."""
        wanted = self.device == "cuda" or (self.device == "auto" and offered)
        return getattr(self.resources, stage).gpus(default=int(wanted))


LOOK_KEYS = ("labels", "figures")
"""Their texts name no file that a run could read."""
# The keys that say where a study runs or how it looks, and not what it is.
SITE_KEYS = (
    *LOOK_KEYS,
    *("results", *plugins.plan_keys(), "paper", "device", "deterministic", "resources"),
    *("tracking", "alerts", "only_arms", "only_seeds", "only_tasks", "instruction_set"),
)
