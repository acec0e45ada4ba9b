"""The base of an `environment` block, the metrics that it declares, and its episodes' seeds."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from rltrials.api.component import Baseline, Component, Policy, Site, users_module
from rltrials.errors import UserError

if TYPE_CHECKING:
    import gymnasium

    from rltrials.api.text import TextEnv


# The other columns of scores.csv and episodes.csv.
_RESERVED = ("arm", "seed", "task", "step", "episode", "return", "length")
BOUNDARY = 2**31
"""Training draws the seeds of its episodes from below it, and evaluation from above."""


@dataclass(frozen=True)
class Metric:
    """A number that each episode yields."""

    label: str
    """Its name in figures and tables."""
    lower_is_better: bool = False
    """Whether an arm wins with less of it."""
    best: float | None = None
    """The best possible value, where there is one: the optimality gap is measured from it."""
    censored_at: float | None = None
    """For a time to an event: an episode without it yields None, and is scored at this limit."""
    worst: float | None = None
    """The worst possible value, where there is one. No interval reaches past this or `best`."""

    def scored(self, value: float | None) -> float | None:
        return self.censored_at if value is None else value


def metric_name_fault(metric: str) -> str | None:
    """Why a metric cannot have this name, if so."""
    if metric in _RESERVED:
        return f"the metric {metric!r} has the name of a column that every study has. Rename it."
    if not re.fullmatch(r"[a-z][a-z0-9_]*(\.[a-z0-9_]+)*", metric):
        return f"the metric {metric!r} must be named with lower-case letters, digits, _ and dots."
    return None


class Environment(Component):
    """Makes episodes, and names their metrics and baselines."""

    presentation: ClassVar[tuple[str, ...]] = ()
    """The settings that change only what an agent sees or trains on. Arms that differ in any
    other are not scored alike, and get no verdict against each other."""
    payment: ClassVar[tuple[str, ...]] = ()
    """The settings that change only the reward. Arms may differ in these too, if they are
    compared on one of your `metrics`."""
    evaluation_only: ClassVar[tuple[str, ...]] = ()
    """The settings that only evaluation reads. Changing one evaluates again, and trains nothing."""
    filmed: ClassVar[bool] = False
    """Whether `make` takes `render_mode="rgb_array"`, so that the report can show a clip."""

    def tasks(self) -> list[str]:
        """The names of the tasks that a policy is evaluated on."""
        return [self.kind]

    def tasks_not_trained_on(self) -> list[str]:
        """Those of `self.tasks()` that training never meets. They are marked and judged apart."""
        return []

    def metrics(self) -> dict[str, Metric]:
        """What evaluation scores, besides `return` and `length`."""
        return {}

    def built_in_metrics(self) -> dict[str, Metric]:
        """`return` and `length`. Extend `super()`'s to give one its `worst` and `best` values."""
        return {"return": Metric("Return"), "length": Metric("Episode length")}

    def questions(self, task: str) -> list[str] | None:
        """If a task is a fixed list of questions, the group of each. Related ones share a group.

        `reset(seed=i)` must then ask question `i`, and any `details` must be a dict.
        """
        return None

    def question_columns(self, task: str) -> Sequence[Mapping[str, Any]]:
        """What else is known of each of the `questions`, such as its topic, to split scores by."""
        return []

    def data_warnings(self) -> list[str]:
        """Sentences on flaws in its data, for the dry run and the report."""
        return []

    def unused_settings(self) -> dict[str, str]:
        """The settings that can have no effect, given the others, each with the reason."""
        return {}

    def baselines(self) -> dict[str, Baseline]:
        """The untrained policies that a plan may list, by name. By default there is `random`."""
        how = "It acts at random."
        if self.interface == "text":
            how = "It picks one of a prompt's choices at random. With none, its answer is empty."
        return {"random": Baseline(seeded=True, description=how)}

    def check(self, site: Site) -> None:
        """Raise a UserError, before any job starts, if episodes could not be made here.

        The default plays a few random episodes, so call `super().check(site)` too.
        """
        if users_module(self) and not self.recipes():
            from rltrials.api.checks.environment import check_env

            for task in (None, *self.tasks()):
                check_env(self, partial(self.make, site, task), self.metrics())

    @abstractmethod
    def make(self, site: Site, task: str | None = None) -> gymnasium.Env[Any, Any]:
        """An environment for one evaluation task, or for training if `task` is None.

        `reset(seed=...)` decides all of an episode's randomness. The `info` of an episode's last
        step holds `metrics`, with a value for each of `self.metrics()`, and may hold `details`,
        any JSON worth keeping. With `state_dict()` and `load_state_dict(state)`, training
        resumes mid-episode.
        """

    def baseline(self, name: str, site: Site) -> Policy:
        """The policy of one of `self.baselines()`."""
        if name != "random":
            raise UserError(
                f"{self.kind} offers the baseline {name!r}, so `baseline` must play it."
            )
        from rltrials.api.baselines import RandomAnswers, RandomPolicy

        if self.interface == "text":
            return RandomAnswers()
        with closing(self.make(site)) as env:
            return RandomPolicy(env.action_space)

    def check_training(self) -> None:
        """Raise a UserError if it serves only for evaluation. This is not public."""

    def fetch(self) -> None:
        """Download the data without which a plan cannot be checked. This is not public."""

    # What a run's identity asks.

    def as_trained(self) -> Self:
        """Without the settings that training never reads. This is not public."""
        fields = type(self).model_fields
        return self.model_copy(update={key: fields[key].default for key in self.evaluation_only})

    def with_metrics(self, names: Collection[str]) -> Self:
        """Without the settings that only add other metrics than these. This is not public."""
        return self

    # What the comparison of arms asks.

    def test_overlap(self, trained_on: Environment) -> str:
        """Sentences on its questions that are among another's training data. This is not public."""
        return ""

    def unlike(self, other: Environment, metric: str) -> set[str]:
        """The settings by which the two may score one behaviour unalike. This is not public."""
        own, theirs = self._scoring(metric), other._scoring(metric)
        return {key for key in own | theirs if own.get(key) != theirs.get(key)}

    def _scoring(self, metric: str) -> dict[str, Any]:
        ignored = self.presentation
        if metric in self.metrics() and not metric.startswith("reward"):
            ignored += self.payment
        return self.model_dump(mode="json", by_alias=True, exclude=set(ignored))


class TextEnvironment(Environment):
    """The settings of a text task. Only `make` must be written."""

    interface: ClassVar[Literal["control", "text"]] = "text"
    """It pairs with the language-model learners."""

    @property
    def needs_constraint(self) -> bool:
        """Whether free text is almost never a valid answer, so `grpo` must set `constrain`."""
        return False

    @abstractmethod
    def make(self, site: Site, task: str | None = None) -> TextEnv:
        """The episodes of one evaluation task, or of training if `task` is None."""


def training_seed(generator: np.random.Generator) -> int:
    """Draw from a NumPy generator the seed of a training episode, which evaluation never uses."""
    return int(generator.integers(BOUNDARY))


def evaluation_seeds(seed: int, episodes: int) -> list[int]:
    """Distinct seeds from BOUNDARY up. Asking for more episodes keeps the earlier ones."""
    first = int(np.random.SeedSequence(seed).generate_state(1)[0])
    return [BOUNDARY + (first + episode) % BOUNDARY for episode in range(episodes)]
