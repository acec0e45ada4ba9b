"""The `tuning` block of a plan: a search for each arm's learner settings, before its runs."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, Field, JsonValue, Tag, model_validator

from rltrials.settings.base import Settings, normalize_key
from rltrials.settings.types import Count, Natural, Real


class Range(Settings):
    """The numbers between two bounds. A setting that counts gets whole numbers."""

    low: Real
    """The least value."""
    high: Real
    """The greatest value."""
    log: bool = False
    """Draw evenly over orders of magnitude."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.log and self.low <= 0:
            raise ValueError(f"log needs a low above 0, not {self.low:g}")
        return self


Values = Annotated[
    Annotated[Range, Tag("range")]
    | Annotated[list[JsonValue], Field(min_length=2), Tag("choices")],
    Discriminator(lambda given: "range" if isinstance(given, dict | Range) else "choices"),
]


class Tuning(Settings):
    """Every arm gets the same number of trials, and trains with the settings of its best."""

    space: Annotated[
        dict[Annotated[str, AfterValidator(normalize_key)], Values], Field(min_length=1)
    ]
    """By learner setting, a list of choices or `{low, high, log}`."""
    trials: Annotated[Count, Field(le=1000)]
    """Trials of each arm."""
    budget: Count
    """Training steps of each trial."""
    parallel: Count = 4
    """Trials of an arm that run side by side. Each such round learns from those before it."""
    seed: Annotated[Natural, Field(lt=2**30)] = 1000
    """Trial N trains with this seed plus N. It also decides the search and the trials' episodes."""
    episodes: Count = 20
    """Episodes that score a trial."""
    metric: Annotated[str, AfterValidator(normalize_key)] | None = None
    """What trials are judged by, if it is not the plan's metric."""
    environment: dict[str, Any] = Field(default_factory=dict)
    """What trials change in each arm's environment, such as a start state of their own."""

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.trials)
