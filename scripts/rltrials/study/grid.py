"""The arms, baselines and runs that a plan asks for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rltrials.api.component import Recipe
from rltrials.api.environment import Metric
from rltrials.api.figures.base import Figure
from rltrials.api.learner import Learner
from rltrials.api.settings.base import MissingKeys, normalize_key
from rltrials.api.user_code import located
from rltrials.errors import UserError, suggest
from rltrials.plan import kinds
from rltrials.plan.arms import Arm, snapshot_steps, trained_arm
from rltrials.plan.model import Plan
from rltrials.plan.questions import episode_seeds, with_question_defaults
from rltrials.plan.references import plan_references
from rltrials.plan.suite import on_task
from rltrials.provenance.data_files import data_identity
from rltrials.provenance.naming import Naming
from rltrials.provenance.revisions import Revisions
from rltrials.storage.paths import StudyPaths
from rltrials.storage.plans import Registration
from rltrials.storage.runs import Failure
from rltrials.storage.stats import ScoreSource
from rltrials.study.imported import ImportedArm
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
    ) -> None:
        """`folder` is where the study lies now, if not where its plan says."""
        plan = located(plan, plan_folder)
        with on_task(first := plan.tasks[0]):
            self.environment = kinds.environment_of(plan, None, first)
            played = kinds.environment_of(plan, next(iter(plan.crossed)), first)
            if played.questions(played.tasks()[0]) is not None:
                plan = with_question_defaults(plan)
        if "baselines" not in plan.model_fields_set and not _can_play_random(plan):
            plan = plan.model_copy(update={"baselines": ()})
        self.plan, self.plan_folder = plan, plan_folder
        self.paths = StudyPaths(folder or plan.results.expanduser() / plan.study)
        self.revisions = Revisions(self.paths, registration)
        with on_task(first):
            self.learner = self._shared_learner(first)
        self.references = plan_references(plan, plan_folder)
        self.data = data_identity(plan, plan_folder)
        self._source_arms = source_arms(plan)
        self.searches = {
            name: Search(plan, plan.tuning, name, self.revisions, self.references, self.data)
            for name in plan.crossed
            if plan.tuning
        }
        self.naming = Naming(plan, self.paths, self.revisions, self.searches, self.data)
        self.trials = {run.name: run for search in self.searches.values() for run in search.runs()}
        self.runs: dict[str, Run] = {}
        self.seeded_for_samples: set[str] = set()
        """The baselines that are constants, but for the metrics of `evaluation.samples`."""
        self.borrowed: dict[str, str] = {}
        """By baseline, the arm whose settings it is played with, in place of the plan's own."""
        self.by_task: dict[str, list[Arm]] = {name: [] for name in [*plan.crossed, *plan.baselines]}
        """Each arm and baseline on each of `plan.tasks`."""
        for names, add in ((plan.crossed, self._add_arm), (plan.baselines, self._add_baseline)):
            for name in names:
                for task in plan.tasks:
                    with on_task(task):
                        add(name, task)
        # In a suite, these are as on its first task.
        self.arms = {name: self.by_task[name][0] for name in plan.crossed}
        self.baselines = {name: self.by_task[name][0] for name in plan.baselines}
        self.metrics = self._shared_metrics()
        tasks = {
            name: own
            for arm in next(iter(self.by_task.values()))
            for name, own in arm.tasks.items()
        }
        self.tasks = list(tasks)
        """Those that have scores."""
        self.imported = {
            name: ImportedArm(name, logs, tasks, plan, plan_folder)
            for name, logs in plan.imported.items()
        }

    def every_arm(self) -> dict[str, Arm]:
        return self.arms | self.baselines

    def trained_arms(self) -> list[Arm]:
        """Each arm on each task."""
        return [arm for name in self.arms for arm in self.by_task[name]]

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

    def rivals(self, baseline: Arm) -> list[Arm]:
        """The arms that a learner's baseline is tested against, as their own untrained policy."""
        claims = [{claim.arm, claim.other} for claim in self.plan.hypotheses if claim.arm]
        return [
            arm
            for arm in self._offering(baseline)
            if not self.plan.hypotheses or {arm.name, baseline.name} in claims
        ]

    def constants(self, metric: str) -> set[str]:
        """The baselines that are played for each seed, and yet have one score on this metric."""
        return {
            name
            for name in self.seeded_for_samples
            if metric not in self.baselines[name].sampled_metrics
        }

    def questions(self, name: str | None = None) -> dict[str, Sequence[str]]:
        """By task, the group of each question of an arm, if the tasks are lists of questions."""
        return {
            task: groups
            for arm in self.by_task[name or min(self.arms)]
            for task, own in arm.tasks.items()
            if (groups := arm.environment.questions(own)) is not None
        }

    def episode_counts(self) -> list[int]:
        """Those that a policy plays on each task, besides any samples."""
        return [
            len(episode_seeds(arm.environment, task, self.plan.evaluation))
            for arm in self.by_task[min(self.arms)]
            for task in arm.tasks.values()
        ]

    def recipes(self) -> dict[str, Recipe]:
        return {recipe.key: recipe for arm in self.played_arms() for recipe in arm.recipes()}

    def figures(self) -> dict[str, Figure]:
        figures: dict[str, Figure] = {}
        for arm in self.trained_arms():
            environment, learner = arm.components()
            search = self.searches.get(arm.name)
            figures |= environment.figures()
            figures |= search.figures(arm.task) if search else learner.figures()
        return figures

    def remember(self) -> None:
        """Record the plan's revisions, and its code, which the protocol has more of than runs."""
        for arms in self.by_task.values():
            for part in (part for arm in arms for part in arm.components()):
                self.revisions.sources(part.sources())
        self.revisions.remember()

    def has_begun(self) -> bool:
        return any(run.paths.folder.exists() for run in (self.trials | self.runs).values())

    @cached_property
    def evaluation_key(self) -> str:
        return self.naming.evaluation_key([arm for arms in self.by_task.values() for arm in arms])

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
        first = (None, min(self.plan.seeds[: self.plan.stages]))
        return [
            run
            for run in self.runs.values()
            if run.seed in first
            and not run.arm.reported_metric
            and run.arm.task == self.plan.tasks[0]
            and (run.arm.environment.filmed or (run.arm.text and run.arm.trained))
        ]

    def _shared_learner(self, task: str | None) -> Learner | None:
        """The plan's own, unless it leaves a part to the arms."""
        try:
            return kinds.learner_of(self.plan, None, task)
        except MissingKeys:
            return None

    def _add_arm(self, name: str, task: str | None) -> None:
        self._add_runs(self._arm(name, task), sorted(self.plan.seeds))

    def _arm(self, name: str, task: str | None) -> Arm:
        plan, search = self.plan, self.searches.get(name)
        environment = kinds.environment_of(plan, name, task)
        learner, environment = kinds.pair(
            kinds.learner_of(plan, name, task), environment, f"arms.{name}"
        )
        if search and search.winner:
            learner = search.learner(search.winner.values, task)
        stride = search.strides[task] if search else learner.stride
        count = learner.snapshot_count(plan.snapshots)
        snapshots = snapshot_steps(plan.budget_of(name, task), count, stride)
        arm = trained_arm(name, task, environment, learner, snapshots, plan.metric)
        if source := self._source_arms.get(name):
            check_learners(arm := replace(arm, source=self._arm(source, task)))
        return arm

    def _add_baseline(self, name: str, task: str | None) -> None:
        environment, learner = (
            kinds.environment_of(self.plan, None, task),
            self._shared_learner(task),
        )
        if name not in environment.baselines():
            learner = learner or self._borrowed_learner(name, task)
        untrained = learner.baselines() if learner else {}
        offered = environment.baselines() | untrained
        if name not in offered:
            advice = " That of a learner needs a whole `learner` in the plan." * (not learner)
            raise UserError(
                f"baselines: unknown baseline {name!r}. {suggest(name, offered)}{advice}"
            )
        if name in map(normalize_key, self.plan.crossed):
            raise UserError(f"arms.{name}: a baseline has this name. Rename the arm.")
        arm = Arm(name, environment, None, task=task)
        if name in untrained:
            arm = self._as_its_rivals(replace(arm, learner=learner))
        evaluation = self.plan.evaluation
        # A learner's policy draws its actions if it is told to, and one draw is no constant.
        seeded = offered[name].seeded or (name in untrained and evaluation.actions == "sampled")
        if name in untrained and evaluation.samples and not seeded:
            self.seeded_for_samples.add(name)
            seeded = True
        self._add_runs(arm, sorted(self.plan.seeds) if seeded else [None])

    def _as_its_rivals(self, baseline: Arm) -> Arm:
        """A learner's baseline, playing as the arms that it stands for do, if they agree."""
        evaluation = self.plan.evaluation
        rivals = self.rivals(baseline) or self._offering(baseline)
        own, *others = (arm.playing(evaluation) for arm in (baseline, *rivals))
        if own in others or not others or any(other != others[0] for other in others):
            return baseline
        self.borrowed[baseline.name] = rivals[0].name
        return baseline.playing_as(rivals[0], evaluation)

    def _offering(self, baseline: Arm) -> list[Arm]:
        """The arms that have such an untrained policy."""
        arms = (arm for name in sorted(self.plan.crossed) for arm in self.by_task[name])
        return [
            arm
            for arm in arms
            if arm.task == baseline.task
            and arm.learner
            and baseline.name in arm.learner.baselines()
        ]

    def _borrowed_learner(self, baseline: str, task: str | None) -> Learner | None:
        """That of the first arm by name that offers a baseline, if all start from one model."""
        learners = {
            arm: kinds.learner_of(self.plan, arm, task) for arm in sorted(self.plan.crossed)
        }
        learners = {arm: own for arm, own in learners.items() if baseline in own.baselines()}
        inputs = {frozenset(recipe.key for recipe in own.recipes()) for own in learners.values()}
        if len(inputs) > 1:
            raise UserError(
                f"baselines: the arms start from different models, so {baseline} could be any of "
                "them. Name its model in a `learner` of the plan's own."
            )
        if not learners:
            return None
        self.borrowed[baseline] = first = next(iter(learners))
        return learners[first]

    def _add_runs(self, arm: Arm, seeds: Iterable[int | None]) -> None:
        arm = arm.with_samples(self.plan.evaluation)
        self.by_task[arm.name].append(arm)
        lineage = [(each, self.naming.named_as(each)) for each in reversed(arm.lineage)]
        revision = self.naming.revision(arm)
        for seed in seeds:
            run = None
            for each, identity in lineage:
                run = Run(each, seed, self.naming.run_paths(each, seed, identity), source=run)
            assert run is not None
            self.runs[run.name] = run
            revision.runs.append(run.name)

    def _shared_metrics(self) -> dict[str, Metric]:
        """An arm that reports its own scores has only the plan's metric, and costs no other."""
        arms = [arm for arms in self.by_task.values() for arm in arms]
        first, *others = (arm.metrics for arm in [a for a in arms if not a.reported_metric] or arms)
        shared = {name: first[name] for name in first if all(name in other for other in others)}
        for other in others if self.plan.suite else ():
            shared = {name: _agreed(name, metric, other[name]) for name, metric in shared.items()}
        return shared


def _can_play_random(plan: Plan) -> bool:
    """Whether the default baseline fits. Nobody named it, so it must be no cause for a refusal."""
    for task in plan.tasks:
        with on_task(task):
            own, played = (
                kinds.environment_of(plan, arm, task) for arm in (None, min(plan.crossed))
            )
        if "random" not in own.baselines() or not (task or {*own.tasks()} == {*played.tasks()}):
            return False
    return "random" not in map(normalize_key, plan.crossed)


def _agreed(name: str, metric: Metric, other: Metric) -> Metric:
    """Without the limits that two tasks of a suite disagree on."""
    if metric.lower_is_better != other.lower_is_better:
        raise UserError(f"suite: the tasks disagree on whether a lower {name} is better.")
    limits = ("best", "worst", "censored_at")
    unknown: dict[str, Any] = {k: None for k in limits if getattr(metric, k) != getattr(other, k)}
    return replace(metric, **unknown)
