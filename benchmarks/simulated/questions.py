"""How often a verdict on a limit, on an area or on held-out tasks is false."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

from rltrials.analysis.area import areas
from rltrials.analysis.estimates import UNBOUNDED
from rltrials.analysis.power import simulate
from rltrials.analysis.samples import Array, Sample
from rltrials.analysis.scores import ArmScores
from rltrials.plan.hypotheses import Hypothesis
from rltrials.plan.task_choice import HeldOut
from simulated.faults import TABLE
from simulated.scores import RULE, TASKS, Row, Tasks
from simulated.verdicts import BEATS, MARGIN, NON_INFERIOR, WINS, verdict

AT_LEAST = Hypothesis(id="H", arm="a", at_least=0)
SIDES = {"at_most": -1, "at_least": 1}
"""The skewed scores have their long tail above, and those with rare failures have it below."""
EARLY, LATE = np.array([4, 5, 5, 6]), np.array([0, 2, 8, 10])
"""Two curves with the same area."""
Question = partial(Row, at_most=0.05, on_every_shape=True)


def limit_verdict(side: int, scores: Sample, spare: float = 0) -> str:
    """Where the true mean keeps to the limit with so much to spare."""
    sample = replace(scores, scores=side * scores.scores + spare)
    return simulate([AT_LEAST], {"a": sample}, RULE)[0].verdict


def passes_plain_t(side: int, a: Sample, b: Sample, shape: str) -> bool:
    scores = side * a.scores[:, 0]
    return bool(scores.mean() >= stats.t.ppf(0.95, len(scores) - 1) * stats.sem(scores))


def curves(steps: Array, scores: Array) -> ArmScores:
    names, fine = list(map(str, range(len(scores)))), np.zeros((len(scores), 1), bool)
    own = [(steps, scores)]
    return ArmScores(
        names, [""], steps, scores[:, None], own, 0, fine, fine, False, {"": UNBOUNDED}, False
    )


def area_verdict(claim: Hypothesis, a: Sample, b: Sample, loss: float = 0) -> str:
    """The tasks stand for four snapshots. `b` has four more in between, which lie far lower."""
    finer = np.repeat(b.scores + LATE, 2, axis=1) - [5, 0] * 4
    steps = np.arange(1, 9) * 100
    arms = {"a": curves(steps[1::2], a.scores + EARLY - loss), "b": curves(steps, finer)}
    scored = areas(arms, 1, TABLE).arms
    return verdict(claim, scored["a"].sample(), scored["b"].sample())


def held_out_verdict(a: Sample, b: Sample) -> str:
    """`a` is far better on the three tasks that it trains on, and no better on the other two."""
    chosen = HeldOut({"a": "34", "b": "34"}).chosen("held_out", "01234")
    columns = list(map(int, chosen))
    better = a.scores + np.array([5, 5, 5, 0, 0])
    return verdict(BEATS, Sample(better[:, columns]), Sample(b.scores[:, columns]))


def question_rows() -> Iterator[Row]:
    for claim, side in SIDES.items():
        for name, tasks in TASKS.items():
            yield Question(
                f"Limit, {claim}, with the mean at it, {name}",
                lambda a, b, _, side=side: limit_verdict(side, a) == "within_limit",
                tasks,
            )
        yield Question(
            f"Limit, {claim}, found to be broken with the mean at it",
            lambda a, b, _, side=side: limit_verdict(side, a) == "beyond_limit",
        )
        yield Row(f"Limit, {claim}, by a plain t test", partial(passes_plain_t, side))
    yield Question(
        "Area, win, equal areas under unlike curves",
        lambda a, b, _: area_verdict(BEATS, a, b) in WINS,
        Tasks(4),
    )
    yield Question(
        "Area, non-inferiority at the margin",
        lambda a, b, _: area_verdict(NON_INFERIOR, a, b, MARGIN) == "non_inferior",
        Tasks(4),
    )
    yield Question(
        "Held-out tasks, win by an arm that is better only in training",
        lambda a, b, _: held_out_verdict(a, b) in WINS,
        TASKS["linked tasks"],
    )


def limit_power_rows() -> Iterator[Row]:
    for spare in (2, 3, 4):
        yield Row(
            f"Limit, at_most, {spare} SD to spare",
            lambda a, b, _, spare=spare: limit_verdict(-1, a, spare) == "within_limit",
        )
