"""On drawn studies of every kind, a verdict is what its interval says, and names do not matter."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from rltrials.analysis.comparisons import compare, take_look
from rltrials.analysis.counted import Counted
from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.sentences import stated_effect
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis, Stages
from rltrials.plan.hypotheses import Hypothesis, pair

CELLS = {x + y: {"x": x, "y": y} for x in "ab" for y in "cd"}
STEPS, QUESTIONS, FLOOR = 6, 8, -6.0
PASSING_LATE = (139, 255, 790, 826)
"""Studies in which a claim passes on an earlier look's scores, once another has closed."""


class Drawn:
    """Four arms of two factors and a constant, with ties, failures, stages and questions."""

    def __init__(self, seed):
        random = self.random = np.random.default_rng(seed)
        self.sign, tasks = self.pick(1, -1), self.pick(1, 1, 2, 3)
        size, looks = self.pick((3, 1), (5, 1), (7, 1), (10, 1), (4, 3), (5, 2), (5, 3))
        shape = (len(CELLS), size * looks, tasks)
        spreads = random.choice([0.3, 1, 1, 2], (len(CELLS), 1, 1))
        finals = random.normal(size=shape) * spreads + random.uniform(0, 4, (len(CELLS), 1, 1))
        grain = self.pick(1e-6, 1e-6, 0.1, 1)
        self.curves = grain * np.round(finals[..., None] * np.linspace(0.2, 1, STEPS) / grain)
        self.curves = self.curves.clip(FLOOR, self.pick(99, 99, 3))
        self.failed = random.random(shape) < self.pick(0, 0, 0.08)
        self.curves[self.failed, -1] = FLOOR
        self.noise = random.normal(0, 0.3, (len(CELLS), tasks, QUESTIONS))
        names = [f"t{index}" for index in range(tasks)]
        self.over_questions = self.pick(False, False, False, True)
        self.design = Design(
            metric="score",
            metrics={"score": Metric("Score", self.sign < 0)},
            arms=list(CELLS),
            baselines=["fixed"],
            seeds={},
            hypotheses=[self.claim(f"H{n}") for n in range(self.pick(0, 1, 2, 3, 5, 5))],
            analysis=Analysis(
                alpha=self.pick(0.05, 0.05, 0.2),
                improvement=self.pick(0.5, 0.5, 0.75),
                resamples=100,
                over="seeds_and_questions" if self.over_questions else "seeds",
            ),
            registration="registered",
            independent_tasks=self.pick(False, True),
            cells=CELLS,
            stages=Stages(size, tuple(range(size * looks))) if looks > 1 else None,
            questions={task: list(map(str, range(QUESTIONS))) for task in names},
            true_floors=self.pick([], [("score", task) for task in names]),
        )
        if seed % 3 == 2:  # Bounds that the scores reach.
            ends = sorted(self.sign * end for end in (self.curves.min(), self.curves.max()))
            self.design = replace(self.design, limits={"score": tuple(ends)})

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def claim(self, name):
        a, b = self.random.permutation(list(CELLS))[:2].tolist()
        rival, size = self.pick(b, b, b, "fixed"), self.pick(0.5, 1, 2)
        keys = self.pick(
            {"arm": a, "beats": rival},
            {"arm": a, "beats": rival},
            {"arm": a, "beats": rival, "by": size},
            {"arm": a, "equivalent_to": rival, "margin": size},
            {"arm": a, "non_inferior_to": rival, "margin": size},
            {"arm": a, "faster_than": b, "reaches": self.sign, "step_share": size},
            {"factor": "x", "level": a[0], "beats": "ab"[a[0] == "a"], "by": self.pick(0, size)},
            {"interaction": ["x", "y"]},
            {"arm": a, self.pick("at_most", "at_least"): self.sign * size},
        )
        if "faster_than" not in keys and not self.over_questions:
            keys["score"] = self.pick("final", "final", "area")
        return Hypothesis(id=name, **keys)

    def tables(self, seeds, tasks=None, order=list):
        rows, episodes = [], []
        for (arm, seed, task), failed in np.ndenumerate(self.failed):
            if seed < seeds[name := list(CELLS)[arm]]:
                run, curve = (
                    [name, seed, f"t{tasks[task] if tasks else task}"],
                    self.curves[arm, seed, task],
                )
                rows += [
                    [*run, step, self.sign * score, failed and step == STEPS]
                    for step, score in enumerate(curve, 1)
                ]
                answers = [] if failed else self.sign * (curve[-1] + self.noise[arm, task])
                episodes += [[*run, index, score, 0] for index, score in enumerate(answers)]
        for task in self.design.questions:
            rows.append(["fixed", None, task, 0, self.sign, 0])
            episodes += [["fixed", None, task, index, self.sign, 0] for index in range(QUESTIONS)]
        return [
            ScoreTable.from_study(
                [["arm", "seed", "task", key, "score", "run_failed"], *order(table)], Path(key)
            )
            for key, table in (("step", rows), ("episode", episodes))
        ]

    def comparisons(self):
        """Those of each look."""
        stages, look = self.design.stages, None
        seeds = dict.fromkeys(CELLS, stages.size if stages else len(self.failed[0]))
        if not stages:
            yield from compare(Counted.of(*self.tables(seeds), self.design), ())
        while stages and (not look or look.continuing):
            rows, episodes = self.tables(seeds)
            look = take_look(rows, self.design, look, episodes)
            seeds |= dict.fromkeys(look.continuing, (look.number + 1) * stages.size)
            yield from look.comparisons


def implied(claim, of, low, high, sign):
    """The verdict that a reader takes from an interval."""
    if of == "step_ratio":
        slower = low > max(1, claim.step_share)
        return "better" if high <= claim.step_share else "worse" if slower else None
    if of == "probability_of_improvement":
        return "better" if low > 0.5 else "worse" if high < 0.5 else None
    if claim.limit is not None:
        within = high <= claim.limit if claim.at_least is None else low >= claim.limit
        return "within_limit" if within else None if low <= claim.limit <= high else "beyond_limit"
    low, high = sorted((sign * low, sign * high))
    if claim.interaction:
        return None if low <= 0 <= high else "interaction"
    if high < -(claim.margin or 0):
        return "worse"
    if claim.non_inferior_to:
        return "non_inferior" if low > -claim.margin else None
    if low > (claim.margin or claim.by):
        return "better"
    return "equivalent" if claim.margin and max(-low, high) < claim.margin else None


def as_printed(entry):
    text = stated_effect(entry).ends
    assert text in entry.sentence
    if " to " not in text:
        assert re.search(r"(no interval|no \w+ end|no finite value), as |rare run", entry.sentence)
    text = re.sub(
        r"just (above|below) (\S+)",
        lambda it: str(float(it[2]) + (1e-9 if it[1] == "above" else -1e-9)),
        text,
    )
    text = re.sub("^at least (.*)", r"\1 to inf", text).replace("at most", "-inf to")
    return map(float, {"": "-inf to inf", "infinite": "inf to inf"}.get(text, text).split(" to "))


def check(entry, claim, sign):
    effect = entry.effect
    verdict = None if entry.verdict in ("inconclusive", "too_few_seeds") else entry.verdict
    low, high = effect.ci or (None, None)
    unbounded = math.inf if effect.of == "step_ratio" else -math.inf
    stored = unbounded if low is None else low, math.inf if high is None else high
    for ends in (stored, as_printed(entry)):
        assert implied(claim, effect.of, *ends, sign) == verdict, entry.sentence
    assert effect.value is None or stored[0] <= effect.value <= stored[1], entry.sentence
    if entry.difference_of == "iqm" and not (claim.by or claim.faster_than):
        ends = entry.probability_of_improvement_ci
        assert implied(claim, "probability_of_improvement", *ends, 1) == verdict, entry.sentence


def test_no_interval_contradicts_its_verdict():
    seen = set()
    for drawn in map(Drawn, [*range(100), *PASSING_LATE]):
        claims = {claim.id: claim for claim in drawn.design.hypotheses}
        for entry in filter(lambda it: it.tested, drawn.comparisons()):
            check(entry, claims.get(entry.id) or pair(entry.a, entry.b), drawn.sign)
            if entry.effect.of == "mean" and entry.effect.ci:
                least, most = drawn.design.limits_on("score", "")
                assert least <= entry.effect.ci[0] <= entry.effect.ci[1] <= most
            seen |= {entry.effect.of, entry.verdict}
            seen |= {"late"} if entry.status == "decided" and entry.p_look != entry.look else set()
    assert seen >= {"late", "equivalent", "interaction", "step_ratio", "probability_of_improvement"}


def numbers(tree, path=()):
    if isinstance(tree, dict | list | tuple):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from numbers(value, (*path, key))
    elif isinstance(tree, float):
        yield path, tree


def test_the_names_of_tasks_and_the_order_of_rows_and_arms_change_no_number(studies=12):
    for seed in range(studies):
        drawn = Drawn(1000 + seed)
        design, seeds = replace(drawn.design, stages=None), dict.fromkeys(CELLS, 7)
        if not design.hypotheses:
            continue
        before = summarise(*drawn.tables(seeds), design)
        tasks = list(range(len(design.questions)))[::-1]
        back = {f"t{new}": f"t{old}" for old, new in enumerate(tasks)}
        tables = drawn.tables(seeds, tasks, reversed)
        after = summarise(*tables, replace(design, arms=design.arms[::-1]))
        old, new = (dict(numbers(it.model_dump(exclude={"paired"}))) for it in (before, after))
        new = {tuple(back.get(key, key) for key in path): value for path, value in new.items()}
        assert new == pytest.approx(old, rel=1e-12, abs=1e-12), seed


@pytest.mark.parametrize("seed", range(3))
def test_a_win_has_the_shifts_that_the_exact_rank_test_does_not_reject(study, seed):
    a, b = np.random.default_rng(seed).normal([[1.5], [0]], 1, (2, 12))
    (entry,) = study({"a": a.tolist(), "b": b.tolist()}).comparisons
    differences = np.sort(np.subtract.outer(a, b).ravel())
    # The tables of Mann and Whitney leave out 37 at each end, and the guard may want a few more.
    assert stats.mannwhitneyu(a - differences[37] + 1e-9, b, method="exact").pvalue <= 0.05
    assert stats.mannwhitneyu(a - differences[37] - 1e-9, b, method="exact").pvalue > 0.05
    low, high = entry.effect.ci
    assert entry.effect.value == np.median(differences)
    assert (
        differences[28] <= low <= differences[37] and differences[-38] <= high <= differences[-29]
    )
