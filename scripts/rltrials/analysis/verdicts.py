"""The decision rule. Studies, `rltrials power` and the calibration benchmark all call this."""

from collections.abc import Sequence
from dataclasses import replace

from rltrials.analysis.permutation import p_greater
from rltrials.analysis.proportions import improvement
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Sample
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_interval
from rltrials.analysis.welch import Contrast, Weighted, brunner_munzel_p
from rltrials.plan.decision_rule import Analysis, holm, least_p
from rltrials.plan.hypotheses import Hypothesis
from rltrials.plan.stages import Stages
from rltrials.storage.stats import Decision, Evidence, Verdict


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
    least = least_p(hypothesis, [sample.seeds for sample in samples], samples[0].strata)
    if hypothesis.on_means:
        verdict, p, p_claim = _test_means(hypothesis, Contrast.of(weighted, questions))
    else:
        verdict, p, p_claim = _test_ranks(samples[0], samples[1], hypothesis.by, analysis)
    # Seeds that happen to agree leave a t test no spread, so it may not outdo a permutation test.
    return Evidence(min(max(p, least), 1.0), least, verdict, p_claim)


def _test_ranks(
    a: Sample, b: Sample, by: float, analysis: Analysis
) -> tuple[Verdict, float, float]:
    top = b.shifted(by)
    p_claim = _guarded_p(a, top)
    if (probability := improvement(a, top)) > 0.5:
        return (
            "better" if probability > analysis.improvement else "inconclusive",
            2 * p_claim,
            p_claim,
        )
    if (probability := improvement(b, a)) > 0.5:
        p = 2 * _guarded_p(b, a)
        return "worse" if probability > analysis.improvement else "inconclusive", p, p_claim
    return "inconclusive", 1.0, p_claim


def _guarded_p(a: Sample, b: Sample) -> float:
    """The permutation test is exact only if the arms have equal spreads, so both must pass."""
    return max(p_greater(a, b), brunner_munzel_p(a, b))


def _test_means(hypothesis: Hypothesis, contrast: Contrast) -> tuple[Verdict, float, float]:
    if hypothesis.interaction:
        one_sided = min(contrast.p_above(0), contrast.p_below(0))
        return "interaction", 2 * one_sided, one_sided
    margin = hypothesis.margin
    bottom, top = (-margin, margin) if margin else (0, hypothesis.by)
    if hypothesis.non_inferior_to:
        p_claim = contrast.p_above(bottom)
    elif hypothesis.equivalent_to:
        p_claim = max(contrast.p_above(bottom), contrast.p_below(top))
    else:
        p_claim = contrast.p_above(top)
    if contrast.value < bottom:
        return "worse", 2 * contrast.p_below(bottom), p_claim
    if contrast.value > top and not hypothesis.non_inferior_to:
        return "better", 2 * contrast.p_above(top), p_claim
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
    least = least_p(hypothesis, [len(a.steps), len(b.steps)])
    p_better = p_greater(Sample(share * b.lower_bounds[:, None]), Sample(a.steps[:, None]))
    p_worse = p_greater(Sample(a.lower_bounds[:, None]), Sample(slower * b.steps[:, None]))
    p = min(1.0, 2 * p_better, 2 * p_worse)
    verdict: Verdict = "inconclusive"
    if p <= analysis.alpha:  # Otherwise no correction can save it, so spare the bootstrap.
        low, high = ratio_interval(a, b, analysis, multiplier)
        if high <= share if p_better <= p_worse else low > slower:
            verdict = "better" if p_better <= p_worse else "worse"
    return Evidence(p, least, verdict, p_better)


def decide(family: Sequence[Evidence], analysis: Analysis) -> list[Decision]:
    """The verdict on each hypothesis of a study, after Holm's correction."""
    adjusted = holm([evidence.p for evidence in family])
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
        kept.append(min(seen, key=lambda e: (e.verdict_if_significant == "inconclusive", e.p)))

    decisions = []
    for index, p in enumerate(holm([evidence.p for evidence in kept])):
        new, verdict = found[index], kept[index].verdict_if_significant
        before = Decision(kept[index], p, "inconclusive", look, "open") if new else earlier[index]
        if before.status == "decided":
            decisions.append(before)
        elif p <= analysis.alpha and verdict != "inconclusive":
            decisions.append(replace(before, p_adjusted=p, verdict=verdict, status="decided"))
        elif new and look == stages.looks:
            decisions.append(replace(before, status="out_of_seeds"))
        elif new and stop_for_futility and new.p_claim > stages.futility(look):
            decisions.append(replace(before, status="futile"))
        else:
            decisions.append(replace(before, p_adjusted=p))
    return decisions
