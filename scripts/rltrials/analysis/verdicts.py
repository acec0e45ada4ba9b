"""The decision rule. Studies, `rltrials power` and the calibration benchmark all call this."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rltrials.analysis.failures import LAST, brunner_munzel_p, lowest_ranks, ranked, welch_p
from rltrials.analysis.limits import judge_limit
from rltrials.analysis.permutation import p_greater
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Sample, improvement
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_interval
from rltrials.analysis.welch import Contrast, Weighted
from rltrials.plan.decision_rule import Analysis, Stages, holm, least_p
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.stats import Decision, Evidence, Interval, Verdict

LENIENCE = 1 + 1e-12
"""An exact p-value can land on the level itself, where Holm's correction passes it too."""


def score_evidence(
    hypothesis: Hypothesis,
    weighted: Weighted,
    analysis: Analysis,
    questions: QuestionSpread | None = None,
) -> Evidence:
    """The evidence on a claim about final scores, given its arms' samples with higher better.

    The difference lies above a zone, below it, or inside it. Only one of these can be true, so
    testing the one that the scores point to needs no further correction (three-sided testing:
    Goeman, Solari and Stijnen, 2010).
    """
    samples = [sample for _, sample in weighted]
    seeds = [None if sample.constant else sample.stratum_sizes for sample in samples]
    least = least_p(hypothesis, seeds, samples[0].strata)
    if hypothesis.limit is not None:
        verdict, p, p_claim = judge_limit(samples[0], zone(hypothesis)[0], questions)
    elif hypothesis.on_means:
        verdict, p, p_claim = _test_means(hypothesis, weighted, questions)
    else:
        verdict, p, p_claim = _test_ranks(samples[0], samples[1], hypothesis.by, analysis)
    sides = 1 if verdict in ("equivalent", "non_inferior", "within_limit") else 2
    # Seeds that happen to agree leave a t test no spread, so it may not outdo a permutation test.
    return Evidence(min(max(p, least), 1.0), least, verdict, p_claim, sides=sides)


def zone(hypothesis: Hypothesis) -> Interval:
    """What a claim's effect must lie below to be worse, and above to be better."""
    if hypothesis.limit is not None:
        return (hypothesis.sign(1) * hypothesis.limit,) * 2
    if margin := hypothesis.margin:
        return -margin, math.inf if hypothesis.non_inferior_to else margin
    return 0, hypothesis.by


def _test_ranks(
    a: Sample, b: Sample, by: float, analysis: Analysis
) -> tuple[Verdict, float, float]:
    top = to_beat(b, by)
    p_claim = guarded_p(a, top)
    if (probability := improvement(ranked(a), top)) > 0.5:
        return (
            "better" if probability > analysis.improvement else "inconclusive",
            2 * p_claim,
            p_claim,
        )
    if (probability := improvement(ranked(b), ranked(a))) > 0.5:
        p = 2 * guarded_p(b, ranked(a))
        return "worse" if probability > analysis.improvement else "inconclusive", p, p_claim
    return "inconclusive", 1.0, p_claim


def to_beat(sample: Sample, by: float) -> Sample:
    """Beating a failed run by a least effect takes more than finishing."""
    return sample.shifted(by) if by else ranked(sample)


def guarded_p(a: Sample, b: Sample) -> float:
    """The permutation test is exact only if the arms have equal spreads, so both must pass."""
    return max(brunner_munzel_p(a, b), *(p_greater(case, b) for case in lowest_ranks(a)))


def _test_means(
    hypothesis: Hypothesis, weighted: Weighted, questions: QuestionSpread | None
) -> tuple[Verdict, float, float]:
    """Equivalence and an interaction are claims of every arm in them, so they take no side."""

    def p_above(bound: float, two_sided: bool = False) -> float:
        return welch_p(weighted, bound, questions, two_sided)

    def p_below(bound: float, two_sided: bool = False) -> float:
        return welch_p([(-weight, it) for weight, it in weighted], -bound, questions, two_sided)

    if hypothesis.interaction:
        one_sided = min(p_above(0, two_sided=True), p_below(0, two_sided=True))
        return "interaction", 2 * one_sided, one_sided
    margin, value = hypothesis.margin, Contrast.of(weighted).value
    bottom, top = zone(hypothesis)
    if hypothesis.non_inferior_to:
        p_claim = p_above(bottom)
    elif hypothesis.equivalent_to:
        p_claim = max(p_above(bottom, two_sided=True), p_below(top, two_sided=True))
    else:
        p_claim = p_above(top)
    if value < bottom:
        return "worse", 2 * p_below(bottom), p_claim
    if value > top:
        return "better", 2 * p_above(top), p_claim
    return (hypothesis.supported_by, p_claim, p_claim) if margin else ("inconclusive", 1.0, p_claim)


def step_evidence(
    hypothesis: Hypothesis,
    a: StepsToThreshold,
    b: StepsToThreshold,
    analysis: Analysis,
    multiplier: int = 1,
) -> Evidence:
    """The evidence on a `faster_than` hypothesis.

    A censored run always counts against the verdict being tested. A bootstrap of a few seeds is
    too sure of itself, so a permutation test on the scaled steps must agree, as for a win.
    """
    assert hypothesis.step_share is not None
    share, slower = hypothesis.step_share, max(1.0, hypothesis.step_share)
    least = least_p(hypothesis, [None if arm.constant else len(arm.steps) for arm in (a, b)])
    p_better, p_worse = p_sooner(a, b, share), p_sooner(b, a, 1 / slower)
    p = min(1.0, 2 * p_better, 2 * p_worse)
    verdict: Verdict = "inconclusive"
    if p <= analysis.alpha:  # Otherwise no correction can save it, so spare the bootstrap.
        if p_better <= p_worse:
            if ratio_interval(a.failed_last(), b, analysis, multiplier)[1] <= share:
                verdict = "better"
        elif ratio_interval(a, b.failed_last(), analysis, multiplier)[0] > slower:
            verdict = "worse"
    return Evidence(p, least, verdict, p_better)


def p_sooner(arm: StepsToThreshold, other: StepsToThreshold, share: float) -> float:
    failed = np.broadcast_to(arm.failed, arm.steps.shape)[:, None]
    speed = Sample(np.maximum(-arm.steps[:, None], LAST), arm.constant, failed=failed)
    limit = Sample(-share * other.lower_bounds[:, None], other.constant)
    return max(p_greater(case, limit) for case in lowest_ranks(speed))


def _seen_by(family: Sequence[Evidence], winners: tuple[str, ...]) -> list[float]:
    """An arm's losses by failure ease Holm's correction of none of its own claims."""
    return [1.0 if set(winners) & set(it.failed_losers) else it.p for it in family]


def _adjusted(family: Sequence[Evidence]) -> list[float]:
    adjusted = cache(lambda winners: holm(_seen_by(family, winners)))
    return [adjusted(evidence.failed_winners)[index] for index, evidence in enumerate(family)]


def holm_divisors(family: Sequence[Evidence], alpha: float) -> list[int]:
    """A claim passes Holm's correction just if its p-value is at most alpha over its divisor.

    That counts the claim itself, and the others that do not pass without its help.
    """
    seen, size = cache(lambda winners: _seen_by(family, winners)), len(family)
    divisors = []
    for index, evidence in enumerate(family):
        others = np.sort(np.delete(seen(evidence.failed_winners), index))
        passing = np.cumprod(others * np.arange(size, 1, -1) <= alpha * LENIENCE)
        divisors.append(size - int(passing.sum()))
    return divisors


def decide(family: Sequence[Evidence], analysis: Analysis) -> list[Decision]:
    """The verdict on each hypothesis of a study, after Holm's correction."""
    adjusted = _adjusted(family)
    best_cases = holm([evidence.least_p for evidence in family])
    decisions = []
    for evidence, p, best_case in zip(family, adjusted, best_cases, strict=True):
        verdict = evidence.verdict_if_significant if p <= analysis.alpha else "inconclusive"
        verdict = "too_few_seeds" if best_case > analysis.alpha else verdict
        decisions.append(Decision(evidence, p, verdict))
    return decisions


def decide_at_look(
    found: Sequence[Evidence | None],
    earlier: Sequence[Decision],
    stages: Stages,
    look: int,
    analysis: Analysis,
    stop_for_futility: bool = True,
) -> list[Decision]:
    """The decisions after a stage. `found` has None for each claim that `earlier` has closed.

    Each claim keeps its least multiplied p-value. The multipliers' reciprocals sum to 1, so that
    is a valid p-value however the study stops, and Holm's correction applies to it as to any.
    """
    kept = []
    for index, evidence in enumerate(found):
        seen = [earlier[index].evidence] if earlier else []
        if evidence:
            seen.append(
                replace(evidence, p=min(1.0, evidence.p * stages.multiplier(look)), look=look)
            )
        if evidence and evidence.withheld:  # What came to light holds for its earlier looks too.
            del seen[:-1]
        kept.append(min(seen, key=lambda e: (e.verdict_if_significant == "inconclusive", e.p)))

    decisions = []
    for index, p in enumerate(_adjusted(kept)):
        new, verdict = found[index], kept[index].verdict_if_significant
        before = Decision(kept[index], p, "inconclusive", look, "open") if new else earlier[index]
        if before.status == "decided":
            decisions.append(before)
        elif p <= analysis.alpha and verdict != "inconclusive":
            decisions.append(replace(before, p_adjusted=p, verdict=verdict, status="decided"))
        elif new and look == stages.looks:
            decisions.append(replace(before, status="out_of_seeds"))
        elif new and (new.withheld or (stop_for_futility and new.p_claim > stages.futility(look))):
            decisions.append(replace(before, status="futile"))
        else:
            decisions.append(replace(before, p_adjusted=p))
    return decisions
