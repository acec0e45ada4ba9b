"""One arm's tuning: its trials, the learners that they may try, and the one that won."""

import itertools
import math
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from statistics import fmean
from typing import Any

from rltrials.api.environment import Environment
from rltrials.api.learner import Learner
from rltrials.errors import UserError
from rltrials.figures.base import Figure
from rltrials.plan import kinds
from rltrials.plan.model import Evaluation, Plan
from rltrials.plan.tuning import Range, Tuning, dotted, nested, overlap
from rltrials.settings.base import digest, merge, normalize_key
from rltrials.storage.paths import RunPaths, StudyPaths
from rltrials.storage.runs import BestTrial, TrialRecord

# Raise it with any change of how trials are proposed or the winner is chosen.
SEARCH_VERSION = 1
MAX_COMBINATIONS = 4096


class Search:
    def __init__(self, plan: Plan, tuning: Tuning, arm: str, study: StudyPaths) -> None:
        self.tuning, self.arm = tuning, arm
        self._plan, self._study = plan, study
        overrides = plan.overrides(arm)
        self.space = overrides.tuning.space if overrides.tuning else tuning.space
        self._where = f"arms.{arm}.tuning.space" if overrides.tuning else "tuning.space"
        changes = merge(overrides.environment, tuning.environment)
        given = kinds.build_environment(plan.environment, changes, "tuning.environment")
        # No winner is chosen on the tasks that the study holds out.
        has_own_tasks = set(map(normalize_key, tuning.environment)) & set(given.evaluation_only)
        self.environment: Environment = given if has_own_tasks else given.as_trained()
        self.metric = tuning.metric or plan.metric
        judged = self.environment.metrics().get(self.metric)
        self.lower_is_better = bool(judged and judged.lower_is_better)
        self.evaluation = Evaluation(
            episodes=tuning.episodes, seed=tuning.seed, actions=plan.evaluation.actions
        )
        for (setting, _), tuned in itertools.product(dotted(overrides.learner), self.space):
            if overlap(setting, tuned):
                raise UserError(
                    f"arms.{arm}.learner sets {setting}, which tuning would replace. Take it out "
                    f"of the arm, or out of {self._where}."
                )
        self.stride = self._common_stride()
        self.steps = -(-tuning.budget // self.stride) * self.stride

    def learner(self, values: Mapping[str, Any]) -> Learner:
        """The arm's learner with these values of the space."""
        overrides = merge(self._plan.overrides(self.arm).learner, nested(values))
        return kinds.build_learner(self._plan.learner, overrides, self._where)

    @property
    def untuned(self) -> Learner:
        """A learner of the space, which is the same before and after a winner is known."""
        return self._corners[0]

    def is_whole(self, setting: str) -> bool:
        """Whether a range is one of whole numbers."""
        settings = self.untuned.model_dump(by_alias=True)
        return isinstance(reduce(getitem, setting.split("."), settings), int)

    def figures(self) -> dict[str, Figure]:
        """Those that the learner has, whichever trial wins."""
        first, *others = (learner.figures() for learner in self._corners)
        return {name: first[name] for name in first if all(name in other for other in others)}

    @cached_property
    def key(self) -> str:
        """A hash of what decides each trial. More trials keep the earlier ones."""
        learner, tuning = self.untuned.identity(), self.tuning
        space = {key: _hashed(values) for key, values in self.space.items()}
        repeats = {"seeds": tuning.seeds_per_trial} if tuning.seeds_per_trial > 1 else {}
        return digest(
            {
                "components": [self.environment.identity(), learner],
                "tuning": {"space": space, "parallel": tuning.parallel, **repeats},
                "steps": self.steps,
                "metric": [self.metric, self.lower_is_better],
                "evaluation": self.evaluation.identity(),
                "version": SEARCH_VERSION,
            }
        )

    def trial(self, index: int) -> RunPaths:
        """The run that trains on `tuning.seeds[index]`."""
        return self._study.trial(self.arm, index, self.key)

    def number(self, seed: int | None) -> int:
        """The trial that a seed belongs to."""
        return self.tuning.seeds.index(seed or 0) // self.tuning.seeds_per_trial

    def files(self, numbers: Iterable[int]) -> list[Path]:
        """The results of all runs of these trials."""
        count = self.tuning.seeds_per_trial
        return [self.trial(n * count + repeat).trial for n in numbers for repeat in range(count)]

    def results(self, numbers: range | None = None) -> list[TrialRecord]:
        """Those of these trials, or of all. They must have ended."""
        chosen = range(self.tuning.trials) if numbers is None else numbers
        return [_combined(list(map(TrialRecord.read, self.files([n])))) for n in chosen]

    def known_to(self, number: int) -> range:
        """The trials of the rounds before this one's. Timing decides nothing."""
        return range(number - number % self.tuning.parallel)

    @property
    def winner_file(self) -> Path:
        return self._study.best_trial(self.arm, f"{self.tuning.trials}-{self.key}")

    @cached_property
    def winner(self) -> BestTrial | None:
        """None until all trials have ended."""
        return BestTrial.read(self.winner_file) if self.winner_file.exists() else None

    @cached_property
    def _corners(self) -> list[Learner]:
        """A learner for every combination of choices and bounds, so that no trial is invalid."""
        space = dict(sorted(self.space.items()))
        ends = [v.ends if isinstance(v, Range) else v for v in space.values()]
        if (count := math.prod(map(len, ends))) > MAX_COMBINATIONS:
            raise UserError(
                f"{self._where} has {count:,} combinations of choices and bounds, and the limit is "
                f"{MAX_COMBINATIONS:,}. Tune fewer settings, or give ranges in place of choices."
            )
        combinations = itertools.product(*ends)
        return [self.learner(dict(zip(space, values, strict=True))) for values in combinations]

    def _common_stride(self) -> int:
        """Steps that every trial's updates divide, so that all end and are scored together."""
        first = self._corners[0]
        if any(learner.recipes() != first.recipes() for learner in self._corners):
            raise UserError(f"{self._where}: the model cannot be tuned. Give each model an arm.")
        for setting, values in self.space.items():
            if isinstance(values, Range):
                least = {
                    k: (v.ends if isinstance(v, Range) else v)[0] for k, v in self.space.items()
                }
                if self.learner(least | {setting: values.ends[1]}).stride != first.stride:
                    raise UserError(
                        f"{self._where}.{setting} sets the steps of an update, so give it as a "
                        "list of choices, such as powers of two."
                    )
        stride = math.lcm(*(learner.stride for learner in self._corners))
        if stride > self.tuning.budget:
            raise UserError(
                f"tuning.budget is {self.tuning.budget:,}, but trials can only end together at "
                f"a multiple of {stride:,} steps. Raise it, or let updates be shorter."
            )
        return stride


def _hashed(values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return values
    return values.model_dump(exclude=set() if values.integer else {"integer"})


def _combined(runs: list[TrialRecord]) -> TrialRecord:
    """A trial scores the mean of its runs, and has no score if one of them has none."""
    scores = [run.score for run in runs if run.score is not None]
    score = fmean(scores) if len(scores) == len(runs) else None
    return runs[0].model_copy(update={"score": score, "diverged": any(r.diverged for r in runs)})
