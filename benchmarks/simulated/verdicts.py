"""How often each type of verdict is false."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from rltrials.analysis.power import simulate
from rltrials.analysis.samples import Sample
from rltrials.analysis.steps_to_threshold import StepsToThreshold
from rltrials.analysis.verdicts import decide, score_evidence, step_evidence
from rltrials.plan.hypotheses import Hypothesis
from simulated.scores import RULE, TASKS, UNEQUAL, Row, Tasks, population

BEATS = Hypothesis(id="H", arm="a", beats="b")
MARGIN = 1.5
EQUIVALENT = Hypothesis(id="H", arm="a", equivalent_to="b", margin=MARGIN)
NON_INFERIOR = Hypothesis(id="H", arm="a", non_inferior_to="b", margin=MARGIN)
FASTER = Hypothesis(id="H", arm="a", faster_than="b", reaches=1, step_share=0.5)
INTERACTION = Hypothesis(id="H", interaction=("x", "y"))
WINS = ("better", "worse")


def verdict(claim: Hypothesis, a: Sample, b: Sample) -> str:
    return simulate([claim], {"a": a, "b": b}, RULE)[0].verdict


def wider(sample: Sample, shape: str) -> Sample:
    """Four times the spread, and shifted so that it beats the original half of the time."""
    return Sample(4 * sample.scores + even_shift(shape), False, sample.independent_tasks)


@cache
def even_shift(shape: str) -> float:
    scores = population(shape)[50::100, 0]
    return float(np.median(scores[:, None] - 4 * scores))


def false_interaction(a: Sample, b: Sample, shape: str) -> bool:
    """Two tasks of each arm stand for the four cells, with main effects added."""
    cells = [
        Sample(arm.scores[:, [task]], failed=arm.lost[:, [task]], true_floor=arm.true_floor)
        for arm in (a, b)
        for task in (0, 1)
    ]
    weighted = [
        (w, cell.shifted(n)) for n, (w, cell) in enumerate(zip((1, -1, -1, 1), cells, strict=True))
    ]
    return decide([score_evidence(INTERACTION, weighted, RULE)], RULE)[0].verdict == "interaction"


def falsely_faster(a: Sample, b: Sample, shape: str) -> bool:
    """`a` needs just the claimed share of the steps, and half of the runs of `b` are censored."""
    budget = 1000 * math.exp(np.median(population(shape)) / 2)
    steps = (500 * np.exp(a.scores[:, 0] / 2), 1000 * np.exp(b.scores[:, 0] / 2))
    arms = (
        StepsToThreshold(np.where((own <= budget) & ~lost, own, np.inf), budget, lost)
        for own, lost in zip(steps, (a.lost[:, 0], b.lost[:, 0]), strict=True)
    )
    return decide([step_evidence(FASTER, *arms, RULE)], RULE)[0].verdict == "better"


def one_bad_task(a: Sample) -> Sample:
    """The mean over four tasks falls by twice the margin."""
    return Sample(a.scores - [0, 0, 0, 8 * MARGIN])


def verdict_rows() -> Iterator[Row]:
    for name, tasks in (TASKS | {"unequal counts": UNEQUAL}).items():
        yield Row(
            f"Win, like arms, {name}", lambda a, b, _: verdict(BEATS, a, b) in WINS, tasks, 0, 0.05
        )
        yield Row(
            f"Win, 4 times the spread, {name}",
            lambda a, b, shape: verdict(BEATS, wider(a, shape), b) in WINS,
            tasks,
            at_most=0.075,
        )
    yield Row(
        "Win against a constant",
        lambda a, _, shape: verdict(BEATS, a, Sample(population(shape)[[50_000]], True)) in WINS,
        at_most=0.05,
    )
    yield Row(
        "Equivalence, one bad task of four",
        lambda a, b, _: verdict(EQUIVALENT, one_bad_task(a), b) == "equivalent",
        Tasks(4),
        at_most=0.05,
    )
    for name, claim in (("Equivalence", EQUIVALENT), ("Non-inferiority", NON_INFERIOR)):
        yield Row(
            f"{name} at the margin",
            lambda a, b, _, claim=claim: (
                verdict(claim, a.shifted(-MARGIN), b) == claim.supported_by
            ),
            at_most=0.05,
        )
    yield Row("Interaction", false_interaction, Tasks(2, True), at_most=0.05)
    yield Row("Step ratio at the boundary", falsely_faster, at_most=0.05)
