"""One arm's tuning: its trials, the learners that they may try, and the one that won."""

import itertools
import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from rltrials.api.environment import Environment
from rltrials.api.learner import Learner
from rltrials.errors import UserError
from rltrials.figures.base import Figure
from rltrials.plan import kinds
from rltrials.plan.model import Evaluation, Plan
from rltrials.plan.tuning import Range, Tuning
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
        overrides = plan.arms[arm]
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
        if both := sorted(tuning.space.keys() & set(map(normalize_key, overrides.learner))):
            raise UserError(
                f"arms.{arm}.learner sets {both[0]}, which tuning would replace. Take it out of "
                "the arm, or out of tuning.space."
            )
        self.stride = self._common_stride()
        self.steps = -(-tuning.budget // self.stride) * self.stride

    def learner(self, values: Mapping[str, Any]) -> Learner:
        """The arm's learner with these values of the space."""
        overrides = merge(self._plan.arms[self.arm].learner, values)
        return kinds.build_learner(self._plan.learner, overrides, "tuning.space")

    def is_whole(self, setting: str) -> bool:
        """Whether a range is one of whole numbers."""
        return isinstance(getattr(self._corners[0], setting), int)

    def figures(self) -> dict[str, Figure]:
        """Those that the learner has, whichever trial wins."""
        first, *others = (learner.figures() for learner in self._corners)
        return {name: first[name] for name in first if all(name in other for other in others)}

    @cached_property
    def key(self) -> str:
        """A hash of what decides each trial. More trials keep the earlier ones."""
        learner = self._corners[0].identity()
        return digest(
            {
                "components": [self.environment.identity(), learner],
                "tuning": self.tuning.model_dump(mode="json", include={"space", "parallel"}),
                "steps": self.steps,
                "metric": [self.metric, self.lower_is_better],
                "evaluation": self.evaluation.identity(),
                "version": SEARCH_VERSION,
            }
        )

    def trial(self, number: int) -> RunPaths:
        return self._study.trial(self.arm, number, self.key)

    def results(self, numbers: range | None = None) -> list[TrialRecord]:
        """Those of these trials, or of all. They must have ended."""
        chosen = range(self.tuning.trials) if numbers is None else numbers
        return [TrialRecord.read(self.trial(number).trial) for number in chosen]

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
        space = dict(sorted(self.tuning.space.items()))
        ends = [[v.low, v.high] if isinstance(v, Range) else v for v in space.values()]
        if (count := math.prod(map(len, ends))) > MAX_COMBINATIONS:
            raise UserError(
                f"tuning.space has {count:,} combinations of choices and bounds, and the limit is "
                f"{MAX_COMBINATIONS:,}. Tune fewer settings, or give ranges in place of choices."
            )
        combinations = itertools.product(*ends)
        return [self.learner(dict(zip(space, values, strict=True))) for values in combinations]

    def _common_stride(self) -> int:
        """Steps that every trial's updates divide, so that all end and are scored together."""
        first = self._corners[0]
        if any(learner.recipes() != first.recipes() for learner in self._corners):
            raise UserError("tuning.space: the model cannot be tuned. Give each model an arm.")
        for setting, values in self.tuning.space.items():
            if isinstance(values, Range):
                least = {key: getattr(first, key) for key in self.tuning.space}
                if self.learner(least | {setting: values.high}).stride != first.stride:
                    raise UserError(
                        f"tuning.space.{setting} sets the steps of an update, so give it as a "
                        "list of choices, such as powers of two."
                    )
        stride = math.lcm(*(learner.stride for learner in self._corners))
        if stride > self.tuning.budget:
            raise UserError(
                f"tuning.budget is {self.tuning.budget:,}, but trials can only end together at "
                f"a multiple of {stride:,} steps. Raise it, or let updates be shorter."
            )
        return stride
