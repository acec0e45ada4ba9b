"""The `tuning` block of a plan: a search for each arm's learner settings, before its runs."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    model_validator,
)

from rltrials.api.settings.base import Settings, normalize_key, normalize_keys
from rltrials.api.settings.trees import leaves
from rltrials.api.settings.types import Count, Natural, Real

STARTUP_TRIALS = 10
"""Trials that must have ended before the sampler learns from them."""


class Range(Settings):
    """The numbers between two bounds. A setting that counts gets whole numbers."""

    low: Real
    """The least value."""
    high: Real
    """The greatest value."""
    log: bool = False
    """Draw evenly over orders of magnitude."""
    integer: bool = False
    """Draw whole numbers for a setting under `options`, whose type is not known."""

    @property
    def ends(self) -> list[float]:
        return [int(self.low), int(self.high)] if self.integer else [self.low, self.high]

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.log and self.low <= 0:
            raise ValueError(f"log needs a low above 0, not {self.low:g}")
        if self.integer and (self.low % 1 or self.high % 1):
            raise ValueError(f"integer needs whole bounds, not {self.low:g} and {self.high:g}")
        return self


Values = Annotated[
    Annotated[Range, Tag("range")]
    | Annotated[list[JsonValue], Field(min_length=2), Tag("choices")],
    Discriminator(lambda given: "range" if isinstance(given, dict | Range) else "choices"),
]


def dotted(block: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """The entries of a block, however it spells and nests their keys. A range is one entry."""
    for keys, value in leaves(block, _is_range):
        parts = (part.strip() for key in keys for part in str(key).split("."))
        yield ".".join(normalize_keys(parts)), value


def _is_range(block: Mapping[Any, Any]) -> bool:
    return any(normalize_key(key) in ("low", "high") for key in block)


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `dotted`."""
    block: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        inner = block
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[name] = value
    return block


def overlap(first: str, second: str) -> bool:
    """Whether two dotted keys are one, or one lies within the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def _flat(space: object) -> object:
    if not isinstance(space, dict):
        return space
    entries = list(dotted(space))
    for (first, _), (second, _) in itertools.combinations(entries, 2):
        if overlap(first, second):
            raise ValueError(f"{first} and {second} tune the same setting. Take one of them out")
    return dict(entries)


Space = Annotated[
    dict[str, Values],
    BeforeValidator(_flat, json_schema_input_type=dict[str, Values | dict[str, Any]]),
]


class ArmTuning(Settings):
    """An arm's own part of `tuning`. Trials and budgets are the same for all arms."""

    space: Annotated[Space, Field(min_length=1)]
    """Searched in place of `tuning.space`."""


class Tuning(Settings):
    """Every arm gets the same number of trials, and trains with the settings of its best."""

    space: Space = Field(default_factory=dict)
    """By learner setting, a list of choices or a range. Keys may be nested, as in `options.tau`."""
    trials: Annotated[Count, Field(le=1000)]
    """Trials of each arm."""
    budget: Count
    """Training steps of each trial."""
    parallel: Count = 4
    """Trials of an arm that run side by side. Each such round learns from those before it."""
    seeds_per_trial: Annotated[Count, Field(le=100)] = 1
    """Training runs of each trial. Its score is their mean."""
    seed: Annotated[Natural, Field(lt=2**30)] = 1000
    """The first training seed of the trials. It also decides the search and their episodes."""
    episodes: Count = 20
    """Episodes that score a trial."""
    metric: Annotated[str, AfterValidator(normalize_key)] | None = None
    """What trials are judged by, if it is not the plan's metric."""
    environment: dict[str, Any] = Field(default_factory=dict)
    """What trials change in each arm's environment, such as a start state of their own."""

    @property
    def random_trials(self) -> int:
        """How many are drawn at random. A trial knows only the rounds before its own."""
        return min(self.trials, math.ceil(STARTUP_TRIALS / self.parallel) * self.parallel)

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.trials * self.seeds_per_trial)
