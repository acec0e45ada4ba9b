"""What a study claims in advance, and the rule by which each claim is judged."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from rltrials.settings.base import Settings, normalize_key
from rltrials.settings.types import Count, Natural, NonNegative, Positive, Real, Share


class Hypothesis(Settings):
    """A claim about `arm`: exactly one of `beats`, `equivalent_to` and `faster_than`."""

    id: str
    """Its name in the report."""
    arm: str
    """The arm that the claim is about."""
    metric: Annotated[str, AfterValidator(normalize_key)] | None = None
    """The metric of this claim, if it is not the plan's."""
    beats: str | None = None
    """An arm or baseline that `arm` scores better than."""
    by: NonNegative = 0.0
    """With `beats`: the least effect that counts, in the metric's units."""
    equivalent_to: str | None = None
    """An arm or baseline that `arm` scores as well as."""
    margin: Positive | None = None
    """With `equivalent_to`: the largest difference that does not matter."""
    faster_than: str | None = None
    """An arm that needs more steps than `arm` to reach a score."""
    reaches: Real | None = None
    """With `faster_than`: the score to reach."""
    step_share: Positive | None = None
    """With `faster_than`: `arm` needs at most this share of the other arm's steps."""

    @property
    def other(self) -> str:
        return self.beats or self.equivalent_to or self.faster_than or ""

    def claim(self, metric: str) -> str:
        """The hypothesis in words, given the name of its metric."""
        if self.equivalent_to:
            return f"{self.arm} is equivalent to {self.other} within {self.margin:g} on {metric}"
        if self.faster_than:
            return (
                f"{self.arm} reaches {self.reaches:g} on {metric} "
                f"in at most {self.step_share:g} times the steps of {self.other}"
            )
        least = f" by at least {self.by:g}" if self.by else ""
        return f"{self.arm} beats {self.other}{least} on {metric}"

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

    alpha: Annotated[Share, Field(ge=1e-6, le=0.5)] = 0.05
    """The level of the tests, for all hypotheses together."""
    improvement: Annotated[Share, Field(ge=0.5, lt=1)] = 0.75
    """The probability of improvement that a win must exceed."""
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 2000
    """The size of every bootstrap."""
    seed: Natural = 42
    """The seed of every bootstrap."""
    exclude_unstable: bool = False
    """Leave out an arm in which over 20% of seeds never beat the random baseline."""


def all_pairs(seeds: Mapping[str, int | None]) -> list[Hypothesis]:
    """What a study without hypotheses compares. Two constants leave nothing to test."""
    return [
        Hypothesis(id=f"{a} against {b}", arm=a, beats=b)
        for a, b in itertools.combinations(seeds, 2)
        if seeds[a] or seeds[b]
    ]


def least_p(hypothesis: Hypothesis, a: int | None, b: int | None, strata: int = 1) -> float:
    """The p-value of the clearest possible result with `a` and `b` seeds (None: a constant).

    `strata` counts the tasks that have training runs of their own.
    """
    arrangements = math.comb(a + b, a) if a and b else 2 ** (a or b or 0)
    sides = 1 if hypothesis.equivalent_to else 2
    return min(1.0, sides / arrangements**strata)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    adjusted = [1.0] * len(p_values)
    largest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        # Exact p-values can land on the level itself, where rounding error must not decide.
        adjusted[index] = min(1.0, float(f"{largest:.12g}"))
    return adjusted


def underpowered(
    hypotheses: Sequence[Hypothesis],
    analysis: Analysis,
    seeds: Mapping[str, int | None],
    tasks: int,
) -> list[str]:
    """A sentence for each claim whose verdict will be `too_few_seeds`, whatever the scores.

    `seeds` counts the seeds of every arm and baseline, with None for a constant.
    """
    claims = hypotheses or all_pairs(seeds)

    def best_case(at_least: int) -> list[float]:
        counts = {arm: count and max(count, at_least) for arm, count in seeds.items()}
        return holm([least_p(claim, counts[claim.arm], counts[claim.other]) for claim in claims])

    # Each seed at least doubles the arrangements, so 64 reach any level that a plan may set.
    cases = [best_case(count) for count in range(65)]
    sentences = []
    for index, claim in enumerate(claims):
        if cases[0][index] <= analysis.alpha:
            continue
        enough = next((n for n, case in enumerate(cases) if case[index] <= analysis.alpha), None)
        fix = f"{enough} seeds would do" if enough else "Two constants cannot be tested"
        if enough and tasks > 1:
            fix += f"; the {tasks} tasks do not count, since one run plays them all"
        sentences.append(
            f"{claim.id} has too few seeds: its adjusted p-value cannot fall below "
            f"{cases[0][index]:.3g}, and the level is {analysis.alpha:g}. {fix}."
        )
    return sentences
