"""How often intervals and verdicts are wrong, on simulated studies whose truth is known.

    python benchmarks/calibration.py [TRIALS]

Every study goes through the functions that analyse a real one. The run fails if a rate misses its
target by more than three standard errors. A row without a target is there for comparison.
"""

import itertools
import json
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import stats

from rltrials.analysis import estimates, proportions
from rltrials.analysis.bootstrap import Statistic, percentile_interval, resample, stretched_interval
from rltrials.analysis.copies import counting_once
from rltrials.analysis.design import Design
from rltrials.analysis.estimates import UNBOUNDED
from rltrials.analysis.power import Scenario, simulate
from rltrials.analysis.samples import Array, Sample
from rltrials.analysis.scores import ArmScores
from rltrials.analysis.steps_to_threshold import StepsToThreshold
from rltrials.analysis.verdicts import decide, score_evidence, step_evidence
from rltrials.plan.decision_rule import Analysis, Stages
from rltrials.plan.hypotheses import Hypothesis

RULE = Analysis()
SEEDS = (5, 10, 20)
STAGES = Stages(5, tuple(range(20)))
BEATS = Hypothesis(id="H", arm="a", beats="b")
MARGIN = 1.5
EQUIVALENT = Hypothesis(id="H", arm="a", equivalent_to="b", margin=MARGIN)
NON_INFERIOR = Hypothesis(id="H", arm="a", non_inferior_to="b", margin=MARGIN)
FASTER = Hypothesis(id="H", arm="a", faster_than="b", reaches=1, step_share=0.5)
INTERACTION = Hypothesis(id="H", interaction=("x", "y"))
WINS = ("better", "worse")
FLOOR = -7.5
"""A fifth of the seeds at this floor cost an arm the margin."""
TABLE = Design("score", {}, ["a"], [], None, [], RULE, "exploratory")


def two_modes(z: Array, failure_rate: float) -> Array:
    """A run fails or succeeds, and the modes lie eight of their standard deviations apart."""
    share = np.clip(stats.norm.cdf(z), 1e-12, 1 - 1e-12)
    fine = share > failure_rate
    within = np.where(fine, (share - failure_rate) / (1 - failure_rate), share / failure_rate)
    scores = fine - (1 - failure_rate) + stats.norm.ppf(within) / 8
    return scores / math.sqrt(failure_rate * (1 - failure_rate) + 1 / 64)


# Each turns standard normal draws into scores with mean 0 and standard deviation 1.
SHAPES: dict[str, Callable[[Array], Array]] = {
    "normal": lambda z: z,
    "skewed": lambda z: -stats.norm.logsf(z) - 1,
    "bimodal": partial(two_modes, failure_rate=0.5),
    "rare failure": partial(two_modes, failure_rate=0.2),
}
UNSEEN = "rare failure"
"""No target holds for it, since few seeds often miss the failures altogether."""


@dataclass(frozen=True)
class Tasks:
    count: int = 1
    separate: bool = False

    def draw(self, shape: str, size: tuple[int, ...], random: np.random.Generator) -> Array:
        """Linked tasks share half of their variance."""
        own, shared = random.normal(size=(*size, self.count)), random.normal(size=(*size, 1))
        return SHAPES[shape](own if self.separate else (own + shared) / math.sqrt(2))


TASKS = {"one task": Tasks(), "linked tasks": Tasks(5), "separate tasks": Tasks(5, True)}


@cache
def population(shape: str) -> Array:
    return np.sort(SHAPES[shape](stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)))[:, None]


@cache
def truth(statistic: Statistic, shape: str) -> float:
    return float(statistic(population(shape)))


def covers(statistic: Statistic, a: Sample, b: Sample, shape: str) -> bool:
    low, high = estimates.interval(statistic, a, RULE) or (0, 0)
    return low <= truth(statistic, shape) <= high


def rliable_covers(a: Sample, b: Sample, shape: str) -> bool:
    stratified = resample(Sample(a.scores, independent_tasks=True), RULE)
    low, high = percentile_interval(estimates.iqm(stratified))
    return low <= truth(estimates.iqm, shape) <= high


def difference_covers(a: Sample, b: Sample, shape: str) -> bool:
    low, high = stretched_interval(estimates.iqm, [(1, a), (-1, b)], RULE) or (1, 1)
    return low <= 0 <= high


def improvement_covers(a: Sample, b: Sample, shape: str) -> bool:
    low, high = proportions.improvement_interval(a.shifted(1), b)
    return low <= true_improvement(shape) <= high


@cache
def true_improvement(shape: str) -> float:
    scores = population(shape)[:, 0]
    return float(np.searchsorted(scores, scores + 1).mean() / len(scores))


def profile_covers(a: Sample, b: Sample, shape: str) -> bool:
    band = proportions.profile(a, population(shape)[20_000])
    return band.low[0] <= 0.8 <= band.high[0]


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


Fault = Callable[[Sample], Sample]


def chance(sample: Sample) -> np.random.Generator:
    """Draws that are new for each study, and independent of its scores."""
    return np.random.default_rng(sample.scores.view(np.uint64).ravel())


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
    arm = ArmScores(
        names, [], step, scores[..., None], curves, 0, fine, fine, False, UNBOUNDED, False
    )
    repeats = counting_once({"a": arm}, TABLE).repeats.get("a", {})
    return replace(sample, scores=scores[[name not in repeats for name in names]])


@dataclass(frozen=True)
class Row:
    name: str
    holds: Callable[[Sample, Sample, str], bool]
    """Given two arms whose scores have the same distribution, and its name."""
    tasks: Tasks = TASKS["one task"]
    at_least: float = 0
    at_most: float = 1

    def rate(self, shape: str, seeds: int, trials: int) -> float:
        random = np.random.default_rng([seeds, list(SHAPES).index(shape)])
        sample = partial(Sample, independent_tasks=self.tasks.separate)
        studies = self.tasks.draw(shape, (trials, 2, seeds), random)
        return float(np.mean([self.holds(sample(a), sample(b), shape) for a, b in studies]))


def coverage_rows() -> Iterator[Row]:
    for name, tasks in TASKS.items():
        yield Row(f"IQM, {name}", partial(covers, estimates.iqm), tasks, 0.93)
        yield Row(f"Mean, {name}", partial(covers, estimates.mean), tasks, 0.92)
        yield Row(f"Probability of improvement, {name}", improvement_covers, tasks, 0.92)
    yield Row("Difference of IQMs", difference_covers, at_least=0.93)
    yield Row("Performance profile", profile_covers, at_least=0.95)
    yield Row("rliable's interval of the IQM, linked tasks", rliable_covers, TASKS["linked tasks"])


def verdict_rows() -> Iterator[Row]:
    for name, tasks in TASKS.items():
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


def table(title: str, rows: Iterator[Row], trials: int) -> Iterator[tuple[str, float, float]]:
    """Print it, and yield each target's rate of errors beside the one allowed."""
    print(
        f"\n| {title}, at 5 / 10 / 20 seeds | {' | '.join(SHAPES)} |\n|---|{'--:|' * len(SHAPES)}"
    )
    for row in rows:
        rates = {shape: [row.rate(shape, seeds, trials) for seeds in SEEDS] for shape in SHAPES}
        cells = (" / ".join(f"{100 * rate:.1f}" for rate in found) for found in rates.values())
        print(f"| {row.name} | {' | '.join(cells)} |", flush=True)
        held = [rate for shape in SHAPES if shape != UNSEEN for rate in rates[shape]]
        if row.at_least:
            yield row.name, 1 - min(held), 1 - row.at_least
        elif row.at_most < 1:
            yield row.name, max(held), row.at_most


def staged_table(trials: int) -> Iterator[tuple[str, float, float]]:
    claims = [Hypothesis(id=a + b, arm=a, beats=b) for a, b in itertools.combinations("abc", 2)]
    print("\n| Stages of 5 up to 20 | Studies with a false verdict |\n|---|--:|")
    for shape in SHAPES:
        false = 0
        for scores in Tasks().draw(shape, (trials, 3, 20), np.random.default_rng(0)):
            arms = dict(zip("abc", map(Sample, scores), strict=True))
            false += any(d.verdict in WINS for d in simulate(claims, arms, RULE, STAGES))
        print(f"| Three hypotheses on like arms, {shape} | {100 * false / trials:.1f} |")
        yield f"Stages, {shape}", false / trials, 0.05

    @cache
    def staged(effect: float) -> tuple[float, float]:
        return Scenario(BEATS, effect, 1, RULE, stage_size=5).power(20, 2 * trials)[1:]

    @cache
    def fixed_seeds(effect: float) -> int:
        """The fewest seeds that match the stages' power."""
        fixed, wanted = Scenario(BEATS, effect, 1, RULE), staged(effect)[0]
        return next(n for n in itertools.count(10) if fixed.power(n, 2 * trials).power >= wanted)

    print("\n| True effect | Power | Mean seeds | Fixed seeds of equal power | Saved |")
    print("|---|--:|--:|--:|--:|")
    # With no effect there is no power to match, so the fixed design is that for 1 SD.
    for effect, matched, saving in ((0, 1, 0.3), (1, 1, 0), (1.5, 1.5, 0.25)):
        (power, used), fixed = staged(effect), fixed_seeds(matched)
        print(
            f"| {effect} SD | {100 * power:.1f} | {used:.1f} | {fixed} | {1 - used / fixed:.0%} |"
        )
        yield f"Seeds used at {effect} SD", used / fixed, 1 - saving


def main(trials: int = 2000) -> None:
    def error(rate: float) -> float:
        return math.sqrt(rate * (1 - rate) / trials)

    print(f"Percent of {trials:,} studies. The standard error at 5% is {100 * error(0.05):.2f}.")
    found = {
        "misses": list(table("Coverage", coverage_rows(), trials)),
        "false_verdicts": list(table("False verdicts", verdict_rows(), trials)),
        "faults": list(table("False verdicts with faulty seeds", fault_rows(), trials)),
        "stages": list(staged_table(trials)),
    }
    powers = {n: Scenario(BEATS, 1, 1, RULE).power(n, trials).power for n in (*SEEDS, 40)}
    print("\nPower at 1 SD:", ", ".join(f"{100 * p:.1f} at {n} seeds" for n, p in powers.items()))
    found["missed_effects"] = [("Power", 1 - powers[40], 0.05)]
    worst = {key: max(rate / most for _, rate, most in rows) for key, rows in found.items()}
    print(json.dumps({"ratios": {f"{key}_vs_target": round(r, 2) for key, r in worst.items()}}))
    rows = itertools.chain(*found.values())
    if failed := [name for name, rate, most in rows if rate > most + 3 * error(most)]:
        sys.exit(f"Not calibrated: {'; '.join(failed)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
