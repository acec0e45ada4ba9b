"""How often intervals hold the truth, and how wide they are."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from rltrials.analysis import effects, estimates, proportions
from rltrials.analysis.bootstrap import Statistic, difference_interval
from rltrials.analysis.power import simulate
from rltrials.analysis.samples import Sample
from rltrials.plan.decision_rule import Stages
from simulated.scores import (
    RULE,
    SEEDS,
    SHAPES,
    TASKS,
    UNEQUAL,
    Row,
    Tasks,
    chance,
    population,
)
from simulated.verdicts import BEATS


@cache
def truth(statistic: Statistic, shape: str) -> float:
    return float(statistic(population(shape)))


def covers(statistic: Statistic, a: Sample, b: Sample, shape: str) -> bool:
    low, high = estimates.interval(statistic, a, RULE) or (0, 0)
    return low <= truth(statistic, shape) <= high


def covers_apart(a: Sample, b: Sample, shape: str) -> bool:
    """No scores of its four tasks overlap, so the IQM is the mean of the middle two."""
    apart = replace(a, scores=a.scores + 100 * np.arange(4))
    low, high = estimates.interval(estimates.iqm, apart, RULE) or (0, 0)
    return low <= 150 <= high


def rliable_covers(a: Sample, b: Sample, shape: str) -> bool:
    low, high = estimates.rliable_band(estimates.iqm, a.scores[None], RULE)[:, 0]
    return low <= truth(estimates.iqm, shape) <= high


def difference_covers(spread: float, a: Sample, b: Sample, shape: str) -> bool:
    """The second arm has this share of the first one's spread."""
    weighted = [(1, a), (-1, replace(b, scores=spread * b.scores))]
    low, high = difference_interval(estimates.iqm, weighted, RULE) or (1, 1)
    return low <= (1 - spread) * truth(estimates.iqm, shape) <= high


def shift_covers(a: Sample, b: Sample, shape: str) -> bool:
    low, high = effects.of_ranks(a.shifted(1), b, 0, RULE, RULE.alpha).ci
    return low <= 1 <= high


def improvement_covers(a: Sample, b: Sample, shape: str) -> bool:
    low, high = effects.probability_interval(a.shifted(1), b, 0, RULE, RULE.alpha)
    return low <= true_improvement(shape) <= high


def covers_after_stages(a: Sample, b: Sample, shape: str) -> bool:
    """Like arms, with stages of five seeds up to twice as many as the column has."""
    both = Sample(np.concatenate([a.scores, b.scores]))
    rival = Sample(Tasks().draw(shape, (len(both.scores),), chance(a)))
    stages = Stages(5, tuple(range(len(both.scores))))
    look = simulate([BEATS], {"a": both, "b": rival}, RULE, stages)[0].look
    kept, multiplier = both.first(5 * look), stages.multiplier(look)
    low, high = estimates.interval(estimates.iqm, kept, RULE, multiplier=multiplier)
    return low <= truth(estimates.iqm, shape) <= high


@cache
def true_improvement(shape: str) -> float:
    scores = population(shape)[:, 0]
    return float(np.searchsorted(scores, scores + 1).mean() / len(scores))


def profile_covers(a: Sample, b: Sample, shape: str) -> bool:
    band = proportions.profile(a, population(shape)[20_000])
    return band.low[0] <= 0.8 <= band.high[0]


def coverage_rows() -> Iterator[Row]:
    for name, tasks in TASKS.items():
        yield Row(f"IQM, {name}", partial(covers, estimates.iqm), tasks, 0.93)
        yield Row(f"Mean, {name}", partial(covers, estimates.mean), tasks, 0.92)
        yield Row(f"Median difference, {name}", shift_covers, tasks, 0.95)
        yield Row(f"Probability of improvement, {name}", improvement_covers, tasks, 0.92)
    yield Row("IQM, unequal counts", partial(covers, estimates.iqm), UNEQUAL, 0.93)
    yield Row("Mean, unequal counts", partial(covers, estimates.mean), UNEQUAL, 0.92)
    # These miss the IQM's target of 93%, as any mean does whose runs have shown no failure yet.
    for name, separate in (("linked", False), ("separate", True)):
        yield Row(f"IQM, four {name} tasks that lie apart", covers_apart, Tasks(4, separate))
    yield Row("IQM after stages, of up to twice the seeds", covers_after_stages, at_least=0.93)
    yield Row("Difference of IQMs", partial(difference_covers, 1), at_least=0.93)
    yield Row("Difference of IQMs, one arm steady", partial(difference_covers, 0.1), at_least=0.93)
    yield Row("Performance profile", profile_covers, at_least=0.95)
    yield Row("rliable's interval of the IQM, linked tasks", rliable_covers, TASKS["linked tasks"])


def width_table(trials: int) -> Iterator[tuple[str, float, float]]:
    """Beside the interval of rltrials 0.2, which had half the degrees of freedom and no cut."""
    older = replace(estimates.iqm, freedom=1 / 2, central=False)
    title = "Median width of an IQM's interval in SD (and against 0.2), at 5 / 10 / 20 seeds"
    print(f"\n| {title} | {' | '.join(SHAPES)} |\n|---|{'--:|' * len(SHAPES)}")
    for name, tasks in TASKS.items():
        cells = []
        for shape in SHAPES:
            found = []
            for seeds in SEEDS:
                scores = tasks.draw(shape, (trials, seeds), np.random.default_rng(seeds))
                new, old = (
                    np.median(np.ptp(estimates.band(it, scores, tasks.separate, RULE), axis=0))
                    for it in (estimates.iqm, older)
                )
                found.append(f"{new:.2f} ({new / old:.0%})")
                if tasks.count == 1 and seeds == 5:
                    yield f"Width, {shape}", new / old, 0.6
            cells.append(" / ".join(found))
        print(f"| {name.capitalize()} | {' | '.join(cells)} |", flush=True)
