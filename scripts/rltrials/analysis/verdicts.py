"""The decision rule. Studies, `rltrials power` and the calibration benchmark all call this."""

from collections.abc import Sequence
from dataclasses import dataclass

from rltrials.analysis.estimates import Estimate, improvement, wins
from rltrials.analysis.permutation import Sample, p_greater
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_interval
from rltrials.plan.hypotheses import Analysis, Hypothesis, holm, least_p
from rltrials.storage.stats import Verdict


@dataclass(frozen=True)
class Evidence:
    """What the scores say of one hypothesis, before the correction for the others."""

    p: float
    least_p: float
    verdict_if_significant: Verdict
    """The verdict if `p` survives the correction."""


def rliable_rule(probability: Estimate, analysis: Analysis) -> bool:
    """The rliable rule. Alone, it names false winners when seeds are few."""
    return probability.value > analysis.improvement and probability.low > 0.5


def score_evidence(
    hypothesis: Hypothesis,
    a: Sample,
    b: Sample,
    analysis: Analysis,
    independent_tasks: bool = False,
) -> Evidence:
    """The evidence on a `beats` or `equivalent_to` hypothesis.

    The difference lies above a zone, below it, or inside it. Only one of these can be true, so
    testing the one that the scores point to needs no further correction (three-sided testing:
    Goeman, Solari and Stijnen, 2010).
    """
    margin = hypothesis.margin
    top, bottom = (
        (b.shifted(margin), b.shifted(-margin)) if margin else (b.shifted(hypothesis.by), b)
    )
    least = least_p(hypothesis, a.seeds, b.seeds, a.scores.shape[1] if independent_tasks else 1)
    sides: list[tuple[Verdict, Sample, Sample]] = [("better", a, top), ("worse", bottom, a)]
    for verdict, high, low in sides:
        if wins(high.scores, low.scores).mean() > 0.5:
            p = min(1.0, 2 * p_greater(high, low, independent_tasks))
            if p > analysis.alpha:  # No correction can save it, so spare the bootstrap.
                return Evidence(p, least, "inconclusive")
            clear = rliable_rule(improvement(high.scores, low.scores, analysis), analysis)
            return Evidence(p, least, verdict if clear else "inconclusive")
    if not margin:
        return Evidence(1.0, least, "inconclusive")
    p = max(p_greater(top, a, independent_tasks), p_greater(a, bottom, independent_tasks))
    return Evidence(p, least, "equivalent")


def step_evidence(
    hypothesis: Hypothesis, a: StepsToThreshold, b: StepsToThreshold, analysis: Analysis
) -> Evidence:
    """The evidence on a `faster_than` hypothesis.

    A censored run always counts against the verdict being tested. A bootstrap of a few seeds is
    too sure of itself, so a permutation test on the scaled steps must agree, as for a win.
    """
    assert hypothesis.step_share is not None
    share, slower = hypothesis.step_share, max(1.0, hypothesis.step_share)
    least = least_p(hypothesis, len(a.steps), len(b.steps))
    p_better = p_greater(Sample(share * b.lower_bounds[:, None]), Sample(a.steps[:, None]))
    p_worse = p_greater(Sample(a.lower_bounds[:, None]), Sample(slower * b.steps[:, None]))
    p = min(1.0, 2 * p_better, 2 * p_worse)
    if p > analysis.alpha:
        return Evidence(p, least, "inconclusive")
    low, high = ratio_interval(a, b, analysis)
    if p_better <= p_worse:
        return Evidence(p, least, "better" if high <= share else "inconclusive")
    return Evidence(p, least, "worse" if low > slower else "inconclusive")


def decide(family: Sequence[Evidence], analysis: Analysis) -> list[tuple[float, Verdict]]:
    """The Holm-adjusted p-value and the verdict of each hypothesis of a study."""
    adjusted = holm([evidence.p for evidence in family])
    best_cases = holm([evidence.least_p for evidence in family])
    decisions: list[tuple[float, Verdict]] = []
    for evidence, p, best_case in zip(family, adjusted, best_cases, strict=True):
        if best_case > analysis.alpha:
            decisions.append((p, "too_few_seeds"))
        else:
            decisions.append(
                (p, evidence.verdict_if_significant if p <= analysis.alpha else "inconclusive")
            )
    return decisions
