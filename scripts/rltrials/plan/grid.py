"""The runs that a plan asks for, each named by a hash of what decides its result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from rltrials.api.component import Recipe
from rltrials.api.environment import Environment, Metric
from rltrials.api.learner import Learner
from rltrials.errors import UserError, suggest
from rltrials.figures.base import Figure
from rltrials.plan import kinds
from rltrials.plan.decision_rule import underpowered
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import all_pairs
from rltrials.plan.model import Plan
from rltrials.plan.search import Search
from rltrials.settings.base import digest, normalize_key
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths


@dataclass(frozen=True)
class Arm:
    name: str
    environment: Environment
    learner: Learner | None
    """None for a baseline that the environment plays by itself. If tuned, the winner's."""
    snapshots: tuple[int, ...] = (0,)
    """The steps that are evaluated. A baseline is evaluated at step 0."""

    @property
    def steps(self) -> int:
        return self.snapshots[-1]

    @property
    def trained(self) -> bool:
        return self.steps > 0

    @property
    def text(self) -> bool:
        return self.environment.interface == "text"

    def components(self) -> list[Environment | Learner]:
        return [self.environment, self.learner] if self.learner else [self.environment]

    def settings(self) -> dict[str, Any]:
        """Every setting, by role."""
        roles = zip(("environment", "learner"), self.components(), strict=False)
        return {role: part.model_dump(mode="json", by_alias=True) for role, part in roles}

    def recipes(self) -> list[Recipe]:
        return [recipe for component in self.components() for recipe in component.recipes()]


@dataclass(frozen=True)
class Run:
    arm: Arm
    seed: int | None
    """None for a constant baseline."""
    paths: RunPaths

    @property
    def key(self) -> RunKey:
        return RunKey(self.arm.name, self.seed)

    @property
    def name(self) -> str:
        """`runs/ARM/SEED-HASH`, or alike in `baselines` or `trials`."""
        return self.paths.name

    def with_learner(self, learner: Learner) -> "Run":
        return replace(self, arm=replace(self.arm, learner=learner))

    def snapshot(self, step: int) -> Path | None:
        """The folder of a policy that training has saved. A baseline has none."""
        if not self.arm.trained:
            return None
        if not (snapshot := self.paths.snapshot(step)).exists():
            raise UserError(
                f"{snapshot} is missing. Restore it, or delete the run's folder to retrain."
            )
        return snapshot


class Grid:
    """A plan with its components built and its names checked."""

    def __init__(self, plan: Plan, folder: Path | None = None) -> None:
        """`folder` is where the study lies now, if not where its plan says."""
        self.plan = plan
        self.paths = StudyPaths(folder or plan.results.expanduser() / plan.study)
        self.environment: Environment = kinds.build_environment(plan.environment, {}, "environment")
        self.learner: Learner = kinds.build_learner(plan.learner, {}, "learner")
        self.searches = {
            name: Search(plan, plan.tuning, name, self.paths)
            for name in plan.crossed
            if plan.tuning
        }
        self.arms = {name: self._arm(name) for name in plan.crossed}
        self.trials = {run.name: run for name in self.searches for run in self._trials(name)}
        self.baselines: dict[str, Arm] = {}
        self.runs: dict[str, Run] = {}
        for arm in self.arms.values():
            self._add_runs("runs", arm, sorted(plan.seeds))
        for name in plan.baselines:
            self._add_baseline(name)
        self.metrics = self._shared_metrics()
        self._check_names()
        self._check_stages()

    def every_arm(self) -> dict[str, Arm]:
        return self.arms | self.baselines

    def is_selected(self, run: Run) -> bool:
        """Whether `only_arms` and `only_seeds` leave it."""
        arms, seeds = self.plan.only_arms, self.plan.only_seeds
        return (not arms or run.arm.name in arms) and (not seeds or run.seed in (None, *seeds))

    def selected(self) -> list[Run]:
        return list(filter(self.is_selected, self.runs.values()))

    @cached_property
    def partial(self) -> bool:
        return not all(map(self.is_selected, self.runs.values()))

    def seed_counts(self) -> dict[str, int | None]:
        """The most seeds that each arm and baseline can have. A constant has None."""
        count = len(self.plan.seeds)
        return {run.arm.name: None if run.seed is None else count for run in self.runs.values()}

    def recipes(self) -> dict[str, Recipe]:
        return {recipe.key: recipe for arm in self.played_arms() for recipe in arm.recipes()}

    def played_arms(self) -> list[Arm]:
        """Arms and baselines, and each arm again as its trials play it."""
        tuned = {run.arm.name: run.arm for run in self.trials.values()}
        return [*self.every_arm().values(), *tuned.values()]

    def figures(self) -> dict[str, Figure]:
        figures: dict[str, Figure] = {}
        for name, arm in self.arms.items():
            environment, learner = arm.components()
            figures |= environment.figures() | self.searches.get(name, learner).figures()
        return figures

    def comparability_warnings(self) -> list[str]:
        """Sentences on comparisons in which the arms are not measured alike."""
        plan, arms = self.plan, self.every_arm()
        claims = {
            (*pair, claim.metric or plan.metric): None
            for claim in plan.hypotheses
            for pair in combinations(contrast(claim, plan.cells), 2)
        }
        warnings = []
        for a, b, metric in claims or [(*pair, plan.metric) for pair in combinations(arms, 2)]:
            first, second = (arms[name].environment.scoring(metric) for name in (a, b))
            if keys := [key for key in first | second if first.get(key) != second.get(key)]:
                warnings.append(
                    f"{a} and {b} differ in environment.{', '.join(keys)}, and each is scored in "
                    f"its own environment, which alone can make their {metric} differ."
                )
        return warnings

    def identity(self, arm: Arm) -> dict[str, Any]:
        """What decides an arm's runs, besides their seeds."""
        as_trained = replace(arm, environment=arm.environment.as_trained())
        components = [component.identity() for component in as_trained.components()]
        if search := self.searches.get(arm.name):  # The winner is not known yet, so its recipe.
            components[1] = {"search": search.key, "trials": search.tuning.trials}
        return {"components": components, "snapshots": arm.snapshots}

    @cached_property
    def evaluation_key(self) -> str:
        """A hash of what decides an evaluation, besides the run."""
        by_arm = {name: arm.environment.examination() for name, arm in self.every_arm().items()}
        first, *others = by_arm.values()
        # Where all agree, one more arm must not have the others evaluated again.
        own = first if all(other == first for other in others) else by_arm
        return digest(self.plan.evaluation.identity() | ({"own": own} if own else {}), length=8)

    def evaluation_file(self, run: Run) -> Path:
        if run.name in self.trials:
            return run.paths.trial
        return run.paths.evaluation(self.evaluation_key)

    def replayed(self) -> list[Run]:
        """The runs that play an episode again for the report. No score has a say.

        Each is the first seed of an arm that has a clip to show, or a transcript after training.
        """
        first = (None, min(self.plan.seeds[: self.plan.stages]))
        return [
            run
            for run in self.runs.values()
            if run.seed in first
            and (run.arm.environment.filmed or (run.arm.text and run.arm.trained))
        ]

    def _arm(self, name: str) -> Arm:
        plan, overrides = self.plan, self.plan.overrides(name)
        environment = kinds.build_environment(
            plan.environment,
            overrides.environment,
            f"arms.{name}.environment",
        )
        learner = kinds.build_learner(plan.learner, overrides.learner, f"arms.{name}.learner")
        if learner.interface != environment.interface:
            raise UserError(
                f"arms.{name}: the learner {learner.kind} is for {learner.interface} tasks, but "
                f"{environment.kind} is a {environment.interface} task. Change one of the kinds."
            )
        learner, environment = kinds.pair(learner, environment, f"arms.{name}.learner")
        search = self.searches.get(name)
        if search and search.winner:
            learner = search.learner(search.winner.values)
        return Arm(name, environment, learner, snapshot_steps(plan, (search or learner).stride))

    def _trials(self, name: str) -> list[Run]:
        search = self.searches[name]
        _require("tuning.metric", "metric", search.metric, scored_metrics(search.environment))
        arm = Arm(name, search.environment, search.corners[0], (search.steps,))
        return [Run(arm, seed, search.trial(n)) for n, seed in enumerate(search.tuning.seeds)]

    def _add_baseline(self, name: str) -> None:
        untrained = self.learner.baselines()
        offered = self.environment.baselines() | untrained
        _require("baselines", "baseline", name, offered)
        if name in map(normalize_key, self.arms):
            raise UserError(f"arms.{name}: a baseline has this name. Rename the arm.")
        arm = Arm(name, self.environment, self.learner if name in untrained else None)
        self.baselines[name] = arm
        self._add_runs(
            "baselines", arm, sorted(self.plan.seeds) if offered[name].seeded else [None]
        )

    def _add_runs(self, group: str, arm: Arm, seeds: Iterable[int | None]) -> None:
        identity = self.identity(arm)
        for seed in seeds:
            key = RunKey(arm.name, seed)
            paths = self.paths.planned_run(group, key, digest(identity | {"seed": seed}))
            self.runs[paths.name] = Run(arm, seed, paths)

    def _shared_metrics(self) -> dict[str, Metric]:
        first, *others = (scored_metrics(arm.environment) for arm in self.every_arm().values())
        return {name: first[name] for name in first if all(name in other for other in others)}

    def _check_names(self) -> None:
        plan, arms = self.plan, self.every_arm()
        _require("metric", "metric", plan.metric, self.metrics)
        for hypothesis in plan.hypotheses:
            where = f"hypothesis {hypothesis.id}"
            _require(where, "metric", hypothesis.metric or plan.metric, self.metrics)
            for name in contrast(hypothesis, plan.cells):
                if (
                    name not in arms
                    and name in self.environment.baselines() | self.learner.baselines()
                ):
                    raise UserError(f"{where}: {name!r} is not played. Add it to `baselines`.")
                _require(where, "arm", name, arms)
                if hypothesis.faster_than and name in self.baselines:
                    raise UserError(f"{where}: faster_than needs two trained arms, not {name!r}.")
        for metric in plan.analysis.floors(plan.metric):
            _require("analysis.floor", "metric", metric, self.metrics)
        for name in plan.only_arms:
            _require("only_arms", "arm", name, arms)
        for seed in plan.only_seeds:
            _require("only_seeds", "seed", str(seed), dict.fromkeys(map(str, plan.seeds)))
        if plan.analysis.exclude_unstable and "random" not in self.baselines:
            raise UserError("analysis.exclude_unstable needs `random` among the `baselines`.")
        tasks = {name: sorted(arm.environment.tasks()) for name, arm in arms.items()}
        if len(set(map(tuple, tasks.values()))) > 1:
            raise UserError(
                f"arms: all must be evaluated on the same tasks, but these are {tasks}. "
                "Name the same in all: for Gymnasium `tasks: {main: {}}`, and for a game "
                "`evaluation_starts`."
            )

    def _check_stages(self) -> None:
        plan, counts = self.plan, self.seed_counts()
        if not (stages := plan.staging):
            return
        if not (plan.hypotheses or all_pairs(counts)):
            raise UserError("stages: there is nothing to compare. Add an arm or a baseline.")
        last = stages.multiplier(stages.looks)
        if faults := underpowered(
            plan.hypotheses, plan.analysis, counts, plan.cells, multiplier=last
        ):
            raise UserError(f"stages: even the last look can give no verdict. {' '.join(faults)}")


def snapshot_steps(plan: Plan, stride: int) -> tuple[int, ...]:
    """Evenly spaced steps up to the budget, each rounded up to a whole update."""
    shares = range(1, plan.snapshots + 1)
    updates = {-(-plan.budget * share // (plan.snapshots * stride)) for share in shares}
    return tuple(stride * update for update in sorted(updates))


def scored_metrics(environment: Environment) -> dict[str, Metric]:
    """An environment's metrics, with the share of episodes that reached each censored event."""
    own = environment.metrics()
    reached = {
        f"{name}_reached": Metric(f"{metric.label}: share reached", best=1, worst=0)
        for name, metric in own.items()
        if metric.censored_at is not None
    }
    return own | reached | {"return": Metric("Return"), "length": Metric("Episode length")}


def _require(where: str, noun: str, name: str, known: Mapping[str, Any]) -> None:
    if name not in known:
        raise UserError(f"{where}: unknown {noun} {name!r}. {suggest(name, known)}")
