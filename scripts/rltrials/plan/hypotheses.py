"""What a study claims in advance, and the rule by which each claim is judged."""

from typing import Self

from pydantic import model_validator

from rltrials.plan.settings import Count, Natural, NonNegative, Positive, Real, Settings, Share


class Hypothesis(Settings):
    """A claim about `arm`: exactly one of `beats`, `equivalent_to` and `faster_than`."""

    id: str
    arm: str
    metric: str | None = None
    """The metric of this claim, if it is not the plan's."""
    beats: str | None = None
    by: NonNegative = 0.0
    """With `beats`: the least effect that counts, in the metric's units."""
    equivalent_to: str | None = None
    margin: Positive | None = None
    """With `equivalent_to`: the largest difference that does not matter."""
    faster_than: str | None = None
    reaches: Real | None = None
    """With `faster_than`: the score to reach."""
    step_share: Positive | None = None
    """With `faster_than`: `arm` needs at most this share of the other arm's steps."""

    @property
    def other(self) -> str:
        return self.beats or self.equivalent_to or self.faster_than or ""

    @model_validator(mode="after")
    def _is_one_claim(self) -> Self:
        options = {
            "beats": ["by"],
            "equivalent_to": ["margin"],
            "faster_than": ["reaches", "step_share"],
        }
        claims = [claim for claim in options if getattr(self, claim)]
        if len(claims) != 1:
            raise ValueError(f"{self.id} needs exactly one of {', '.join(options)}")
        for claim, keys in options.items():
            for key in keys:
                if claim in claims and getattr(self, key) is None:
                    raise ValueError(f"{self.id} uses {claim}, which needs {key}")
                if claim not in claims and key in self.changed():
                    raise ValueError(f"{self.id} sets {key}, which only goes with {claim}")
        if self.other == self.arm:
            raise ValueError(f"{self.id} compares {self.arm!r} with itself")
        return self


class Analysis(Settings):
    """The decision rule."""

    alpha: Share = 0.05
    """The level of the tests, for all hypotheses together."""
    improvement: Share = 0.75
    """The probability of improvement that a win must exceed."""
    resamples: Count = 2000
    seed: Natural = 42
    exclude_unstable: bool = False
    """Leave out an arm in which over 20% of seeds never beat the random baseline."""
