"""How often verdicts are false where runs diverge, or are copies of each other."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rltrials.analysis.copies import counting_once
from rltrials.analysis.design import Design
from rltrials.analysis.samples import Sample
from rltrials.analysis.scores import ArmScores
from rltrials.plan.hypotheses import Hypothesis
from simulated.scores import (
    RULE,
    Row,
    Tasks,
    chance,
)
from simulated.verdicts import (
    BEATS,
    EQUIVALENT,
    MARGIN,
    NON_INFERIOR,
    WINS,
    false_interaction,
    falsely_faster,
    verdict,
)

FLOOR = -7.5
"""A fifth of the seeds at this floor cost an arm the margin."""
TABLE = Design("score", {}, ["a"], [], None, [], RULE, "exploratory")
Fault = Callable[[Sample], Sample]


def diverging(sample: Sample, share: float, floor: float | None = FLOOR) -> Sample:
    """With no floor, a failed run stands at the worst score seen, as in a study."""
    failed = chance(sample).random(sample.scores.shape) < share
    scores = np.where(failed, sample.scores.min() if floor is None else floor, sample.scores)
    return replace(sample, scores=scores, failed=failed, true_floor=floor is not None)


def copied(sample: Sample, runs: int | None = None) -> Sample:
    """Each seed is one of so many runs, or of half as many. They count as in a table."""
    seeds, tasks = sample.scores.shape
    scores = sample.scores[chance(sample).integers(runs or seeds // 2, size=seeds)]
    names, step, fine = list(map(str, range(seeds))), np.ones(1), np.zeros((seeds, tasks), bool)
    curves = [(step, scores[:, [task]]) for task in range(tasks)]
    arm = ArmScores(names, [], step, scores[..., None], curves, 0, fine, fine, False, {}, False)
    repeats = counting_once({"a": arm}, TABLE).repeats.get("a", {})
    return replace(sample, scores=scores[[name not in repeats for name in names]])


def rows_with(name: str, ours: Fault, theirs: Fault) -> Iterator[Row]:
    """A false verdict of each type, where the arms have these faults."""

    def margin_claim(claim: Hypothesis, a: Sample, b: Sample, shape: str) -> bool:
        return verdict(claim, ours(a).shifted(-MARGIN), theirs(b)) == claim.supported_by

    def of_both(holds: Callable[[Sample, Sample, str], bool], a: Sample, b: Sample, shape: str):
        return holds(ours(a), theirs(b), shape)

    for kind, holds, tasks in (
        ("Win", partial(of_both, lambda a, b, _: verdict(BEATS, a, b) in WINS), Tasks()),
        ("Equivalence", partial(margin_claim, EQUIVALENT), Tasks()),
        ("Non-inferiority", partial(margin_claim, NON_INFERIOR), Tasks()),
        ("Interaction", partial(of_both, false_interaction), Tasks(2, True)),
        ("Step ratio", partial(of_both, falsely_faster), Tasks()),
    ):
        yield Row(f"{kind}, {name}", holds, tasks, at_most=0.05)


def fault_rows() -> Iterator[Row]:
    for name, floor in (("a known floor", FLOOR), ("no floor", None)):
        fault = partial(diverging, share=0.3, floor=floor)
        yield from rows_with(f"30% of both arms diverge, {name}", fault, fault)
    yield from rows_with("each seed is one of half as many runs", copied, copied)
    yield from rows_with("one arm is one run", partial(copied, runs=1), lambda sample: sample)
    # Studies that see no failure cannot allow for one, so the second share has no target.
    for share, most in ((0.5, 0.05), (0.2, 1)):
        for name, claim in (("Equivalence", EQUIVALENT), ("Non-inferiority", NON_INFERIOR)):
            yield Row(
                f"{name}, {share:.0%} of one arm diverge, which costs it the margin or more",
                lambda a, b, _, claim=claim, share=share: (
                    verdict(claim, diverging(a, share), b) == claim.supported_by
                ),
                at_most=most,
            )
