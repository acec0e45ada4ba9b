"""The arms, baselines and runs that a plan asks for."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

from rltrials.api.component import Recipe
from rltrials.api.environment import Metric
from rltrials.api.figures.base import Figure
from rltrials.api.user_code import located, origin
from rltrials.errors import UserError
from rltrials.migration.releases import pools_held_out
from rltrials.plan import kinds
from rltrials.plan.arms import Arm, trained_arm
from rltrials.plan.evaluation import episode_seeds
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis
from rltrials.plan.model import Plan
from rltrials.plan.references import plan_references
from rltrials.plan.snapshots import snapshot_steps
from rltrials.plan.suite import on_task
from rltrials.plan.task_choice import HeldOut
from rltrials.storage.aliases import AliasTable, KeptEdit
from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.plans import FrozenCode, Registration
from rltrials.storage.runs import Failure
from rltrials.storage.stats import ScoreSource
from rltrials.study.baselines import Baselines, can_play_random, shared_learner
from rltrials.study.fixed_arms import check_training_keys, is_seeded
from rltrials.study.imported import ImportedArm
from rltrials.study.naming import Naming
from rltrials.study.runs import Run
from rltrials.study.search import Search
from rltrials.study.warm_starts import check_learners, source_arms


class Grid:
    """A plan with its components built."""

    def __init__(
        self,
        plan: Plan,
        plan_folder: Path,
        folder: Path | None = None,
        registration: Registration | None = None,
        table: AliasTable | None = None,
        code: FrozenCode | None = None,
    ) -> None:
        """`folder` is where the study lies now, if not where its plan says.

        `table` stands in for the stored aliases. With `code`, the plan's folder is a frozen copy.
        """
        plan = located(plan, plan_folder)
        with on_task(first := plan.tasks[0]):
            self.environment = kinds.environment_of(plan, None, first)
            played = kinds.environment_of(plan, next(iter(plan.crossed), None), first)
            if played.questions(played.tasks()[0]) is not None:
                plan = _with_question_defaults(plan)
        if "baselines" not in plan.model_fields_set and not can_play_random(plan):
            plan = plan.model_copy(update={"baselines": ()})
        with on_task(first):
            self.learner = shared_learner(plan, first)
        check_training_keys(plan)
        self._begin(plan, folder, registration, table, code)
        names = [*plan.crossed, *plan.baselines]
        self.by_task: Mapping[str, list[Arm]] = {name: [] for name in names}
        """Each arm and baseline on each of `plan.tasks`."""
        trained = {name: self.by_task[name] for name in plan.crossed}
        self.untrained = Baselines(plan, trained, self.naming.is_known)
        self.runs: Mapping[str, Run] = self.naming.name_runs(list(self._build_arms()))
        self.evaluation_key = self.naming.evaluation_key(self.runs.values())
        # In a suite, these are as on its first task.
        self.arms: Mapping[str, Arm] = {name: self.arm(name, first) for name in plan.crossed}
        self.baselines: Mapping[str, Arm] = {name: self.arm(name, first) for name in plan.baselines}
        scored = [*self.by_task.values()] or [[self._run_elsewhere(task) for task in plan.tasks]]
        self.metrics = self._shared_metrics([arm for arms in scored for arm in arms])
        tasks = {name: own for arm in scored[0] for name, own in arm.tasks.items()}
        self.tasks = list(tasks)
        """Those that have scores."""
        self.held_out = HeldOut(
            {name: sorted(t for arm in trained[name] for t in arm.held_out) for name in trained},
            pools_held_out(registration),
        )
        self.imported = {
            name: ImportedArm(name, logs, tasks, plan, origin(plan_folder), registration)
            for name, logs in plan.imported.items()
        }

    def _begin(
        self,
        plan: Plan,
        folder: Path | None,
        registration: Registration | None,
        table: AliasTable | None,
        code: FrozenCode | None,
    ) -> None:
        """All that an arm is built from."""
        self.plan, self.plan_folder = plan, plan.plan_folder
        self.paths = StudyPaths(folder or plan.results.expanduser() / plan.study)
        self.references = plan_references(plan, plan.plan_folder)
        self.naming = Naming(plan, self.paths, registration, table, code)
        self._source_arms = source_arms(plan)
        self.searches = {
            name: Search(plan, plan.tuning, name, self.paths, self.references)
            for name in plan.crossed
            if plan.tuning
        }
        self.naming.name_searches(self.searches)
        self.trials = {run.name: run for search in self.searches.values() for run in search.runs()}

    def arm(self, name: str, task: str | None) -> Arm:
        """An arm or a baseline on one of `plan.tasks`."""
        return self.by_task[name][self.plan.tasks.index(task)]

    def every_arm(self) -> dict[str, Arm]:
        return {**self.arms, **self.baselines}

    def pooled_tasks(self) -> list[str]:
        """Those that each arm's estimates cover."""
        return self.held_out.chosen(self.plan.analysis.tasks, self.tasks)

    def tasks_of(self, claim: Hypothesis) -> list[str]:
        choice = claim.tasks or self.plan.analysis.tasks
        return self.held_out.chosen(choice, self.tasks, contrast(claim, self.plan.cells))

    def on_tasks(self, name: str, tasks: Collection[str] | None) -> list[Arm]:
        """An arm or a baseline, on those of `plan.tasks` that give its scores on these."""
        return [arm for arm in self.by_task[name] if tasks is None or arm.tasks.keys() & tasks]

    def own_arms(self) -> list[Arm]:
        """Each arm that is run here, on each task."""
        return [arm for name in self.arms for arm in self.by_task[name]]

    def trained_arms(self) -> list[Arm]:
        return [arm for arm in self.own_arms() if arm.trained]

    @property
    def fixed(self) -> list[str]:
        """The arms that train nothing."""
        return [name for name, arm in self.arms.items() if not arm.trained]

    def budgets(self) -> list[int]:
        """Those of the arms that are trained, or else the steps at which logs are read."""
        own = [self.plan.budget_of(arm.name, arm.task) for arm in self.trained_arms()]
        return own or [arm.budget(task) for arm in self.imported.values() for task in self.tasks]

    def played_arms(self) -> list[Arm]:
        """Arms and baselines on each task, and each arm again as its trials play it."""
        tuned = [arm for search in self.searches.values() for arm in search.arms.values()]
        return [*(arm for arms in self.by_task.values() for arm in arms), *tuned]

    def sources(self) -> dict[str, ScoreSource]:
        """The arms whose scores do not come from the locked evaluation."""
        reported: dict[str, ScoreSource] = {
            arm.name: "self_reported" for arm in self.trained_arms() if arm.reported_metric
        }
        return reported | dict.fromkeys(self.imported, "imported")

    def logged_metrics(self) -> list[str]:
        """Those that any script reports beside the plan's metric."""
        return sorted({name for arm in self.trained_arms() for name in arm.logged_metrics})

    def final_only_metrics(self) -> list[str]:
        """Those that no earlier snapshot is scored on."""
        arms = self.played_arms() if self.plan.evaluation.final_samples_only else []
        return sorted({name for arm in arms for name in arm.sampled_metrics})

    def is_selected(self, run: Run) -> bool:
        """Whether `only_arms`, `only_seeds` and `only_tasks` leave it."""
        plan = self.plan
        filters = zip(run.key, (plan.only_arms, plan.only_seeds, plan.only_tasks), strict=True)
        return all(value is None or not wanted or value in wanted for value, wanted in filters)

    def selected(self) -> list[Run]:
        return list(filter(self.is_selected, self.runs.values()))

    @cached_property
    def partial(self) -> bool:
        return not all(map(self.is_selected, self.runs.values()))

    def seed_counts(self) -> dict[str, int | None]:
        """The most seeds that each arm and baseline can have. A constant has None."""
        count = len(self.plan.seeds)
        counts = {run.arm.name: None if run.seed is None else count for run in self.runs.values()}
        counts |= dict.fromkeys(self.constants(self.plan.metric))
        return counts | {name: logs.seed_count for name, logs in self.imported.items()}

    def constants(self, metric: str) -> set[str]:
        """What may be played for each seed, and yet has one score on this metric."""
        fixed = self.fixed if self.plan.evaluation.actions == "greedy" else ()
        names, arms = (*self.untrained.seeded_for_samples, *fixed), self.every_arm()
        return {name for name in names if metric not in arms[name].sampled_metrics}

    def questions(self, name: str | None = None) -> dict[str, Sequence[str]]:
        """By task, the group of each question of an arm, if the tasks are lists of questions."""
        return {
            task: groups
            for arm in self.by_task.get(name or min(self.arms, default=""), ())
            for task, own in arm.tasks.items()
            if (groups := arm.environment.questions(own)) is not None
        }

    def episode_counts(self) -> list[int]:
        """Those that a policy plays on each task, besides any samples."""
        return [
            len(episode_seeds(arm.environment, task, self.plan.evaluation))
            for arm in self.by_task[min(self.arms or self.baselines)]
            for task in arm.tasks.values()
        ]

    def recipes(self) -> dict[str, Recipe]:
        """By the name of each one's folder."""
        inputs = self.naming.inputs
        return {inputs[it.key]: it for arm in self.played_arms() for it in arm.recipes()}

    def figures(self) -> dict[str, Figure]:
        figures: dict[str, Figure] = {}
        for arm in self.own_arms():
            environment, learner = arm.components()
            search = self.searches.get(arm.name)
            figures |= environment.figures()
            figures |= search.figures(arm.task) if search else learner.figures()
            figures |= arm.learner.reward_figures(arm.environment) if arm.learner else {}
        return figures

    @property
    def edits(self) -> list[KeptEdit]:
        return self.naming.aliases.table.edits

    @property
    def owners(self) -> dict[str, RunKey]:
        """By folder, what this plan calls the arm and the task of each run that there has been."""
        return self.naming.aliases.table.owners

    @cached_property
    def by_key(self) -> Mapping[RunKey, Run]:
        return {run.key: run for run in self.runs.values()}

    @cached_property
    def folders(self) -> dict[RunKey, str]:
        """The name of each run, for which a job need not build its arm."""
        return {run.key: name for name, run in self.runs.items()}

    def remember(self) -> None:
        """Record what the plan's results are stored under."""
        self.naming.aliases.save()

    def evaluation_file(self, run: Run) -> Path:
        if run.name in self.trials:
            return run.paths.trial
        return run.paths.evaluation(self.evaluation_key)

    def failure(self, run: Run) -> Failure | None:
        """Why a run counts as failed: in training, or under this plan's evaluation."""
        files = (run.paths.evaluation_failure(self.evaluation_key), run.paths.failure)
        return next((Failure.read(file) for file in files if file.exists()), None)

    def replayed(self) -> list[Run]:
        """The runs that play an episode again for the report. No score has a say.

        Each is the first seed, on the first task, of an arm that has a clip to show or a
        transcript after training.
        """
        first = (None, min(self.plan.seeds[: self.plan.stages], default=None))
        return [
            run
            for run in self.runs.values()
            if run.seed in first
            and not run.arm.reported_metric
            and run.arm.task == self.plan.tasks[0]
            and (run.arm.environment.filmed or (run.arm.text and run.arm.trained))
        ]

    def _build_arms(self) -> Iterator[tuple[Arm, Sequence[int | None]]]:
        """Fills `by_task`, and gives each with its seeds."""
        plan = self.plan
        for names, trained in ((plan.crossed, True), (plan.baselines, False)):
            for name, task in itertools.product(names, plan.tasks):
                arm, seeded = self._build_arm(name, task, trained)
                self.by_task[name].append(arm)
                yield arm, sorted(plan.seeds) if seeded and plan.seeds else [None]

    def _build_arm(self, name: str, task: str | None, trained: bool) -> tuple[Arm, bool]:
        """With whether it is played for each seed."""
        with on_task(task):
            if trained:
                seeded = (arm := self._arm(name, task)).trained or is_seeded(self.plan)
            else:
                arm, seeded = self.untrained.build(name, task)
            arm = arm.with_samples(self.plan.evaluation)
            self.naming.named(arm)  # A source that is missing is told with its task.
        return arm, seeded

    def _arm(self, name: str, task: str | None) -> Arm:
        plan, search = self.plan, self.searches.get(name)
        environment = kinds.environment_of(plan, name, task)
        learner, environment = kinds.pair(
            kinds.learner_of(plan, name, task), environment, f"arms.{name}"
        )
        if not learner.trains:
            return Arm(name, environment, learner, task=task)
        if search and search.winner:
            learner = search.learner(search.winner.values, task)
        stride = search.strides[task] if search else learner.stride
        count = learner.snapshot_count(plan.snapshots)
        snapshots = snapshot_steps(plan.budget_of(name, task), count, stride)
        claims = (it for it in plan.hypotheses if name in contrast(it, plan.cells))
        judged = [it.metric or plan.metric for it in (*claims, search) if it]
        arm = trained_arm(name, task, environment, learner, snapshots, plan.metric, judged)
        if source := self._source_arms.get(name):
            check_learners(arm := replace(arm, source=self._arm(source, task)))
        return arm

    def _run_elsewhere(self, task: str | None) -> Arm:
        """It stands for the arms of a plan that has only `logs`, with their tasks and metric."""
        with on_task(task):
            environment = kinds.environment_of(self.plan, None, task)
        return Arm("", environment, None, task=task, reported_metric=self.plan.metric)

    def _shared_metrics(self, arms: Sequence[Arm]) -> dict[str, Metric]:
        """An arm that reports its own scores adds those that it logs, and costs no other."""
        first, *others = (arm.metrics for arm in [a for a in arms if not a.reported_metric] or arms)
        shared = {name: first[name] for name in first if all(name in other for other in others)}
        for other in others:
            shared = {name: _agreed(name, metric, other[name]) for name, metric in shared.items()}
        for name in (name for name in self.logged_metrics() if name not in shared):
            meanings = (arm.metrics[name] for arm in arms if name in arm.metrics)
            shared[name] = reduce(partial(_agreed, name), meanings)
        return shared


def _with_question_defaults(plan: Plan) -> Plan:
    """Every question is asked, and verdicts cover questions too, unless the plan says otherwise."""
    changes: dict[str, object] = {}
    if "episodes" not in plan.evaluation.model_fields_set:
        changes["evaluation"] = plan.evaluation.model_copy(update={"episodes": "all"})
    if "over" not in plan.analysis.model_fields_set:
        changes["analysis"] = plan.analysis.model_copy(update={"over": "seeds_and_questions"})
    if "baselines" not in plan.model_fields_set:  # A random policy would only stay silent.
        changes["baselines"] = ()
    return plan.model_copy(update=changes)


def _agreed(name: str, metric: Metric, other: Metric) -> Metric:
    """Without the limits that two arms, or two tasks of a suite, disagree on."""
    if metric.lower_is_better != other.lower_is_better:
        raise UserError(f"The arms or the tasks disagree on whether a lower {name} is better.")
    limits = ("best", "worst", "censored_at")
    unknown: dict[str, Any] = {k: None for k in limits if getattr(metric, k) != getattr(other, k)}
    return replace(metric, **unknown)
