"""Scores whose truth is known, and a row of a table that is measured on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import stats

from rltrials.analysis.samples import Array, Sample
from rltrials.plan.decision_rule import Analysis, Stages

RULE = Analysis()
SEEDS = (5, 10, 20)
STAGES = Stages(5, tuple(range(20)))


def two_modes(z: Array, failure_rate: float) -> Array:
    """A run fails or succeeds, and the modes lie eight of their standard deviations apart."""
    share = np.clip(stats.norm.cdf(z), 1e-12, 1 - 1e-12)
    fine = share > failure_rate
    within = np.where(fine, (share - failure_rate) / (1 - failure_rate), share / failure_rate)
    scores = fine - (1 - failure_rate) + stats.norm.ppf(within) / 8
    return scores / math.sqrt(failure_rate * (1 - failure_rate) + 1 / 64)


# Each turns standard normal draws into scores with mean 0 and standard deviation 1.
SHAPES: dict[str, Callable[[Array], Array]] = {
    "normal": lambda z: z,
    "skewed": lambda z: -stats.norm.logsf(z) - 1,
    "bimodal": partial(two_modes, failure_rate=0.5),
    "rare failure": partial(two_modes, failure_rate=0.2),
}
UNSEEN = "rare failure"
"""Most targets do not hold for it, since few seeds often miss the failures altogether."""


@dataclass(frozen=True)
class Tasks:
    count: int = 1
    separate: bool = False
    unequal: bool = False
    """The tasks have from three fifths of the seeds up to all, and the arms in opposite orders."""

    def draw(self, shape: str, size: tuple[int, ...], random: np.random.Generator) -> Array:
        """Linked tasks share half of their variance."""
        own, shared = random.normal(size=(*size, self.count)), random.normal(size=(*size, 1))
        return SHAPES[shape](own if self.separate else (own + shared) / math.sqrt(2))


TASKS = {"one task": Tasks(), "linked tasks": Tasks(5), "separate tasks": Tasks(5, True)}
UNEQUAL = Tasks(5, separate=True, unequal=True)


@cache
def population(shape: str) -> Array:
    return np.sort(SHAPES[shape](stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)))[:, None]


def chance(sample: Sample) -> np.random.Generator:
    """Draws that are new for each study, and independent of its scores."""
    return np.random.default_rng(sample.scores.view(np.uint64).ravel())


@dataclass(frozen=True)
class Row:
    name: str
    holds: Callable[[Sample, Sample, str], bool]
    """Given two arms whose scores have the same distribution, and its name."""
    tasks: Tasks = TASKS["one task"]
    at_least: float = 0
    at_most: float = 1
    on_every_shape: bool = False
    """Whether its target holds for rare failures too."""

    def rate(self, shape: str, seeds: int, trials: int) -> float:
        random = np.random.default_rng([seeds, list(SHAPES).index(shape)])
        sample = partial(Sample, independent_tasks=self.tasks.separate)
        studies = self.tasks.draw(shape, (trials, 2, seeds), random)
        if self.tasks.unequal:
            counts = np.linspace(0.6 * seeds, seeds, self.tasks.count).round()
            studies[:, np.arange(seeds)[:, None] >= np.array([[counts], [counts[::-1]]])] = np.nan
        return float(np.mean([self.holds(sample(a), sample(b), shape) for a, b in studies]))
