"""The rule by which claims are judged, and whether a plan's seeds can ever satisfy it."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Count, Natural, Real, Share
from rltrials.errors import abridged
from rltrials.plan.factors import Cells, contrast
from rltrials.plan.hypotheses import Hypothesis, Score, all_pairs, pair
from rltrials.plan.task_choice import TaskChoice
from rltrials.words import capitalised

# Raise it with any correction of the statistics, so that stored summaries are made again.
ANALYSIS_VERSION = 3
NO_THRESHOLD = 0.5
REACH = 1.5
"""How far a limit's imagined run lies beyond the worst, in ranges of the runs."""
MAX_ARMS = 50
MAX_SEEDS = 1000
MAX_SCORES = 10_000
"""Seeds times tasks, in one arm."""
# By the share of seeds that has run, the one-sided p-value above which a claim is given up.
FUTILITY = {0: 1.0, 0.25: 0.70, 0.5: 0.35, 0.75: 0.15, 1: 0.05}


class _OnMeans(Hypothesis):
    """Ranks of seeds say nothing of other questions, so over questions a win is one of means."""

    @property
    def on_means(self) -> bool:
        return not self.faster_than


class Analysis(Settings):
    """The decision rule."""

    alpha: Annotated[Share, Field(ge=1e-6, le=0.5)] = 0.05
    """The level of the tests, for all hypotheses together."""
    over: Literal["seeds", "seeds_and_questions"] = "seeds"
    """What a verdict generalises over. With `seeds`, it holds only for the episodes that were
    played. For a data set the default is `seeds_and_questions`."""
    tasks: TaskChoice | None = None
    """The tasks that estimates pool, and hypotheses cover unless they choose: a list, `training`,
    `held_out` or `all`. The default is `training`, or `all` if registered before 0.3.0."""
    score: Score = "final"
    """What a run scores in a comparison that does not choose: `final` or `area`."""
    # None by default: 0.75 would cap the power at an effect of one standard deviation near 60%.
    improvement: Annotated[Share, Field(ge=0.5, lt=1)] = NO_THRESHOLD
    """The probability of improvement that a win must exceed. A registration of 0.1.0 keeps 0.75."""
    floor: Real | dict[Annotated[str, AfterValidator(normalize_key)], Real] | None = None
    """The least that a run can score on the plan's metric, or by metric, if the metric has no
    `worst`. A failed run scores this."""
    deterministic: tuple[str, ...] = ()
    """Arms that draw no random numbers, so that equal runs count as a constant and not as one
    seed."""
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 2000
    """The size of every bootstrap."""
    seed: Natural = 42
    """The seed of every bootstrap."""
    exclude_unstable: bool = False
    """Leave out an arm in which over 20% of seeds never beat the random baseline."""

    @property
    def over_questions(self) -> bool:
        return self.over == "seeds_and_questions"

    def as_judged(self, hypothesis: Hypothesis) -> Hypothesis:
        """With the rule's choices, where it makes none."""
        defaults = {"tasks": self.tasks} | ({} if hypothesis.faster_than else {"score": self.score})
        kind = _OnMeans if self.over_questions else Hypothesis
        return kind.model_validate(defaults | hypothesis.changed())

    def takes_areas(self, hypotheses: Sequence[Hypothesis]) -> bool:
        return "area" in ([self.as_judged(claim).score for claim in hypotheses] or [self.score])

    def floors(self, metric: str) -> dict[str, float]:
        """By metric, given the plan's own."""
        if isinstance(self.floor, dict):
            return self.floor
        return {} if self.floor is None else {metric: self.floor}


def least_p(
    hypothesis: Hypothesis, seeds: Sequence[int | tuple[int, ...] | None], strata: int = 1
) -> float:
    """The p-value of the clearest possible result, given the seeds of each arm that it is about.

    None stands for a constant. `strata` counts the tasks that have training runs of their own,
    and a tuple has an arm's seeds on each.
    """
    if isinstance(hypothesis, _OnMeans) and hypothesis.on_means and not any(seeds):
        return 0.0  # The questions alone are the evidence.
    strata = 1 if hypothesis.faster_than else strata  # It is judged on means over tasks.
    if is_limit := hypothesis.limit is not None:
        seeds = [*seeds, None]
    by_arm = [own if isinstance(own, tuple) else (own,) * strata for own in seeds]
    # A factor's arms are paired, the fewest seeds with the most, so that their order has no say.
    by_task = [sorted(count or 0 for count in own) for own in zip(*by_arm, strict=True)]
    pairs = (pair for own in by_task for pair in zip(own[: len(own) // 2], own[::-1], strict=False))
    arrangements = math.prod(math.comb(a + b, a) if a else 2**b for a, b in pairs)
    # A t test needs two seeds for a variance.
    if 1 in chain(*by_arm) and hypothesis.on_means:
        return 1.0
    return min(1.0, (1 if hypothesis.margin or is_limit else 2) / arrangements)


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
    cells: Cells,
    tasks_of: Callable[[Hypothesis], Sequence[str]] = lambda claim: [""],
    independent_tasks: bool = False,
    multiplier: int = 1,
    fixed: Collection[str] = (),
    label: Callable[[str], str] = str,
    judged: bool = False,
) -> list[str]:
    """Sentences on the claims whose verdict will be `too_few_seeds`, whatever the scores.

    `seeds` counts the seeds of every arm and baseline, with None for a constant. `multiplier` is
    that of the last look of a study with stages. Once the claims are `judged`, their verdicts
    say that the seeds were too few, so the sentences only add what would do.
    """
    claims = [analysis.as_judged(claim) for claim in hypotheses or all_pairs(seeds, fixed)]
    compared = [contrast(claim, cells) for claim in claims]
    tasks = [len(tasks_of(claim)) for claim in claims]
    strata = tasks if independent_tasks else [1] * len(claims)

    def best_case(at_least: int) -> list[float]:
        counts = {arm: count and max(count, at_least) for arm, count in seeds.items()}
        return holm(
            [
                multiplier * least_p(claim, [counts[arm] for arm in arms], own)
                for claim, arms, own in zip(claims, compared, strata, strict=True)
            ]
        )

    if all(p <= analysis.alpha for p in best_case(0)):
        return []
    # Each seed at least doubles the arrangements, so 64 reach any level that a plan may set.
    cases = [best_case(count) for count in range(65)]
    groups = defaultdict(list)
    for index, least in enumerate(cases[0]):
        if least > analysis.alpha:
            enough = (n for n, case in enumerate(cases) if case[index] <= analysis.alpha)
            groups[next(enough, None)].append(index)
    ids = [it.id if hypotheses else pair(*map(label, it.names)).id for it in claims]
    sentences = []
    for count, indices in groups.items():
        fix = f"{count} seeds would do" if count else "no test can compare two constants"
        if count and not independent_tasks and (most := max(tasks[i] for i in indices)) > 1:
            fix += f"; the {most} tasks do not count, since one run plays them all"
        names = abridged([ids[index] for index in indices], separator=", ")
        has, its = ("has", "its") if len(indices) == 1 else ("each have", "the")
        why = (
            f"{names} {has} too few seeds: {its} adjusted p-value cannot fall below "
            f"{min(cases[0][i] for i in indices):.3g}, and the level is {analysis.alpha:g}."
        )
        lead = f"For a verdict on {names}" if count else f"As for {names}"
        sentences.append(f"{lead}, {fix}." if judged else f"{why} {capitalised(fix)}.")
    return sentences


@dataclass(frozen=True)
class Stages:
    size: int
    seeds: tuple[int, ...]
    """In the order in which they are added."""

    @property
    def looks(self) -> int:
        return self.look_at(len(self.seeds))

    def seeds_at(self, look: int) -> tuple[int, ...]:
        """Looks are counted from 1."""
        return self.seeds[: look * self.size]

    def look_at(self, seeds: int) -> int:
        """The look that follows so many seeds."""
        return math.ceil(seeds / self.size)

    def multiplier(self, look: int) -> int:
        """What a look's p-values are multiplied by. The reciprocals of all looks sum to 1."""
        return 2 if look == self.looks else 2 * (self.looks - 1)

    def futility(self, look: int) -> float:
        share = len(self.seeds_at(look)) / len(self.seeds)
        low = max(point for point in FUTILITY if point < share)
        high = min(point for point in FUTILITY if point >= share)
        slope = (FUTILITY[high] - FUTILITY[low]) / (high - low)
        return round(FUTILITY[low] + slope * (share - low), 2)
