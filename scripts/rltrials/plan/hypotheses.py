"""What a study claims in advance."""

import itertools
from collections.abc import Collection, Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import NonNegative, Positive, Real
from rltrials.plan.task_choice import TaskChoice
from rltrials.storage.stats import Verdict

# Each kind of claim, with the keys that go with it.
CLAIMS = {
    "beats": ("by",),
    "equivalent_to": ("margin",),
    "non_inferior_to": ("margin",),
    "faster_than": ("reaches", "step_share"),
    "at_most": (),
    "at_least": (),
    "interaction": (),
}
RIVALS = ("beats", "equivalent_to", "non_inferior_to", "faster_than")
"""The claims that name another arm or level."""

Score = Annotated[Literal["final", "area"], BeforeValidator(normalize_key)]


class Hypothesis(Settings):
    """One claim about an `arm`, about a `level` of a `factor`, or of an `interaction`."""

    id: str
    """Its name in the report."""
    arm: str = ""
    """The arm that the claim is about."""
    factor: str = ""
    """In place of `arm`, for a main effect: the factor whose levels are compared."""
    level: str = ""
    """With `factor`: the level that the claim is about."""
    metric: Annotated[str, AfterValidator(normalize_key)] | None = None
    """The metric of this claim, if it is not the plan's."""
    tasks: TaskChoice | None = None
    """The tasks of this claim: a list, or `training`, `held_out` or `all`. By default, those of
    `analysis.tasks`."""
    score: Score | None = None
    """A run's `final` score, or the `area`, its mean over snapshots. By default,
    `analysis.score`."""
    beats: str | None = None
    """An arm, baseline or level that this one scores better than."""
    by: NonNegative = 0.0
    """With `beats`: the least effect that counts, in the metric's units."""
    equivalent_to: str | None = None
    """An arm, baseline or level whose mean differs from this one's by less than the `margin`."""
    non_inferior_to: str | None = None
    """An arm, baseline or level whose mean is not better than this one's by the `margin`."""
    margin: Positive | None = None
    """With `equivalent_to` or `non_inferior_to`: the largest difference that does not matter."""
    faster_than: str | None = None
    """An arm that needs more steps than `arm` to reach a score."""
    reaches: Real | None = None
    """With `faster_than`: the score to reach."""
    step_share: Positive | None = None
    """With `faster_than`: `arm` needs at most this share of the other arm's steps."""
    at_most: Real | None = None
    """A limit that the arm's mean stays below, such as that of a cost."""
    at_least: Real | None = None
    """A limit that the arm's mean stays above."""
    interaction: tuple[str, ...] | dict[str, tuple[str, str]] = ()
    """Factors whose effects depend on each other. For one with more than two levels, name the two
    to compare, as in `{norm: [raw, scaled], rate: [low, high]}`."""

    @property
    def subject(self) -> str:
        return self.arm or self.level

    @property
    def other(self) -> str:
        return self.beats or self.equivalent_to or self.non_inferior_to or self.faster_than or ""

    @property
    def limit(self) -> float | None:
        """That of a claim about one arm alone."""
        return self.at_least if self.at_most is None else self.at_most

    def sign(self, of_metric: int) -> int:
        """The factor that makes higher scores speak for it, given the metric's own."""
        if self.limit is None:
            return of_metric
        return 1 if self.at_most is None else -1

    @property
    def on_means(self) -> bool:
        """Whether it is judged on means. A claim that one arm beats another is judged on ranks."""
        return self.margin is not None or self.limit is not None or not self.arm

    @property
    def supported_by(self) -> Verdict:
        if self.interaction:
            return "interaction"
        if self.limit is not None:
            return "within_limit"
        if self.margin:
            return "equivalent" if self.equivalent_to else "non_inferior"
        return "better"

    @property
    def names(self) -> tuple[str, str]:
        """What the two sides are called in a sentence."""
        if self.interaction:
            first, *others = self.interaction
            return first, " and ".join(others)
        if self.limit is not None:
            return self.arm, f"{self.limit:g}"
        prefix = f"{self.factor}=" if self.factor else ""
        return prefix + self.subject, prefix + self.other

    @property
    def most_steps(self) -> str:
        """`step_share` in words, up to the other arm's name."""
        share = self.step_share
        return "no more steps than" if share == 1 else f"at most {share:g} times the steps of"

    def is_settled_by(self, least: float, most: float) -> bool:
        """Whether the bounds of a score decide it before any run."""
        if self.at_most is not None:
            return not least <= self.at_most < most
        if self.at_least is not None:
            return not least < self.at_least <= most
        return (self.margin or 0) > most - least

    def labelled(self, labels: Mapping[str, str]) -> Self:
        """A copy only to be put in words, with labels in place of its names."""
        names = {key: getattr(self, key) for key in ("arm", "factor", "level", *RIVALS)}
        changes = {key: labels.get(name, name) for key, name in names.items()}
        factors = tuple(labels.get(name, name) for name in self.interaction)
        return self.model_copy(update=changes | {"interaction": factors})

    def claim(self, metric: str) -> str:
        """The hypothesis in words, given the words for what it measures."""
        a, b = self.names
        if self.interaction:
            return f"the effect of {a} on {metric} depends on {b}"
        if self.limit is not None:
            side = "at least" if self.at_most is None else "at most"
            return f"{a} scores {side} {b} on mean {metric}"
        if self.equivalent_to:
            return f"{a} is equivalent to {b} within {self.margin:g} on {metric}"
        if self.non_inferior_to:
            return f"{a} is non-inferior to {b} within {self.margin:g} on {metric}"
        if self.faster_than:
            return f"{a} reaches {self.reaches:g} on {metric} in {self.most_steps} {b}"
        least = f" by at least {self.by:g}" if self.by else ""
        return f"{a} beats {b}{least} on {metric}"

    @model_validator(mode="after")
    def _is_one_claim(self) -> Self:
        claims = [claim for claim in CLAIMS if getattr(self, claim) not in (None, "", (), {})]
        if len(claims) != 1:
            raise ValueError(f"{self.id} needs exactly one of {', '.join(CLAIMS)}")
        for key in CLAIMS[claims[0]]:
            if getattr(self, key) is None:
                raise ValueError(f"{self.id} uses {claims[0]}, which needs {key}")
        for key in self.changed().keys() - CLAIMS[claims[0]]:
            if fitting := [claim for claim, keys in CLAIMS.items() if key in keys]:
                raise ValueError(
                    f"{self.id} sets {key}, which only goes with {' or '.join(fitting)}"
                )
        if self.faster_than and self.score:
            raise ValueError(f"{self.id} uses faster_than, which counts steps. Take `score` out")
        return self

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        given = [key for key in ("arm", "factor", "level") if getattr(self, key)]
        if self.interaction:
            if given or len(set(self.interaction)) < max(len(self.interaction), 2):
                raise ValueError(
                    f"{self.id} needs two or more different factors under interaction, and no arm, "
                    "factor or level"
                )
        elif given not in (["arm"], ["factor", "level"]):
            raise ValueError(f"{self.id} needs either an arm, or a factor and its level")
        elif self.other == self.subject:
            raise ValueError(f"{self.id} compares {self.subject!r} with itself")
        elif self.factor and self.faster_than:
            raise ValueError(f"{self.id} uses faster_than, which compares two arms, not levels")
        elif self.factor and self.limit is not None:
            raise ValueError(f"{self.id} sets a limit, which is about one `arm`, not a level")
        return self


def pair(a: str, b: str) -> Hypothesis:
    return Hypothesis(id=f"{a} against {b}", arm=a, beats=b)


def all_pairs(seeds: Mapping[str, int | None], fixed: Collection[str] = ()) -> list[Hypothesis]:
    """What a study without hypotheses compares. Of two constants, one must be a `fixed` model."""
    pairs = itertools.combinations(seeds, 2)
    return [pair(a, b) for a, b in pairs if seeds[a] or seeds[b] or a in fixed or b in fixed]
