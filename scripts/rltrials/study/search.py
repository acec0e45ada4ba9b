"""One arm's tuning: its trials, the learners that they may try, and the one that won."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from rltrials.api.figures.base import Figure
from rltrials.api.learner import Learner
from rltrials.api.settings.base import normalize_key
from rltrials.api.settings.trees import flatten
from rltrials.errors import UserError
from rltrials.plan import kinds
from rltrials.plan.arms import Arm, scored_metrics, trained_arm
from rltrials.plan.model import Plan
from rltrials.plan.references import References
from rltrials.plan.snapshots import snapshot_steps
from rltrials.plan.suite import SuiteTask, on_task
from rltrials.plan.tuning import Range, Tuning, dotted, nested, overlap
from rltrials.provenance.identity import Dependencies, Identity, of_search
from rltrials.storage.paths import RunPaths, StudyPaths
from rltrials.storage.runs import BestTrial, TrialRecord
from rltrials.study.runs import Run

MAX_COMBINATIONS = 4096


class Search:
    """In a suite, a trial trains on every task with the same values."""

    key: str
    """What its trials are stored under. `Naming` sets it, and `folder` and `stored_tasks` too."""

    def __init__(
        self, plan: Plan, tuning: Tuning, arm: str, paths: StudyPaths, references: References
    ) -> None:
        self.tuning, self.arm, self.folder = tuning, arm, arm
        self.stored_tasks: Mapping[str | None, str] = {}
        self._plan, self._study = plan, paths
        own = plan.overrides(arm).tuning
        self.space = own.space if own else tuning.space
        self._where = f"arms.{arm}.tuning.space" if own else "tuning.space"
        self.metric = tuning.metric or plan.metric
        self.references = references if self.metric == plan.metric else {}
        self.evaluation = plan.evaluation.model_copy(
            update={"episodes": tuning.episodes, "seed": tuning.seed}
        )
        self.corners: dict[str | None, list[Learner]] = {}
        """By task, a learner for every combination of choices and bounds."""
        self.strides: dict[str | None, int] = {}
        self.arms: dict[str | None, Arm] = {}
        """As trials play each task, with a learner that is the same whichever trial wins."""
        for task in plan.tasks:
            with on_task(task):
                self._add_task(task)
        first = self.arms[plan.tasks[0]]
        judged = (scored_metrics(first.environment) | dict(first.sampled_metrics)).get(self.metric)
        self.lower_is_better = bool(judged and judged.lower_is_better)

    def _add_task(self, task: str | None) -> None:
        plan, tuning, arm = self._plan, self.tuning, self.arm
        learner = kinds.learner_of(plan, arm, task)
        for layer in plan.layers(arm, task):
            where = f"suite.{task}" if isinstance(layer, SuiteTask) else f"arms.{arm}"
            for (setting, _), tuned in itertools.product(dotted(layer.learner), self.space):
                if setting == tuned or (overlap(setting, tuned) and not learner.dotted_options):
                    raise UserError(
                        f"{where}.learner sets {setting}, which tuning would replace. Take it out "
                        f"there, or out of {self._where}."
                    )
        given = kinds.environment_of(plan, arm, task, tuning.environment, "tuning.environment")
        _, given = kinds.pair(learner, given, f"arms.{arm}")
        # No winner is chosen on the tasks that the study holds out.
        has_own_tasks = set(map(normalize_key, tuning.environment)) & set(given.evaluation_only)
        self.corners[task] = corners = self._every_corner(task)
        self.strides[task] = stride = self._common_stride(task)
        steps = snapshot_steps(tuning.budget, 1, stride)
        environment = given if has_own_tasks else given.as_trained()
        tried = trained_arm(arm, task, environment, corners[0], steps, plan.metric, [self.metric])
        # Trials read no metric that they are not judged by, so that adding one repeats none.
        logged = {name: it for name, it in tried.logged_metrics.items() if name == self.metric}
        self.arms[task] = replace(tried, logged_metrics=logged).with_samples(self.evaluation)

    def learner(self, values: Mapping[str, Any], task: str | None) -> Learner:
        """The arm's learner with these values of the space."""
        learner = kinds.learner_of(self._plan, self.arm, task, nested(values), self._where)
        environment = kinds.environment_of(self._plan, self.arm, task)
        return kinds.pair(learner, environment, self._where)[0]

    def is_whole(self, setting: str) -> bool:
        """Whether a range is one of whole numbers."""
        settings = self.corners[self._plan.tasks[0]][0].model_dump(by_alias=True)
        return isinstance(flatten(settings)[setting], int)

    def figures(self, task: str | None) -> dict[str, Figure]:
        """Those that the learner has, whichever trial wins."""
        first, *others = (learner.figures() for learner in self.corners[task])
        return {name: first[name] for name in first if all(name in other for other in others)}

    def identity(
        self, project: Dependencies, inputs: Mapping[str, str], tasks: Mapping[Any, Any]
    ) -> Identity:
        """`tasks` has the name that a task is stored under, if that is another than its own."""
        arms = {tasks.get(task, task): arm for task, arm in self.arms.items()}
        references = {tasks.get(task, task): ends for task, ends in self.references.items()}
        judged = (self.metric, self.lower_is_better), self.evaluation, references
        return of_search(arms, self.tuning, self.space, *judged, project, inputs)

    def runs(self) -> list[Run]:
        """Those of all trials."""
        return [
            Run(arm, seed, self.trial(index, task))
            for index, seed in enumerate(self.tuning.seeds)
            for task, arm in self.arms.items()
        ]

    def trial(self, index: int, task: str | None = None) -> RunPaths:
        """The run that trains on `tuning.seeds[index]`."""
        return self._study.trial(self.folder, index, self.stored_tasks.get(task, task), self.key)

    def number(self, seed: int | None) -> int:
        """The trial that a seed belongs to."""
        return self.tuning.seeds.index(seed or 0) // self.tuning.seeds_per_trial

    def files(self, numbers: Iterable[int]) -> list[Path]:
        """The results of all runs of these trials."""
        count = self.tuning.seeds_per_trial
        indices = (number * count + repeat for number in numbers for repeat in range(count))
        return [self.trial(index, task).trial for index in indices for task in self.arms]

    def results(self, numbers: range | None = None) -> list[TrialRecord]:
        """Those of these trials, or of all. They must have ended."""
        chosen = range(self.tuning.trials) if numbers is None else numbers
        return [combined(list(map(TrialRecord.read, self.files([n])))) for n in chosen]

    def known_to(self, number: int) -> range:
        """The trials of the rounds before this one's. Timing decides nothing."""
        return range(number - number % self.tuning.parallel)

    @property
    def name(self) -> str:
        """`ARM/TRIALS-HASH`, where `ARM` is what its arm was called when it began."""
        return f"{self.folder}/{self.tuning.trials}-{self.key}"

    @property
    def winner_file(self) -> Path:
        return self._study.best_trial(*self.name.split("/"))

    @cached_property
    def winner(self) -> BestTrial | None:
        """None until all trials have ended."""
        return BestTrial.read(self.winner_file) if self.winner_file.exists() else None

    def _every_corner(self, task: str | None) -> list[Learner]:
        """All are built, so that no trial is invalid."""
        space = dict(sorted(self.space.items()))
        ends = [v.ends if isinstance(v, Range) else v for v in space.values()]
        if (count := math.prod(map(len, ends))) > MAX_COMBINATIONS:
            raise UserError(
                f"{self._where} has {count:,} combinations of choices and bounds, and the limit is "
                f"{MAX_COMBINATIONS:,}. Tune fewer settings, or give ranges in place of choices."
            )
        combinations = itertools.product(*ends)
        return [
            self.learner(dict(zip(space, values, strict=True)), task) for values in combinations
        ]

    def _common_stride(self, task: str | None) -> int:
        """Steps that every trial's updates divide, so that all end and are scored together."""
        first, *others = self.corners[task]
        if any(learner.recipes() != first.recipes() for learner in others):
            raise UserError(f"{self._where}: the model cannot be tuned. Give each model an arm.")
        for setting, values in self.space.items():
            if isinstance(values, Range):
                least = {
                    k: (v.ends if isinstance(v, Range) else v)[0] for k, v in self.space.items()
                }
                if self.learner(least | {setting: values.ends[1]}, task).stride != first.stride:
                    raise UserError(
                        f"{self._where}.{setting} sets the steps of an update, so give it as a "
                        "list of choices, such as powers of two."
                    )
        stride = math.lcm(*(learner.stride for learner in self.corners[task]))
        if stride > self.tuning.budget:
            raise UserError(
                f"tuning.budget is {self.tuning.budget:,}, but trials can only end together at "
                f"a multiple of {stride:,} steps. Raise it, or let updates be shorter."
            )
        return stride


def combined(runs: list[TrialRecord]) -> TrialRecord:
    """A trial scores the mean of its runs, and has no score if one of them has none."""
    scores = [run.score for run in runs if run.score is not None]
    score = fmean(scores) if len(scores) == len(runs) else None
    return runs[0].model_copy(update={"score": score, "diverged": any(r.diverged for r in runs)})
