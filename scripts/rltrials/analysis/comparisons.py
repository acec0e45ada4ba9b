"""The `comparisons` of stats.json: each hypothesis with its evidence, verdict and sentence."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rltrials.analysis import effects, estimates, proportions
from rltrials.analysis.bootstrap import TAIL, Statistic, difference_interval
from rltrials.analysis.counted import Arms, Counted
from rltrials.analysis.design import Design
from rltrials.analysis.failures import ranked
from rltrials.analysis.questions import QuestionSpread, unpaired
from rltrials.analysis.samples import improvement, task_means
from rltrials.analysis.scores import ArmScores, ScoreTable
from rltrials.analysis.sentences import sentence
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_bounds
from rltrials.analysis.verdicts import (
    LENIENCE,
    decide,
    decide_at_look,
    holm_divisors,
    score_evidence,
    step_evidence,
)
from rltrials.analysis.welch import Contrast
from rltrials.errors import UserError
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis, all_pairs, pair
from rltrials.storage.stats import (
    Comparison,
    Decision,
    Evidence,
    Interval,
    Look,
    Matched,
    StepRatio,
)
from rltrials.words import listing, named, unmarked


class Weighed(NamedTuple):
    entry: Comparison
    evidence: Evidence
    match: Callable[[float], Matched]
    """Given the largest p-value with which the claim passes."""


def compare(scores: Counted, excluded: Collection[str]) -> list[Comparison]:
    design = scores.design
    hypotheses = _hypotheses(scores.runs, design)
    weighed = [_weigh(hypothesis, scores, excluded) for hypothesis in hypotheses]
    family, alpha = [it.evidence for it in weighed], design.analysis.alpha
    for (entry, _, match), divisor in zip(weighed, holm_divisors(family, alpha), strict=True):
        if entry.tested:
            _show(entry, match(alpha / divisor))
    decisions = decide(family, design.analysis)
    return _judged(hypotheses, [it.entry for it in weighed], decisions, design)


def take_look(
    rows: ScoreTable,
    design: Design,
    earlier: Look | None,
    episodes: ScoreTable | None = None,
    stored: Look | None = None,
) -> Look:
    """The decisions after the next stage. A closed claim takes no new scores.

    If an older rule has `stored` this look, what it closed got no more seeds, and stays closed.
    """
    assert design.stages is not None
    stages, number = design.stages, earlier.number + 1 if earlier else 1
    scores, last = Counted.of(rows, episodes, design), earlier or stored
    # In the stored order and direction, since a plan's lines may have been moved since.
    hypotheses = (
        list(map(design.claim_of, last.comparisons)) if last else _hypotheses(scores.runs, design)
    )
    before, multiplier = earlier.decisions if earlier else [], stages.multiplier(number)
    weighed = [
        _weigh(hypothesis, scores, (), multiplier)
        if not before or before[index].status == "open"
        else None
        for index, hypothesis in enumerate(hypotheses)
    ]
    found = [it.evidence if it else None for it in weighed]
    # A comparison of all pairs claims no direction, so nothing can make it look futile.
    decisions = decide_at_look(
        found, before, stages, number, design.analysis, bool(design.hypotheses)
    )
    for index, then in enumerate(stored.decisions if stored else ()):
        if decisions[index].status == "open" != then.status:
            decisions[index] = replace(decisions[index], status="out_of_seeds")
    entries, shown, alpha = [], earlier.comparisons if earlier else [], design.analysis.alpha
    for index, divisor in enumerate(holm_divisors([it.evidence for it in decisions], alpha)):
        new, decision = weighed[index], decisions[index]
        kept, passed = decision.evidence, decision.status == "decided"
        entries.append(entry := new.entry if new else shown[index].model_copy())
        if passed and kept.if_passed:
            _show(entry, kept.if_passed)
        elif new and entry.tested:
            _show(entry, new.match(alpha / divisor / multiplier))
        if new and kept.look == number and not passed and kept.p <= alpha:
            # A later look has other scores, so this one leaves the widest interval that can pass.
            step = min(divisor, math.floor(alpha * LENIENCE / max(kept.p, 1e-300)))
            kept = replace(kept, if_passed=new.match(alpha / step / multiplier))
            decisions[index] = replace(decision, evidence=kept)
    entries = _judged(hypotheses, entries, decisions, design)
    needed = {name for entry in entries if entry.status == "open" for name in entry.weights}
    return Look(
        rule=ANALYSIS_VERSION,
        number=number,
        seeds=list(stages.seeds_at(number)),
        continuing=[name for name in design.names if name in needed],
        decisions=decisions,
        comparisons=entries,
    )


def _hypotheses(runs: Arms, design: Design) -> Sequence[Hypothesis]:
    counts = {name: arm.count for name, arm in runs.items()}
    claims = design.hypotheses or all_pairs(counts, design.fixed)
    return list(map(design.analysis.as_judged, claims))


def _show(entry: Comparison, matched: Matched) -> None:
    entry.effect = effect = matched.effect
    if matched.probability_of_improvement_ci:
        entry.probability_of_improvement_ci = matched.probability_of_improvement_ci
    low, high = effect.ci or (None, None)
    if entry.step_ratio:
        entry.step_ratio = entry.step_ratio.model_copy(update={"ci": [low, high]})
    elif low is None or high is None:
        return
    elif entry.limit is not None:
        entry.difference_ci = entry.mean_difference_ci = low - entry.limit, high - entry.limit
    elif effect.of == "mean_difference" and 0 not in effect.thresholds:
        entry.margin_ci = low, high


def _judged(
    hypotheses: Sequence[Hypothesis],
    entries: list[Comparison],
    decisions: Sequence[Decision],
    design: Design,
) -> list[Comparison]:
    for hypothesis, entry, decision in zip(hypotheses, entries, decisions, strict=True):
        entry.claim = hypothesis.claim(design.measure(entry))
        entry.p, entry.p_adjusted = decision.evidence.p, decision.p_adjusted
        entry.verdict, entry.look, entry.status = decision.verdict, decision.look, decision.status
        entry.p_look = decision.evidence.look
        entry.supported = decision.verdict == hypothesis.supported_by
        entry.sentence = str(sentence(hypothesis, entry, design))
    return entries


def _weigh(
    hypothesis: Hypothesis, scores: Counted, excluded: Collection[str], multiplier: int = 1
) -> Weighed:
    entry, evidence, match = _measure(hypothesis, scores, multiplier)
    entry.excluded = [name for name in entry.weights if name in excluded]
    entry.remarks += _about(entry, scores.design.remarks)
    if copied := [named(name) for name in entry.weights if name in scores.design.repeats]:
        entry.remarks.append(f"Seeds of {listing(copied)} that are the same run count once.")
    side = {"better": 1, "non_inferior": 1, "worse": -1}.get(evidence.verdict_if_significant, 0)
    favoured = [name for name, weight in entry.weights.items() if weight * side >= 0]
    obstacle = next(_obstacles(hypothesis, entry, evidence, favoured, scores.design), "")
    entry.withheld, entry.scope, *entry.remarks = (
        unmarked(text, entry.marked) for text in (obstacle, entry.scope, *entry.remarks)
    )
    if entry.withheld:  # It keeps its place in the family, so that it eases no other test.
        return Weighed(
            entry, Evidence(1.0, evidence.least_p, "inconclusive", 1.0, withheld=True), match
        )
    failed = [name for name, count in zip(entry.weights, entry.failed_runs, strict=True) if count]
    winners = failed if evidence.verdict_if_significant != "inconclusive" else []
    winners = [name for name in winners if name in favoured]
    losers = [name for name in failed if name not in winners]
    evidence = replace(evidence, failed_winners=tuple(winners), failed_losers=tuple(losers))
    return Weighed(entry, evidence, match)


def _obstacles(
    hypothesis: Hypothesis,
    entry: Comparison,
    evidence: Evidence,
    favoured: Collection[str],
    design: Design,
) -> Iterator[str]:
    if entry.excluded:
        yield f"The plan leaves out unstable arms ({', '.join(map(named, entry.excluded))})."
    yield from _about(entry, design.withheld)
    yield from (reason for arms, reason in design.entangled if set(arms) <= entry.weights.keys())
    if entry.withheld:
        yield entry.withheld
    if entry.limit is not None and any(entry.failed_runs):
        yield f"Runs of {named(entry.a)} failed, and a failed run keeps to no limit."
    unfloored = [named(name) for name in entry.unfloored if name in favoured]
    if unfloored and hypothesis.on_means and evidence.verdict_if_significant != "inconclusive":
        yield (
            f"Runs of {listing(unfloored)} failed, so a mean is unknown without the least "
            "that a run can score. That takes an analysis.floor that no finished run ends below."
        )


def _about(entry: Comparison, sentences: Mapping[str, str]) -> list[str]:
    """A stored look keeps a pair's direction, though the plan's lines may have been moved."""
    names = [entry.id] if entry.id else [entry.name, pair(entry.b, entry.a).id]
    return [sentences[name] for name in names if name in sentences]


def _measure(hypothesis: Hypothesis, scores: Counted, multiplier: int) -> Weighed:
    episodes, design = scores.episodes, scores.design
    metric, weights = hypothesis.metric or design.metric, contrast(hypothesis, design.cells)
    runs, snapshots, fault = scores.of_claim(hypothesis)
    arms, sign = [runs[name] for name in weights], hypothesis.sign(design.sign(metric))
    uneven = [named(name) for name in weights if runs[name].fewest < len(runs[name].seeds)]
    if (linked := sorted(weights.keys() & set(design.linked))) and uneven:
        fault = (
            f"{named(linked[0])} plays two tasks alike, so {uneven[0]} needs as many runs on each."
        )
    elif linked:
        arms = [replace(arm, independent_tasks=False) for arm in arms]
    questions = None
    if design.analysis.over_questions and hypothesis.on_means:
        assert episodes is not None
        seeds = {name: len(runs[name].seeds) for name in weights}
        episodes = episodes.on_tasks(arms[0].tasks)
        questions = QuestionSpread.of(episodes, metric, weights, seeds, design)
        fault = fault or unpaired(episodes, metric, weights)
        if all(arm.constant for arm in arms):
            questions = questions.alone(hypothesis.margin or hypothesis.by)
    entry = _differences(hypothesis, weights, arms, design, multiplier, questions)
    entry.score, entry.snapshots, entry.withheld = hypothesis.score or "final", snapshots, fault
    if not fault and hypothesis.is_settled_by(*arms[0].limits):
        entry.withheld = "The bounds of the metric settle it, whatever the scores."
    entry.tasks = arms[0].tasks
    if uneven:
        entry.remarks = [f"Some tasks have more seeds of {listing(uneven)}, and all of them count."]
    entry.scope = design.held_out.in_words(entry.tasks, len(scores.tasks), weights)
    weighted = [(w, arm.sample(sign)) for w, arm in zip(weights.values(), arms, strict=True)]
    if hypothesis.limit is not None:
        _from_limit(entry, hypothesis.limit)
    elif hypothesis.arm and not (questions and all(arm.constant for arm in arms)):
        a, b = (ranked(sample) for _, sample in weighted)
        entry.iqm = estimates.iqm(arms[0].final).item(), estimates.iqm(arms[1].final).item()
        entry.probability_of_improvement = improvement(a, b)
        entry.probability_of_improvement_ci = proportions.improvement_interval(
            a, b, TAIL / multiplier
        )
        low, high = proportions.rliable_improvement_interval(a, b, design.analysis)
        entry.rliable_ci = {"probability_of_improvement": (low, high)}
        entry.improvement_by_seed = proportions.improvement_by_seed(a, b)
    if hypothesis.reaches is None:
        evidence = score_evidence(hypothesis, weighted, design.analysis, questions)

        def match(allowed: float) -> Matched:
            found = effects.of_scores(
                hypothesis, weighted, questions, design.analysis, evidence, allowed
            )
            found.effect = effects.in_units(found.effect, sign, _possible(weights, arms[0]))
            return found

        return Weighed(entry, evidence, match)

    if untrained := [name for name in weights if name in design.baselines]:
        raise UserError(
            f"{hypothesis.id} counts the training steps of {untrained[0]}, which is a baseline "
            "and takes none. Use `beats`, or name a trained arm."
        )
    first, second = (StepsToThreshold.at(hypothesis.reaches, arm, sign) for arm in arms)
    entry.step_ratio = StepRatio(
        bounds=list(map(effects.finite, ratio_bounds(first, second))),
        ci=[0, None],
        steps=[list(map(effects.finite, arm.steps)) for arm in (first, second)],
        censored=[int(np.isinf(arm.steps).sum()) for arm in (first, second)],
    )
    test = hypothesis, first, second, design.analysis, multiplier
    return Weighed(
        entry,
        step_evidence(*test),
        lambda allowed: Matched(effect=effects.of_steps(*test, allowed)),
    )


def _from_limit(entry: Comparison, limit: float) -> None:
    """With one arm, the differences so far are its own means."""
    entry.limit = limit
    entry.difference = entry.mean_difference = entry.mean_difference - limit
    entry.difference_ci = entry.mean_difference_ci = None
    entry.task_differences = {task: it - limit for task, it in entry.task_differences.items()}


def _possible(weights: Mapping[str, float], arm: ArmScores) -> Interval:
    """What a weighted sum of such scores can be."""
    ends = [sorted(weight * limit for limit in arm.limits) for weight in weights.values() if weight]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


def _differences(
    hypothesis: Hypothesis,
    weights: dict[str, float],
    arms: Sequence[ArmScores],
    design: Design,
    multiplier: int,
    questions: QuestionSpread | None,
) -> Comparison:
    """In the metric's own units and direction."""
    weighted = [(weight, arm.sample()) for weight, arm in zip(weights.values(), arms, strict=True)]
    means, has_spread = Contrast.of(weighted, questions), all(arm.count != 1 for arm in arms)
    possible = _possible(weights, arms[0])

    def bootstrapped(statistic: Statistic) -> Interval | None:
        ends = difference_interval(statistic, weighted, design.analysis, multiplier)
        return estimates.clipped(ends, possible)

    if hypothesis.on_means:
        ends = means.interval(TAIL / multiplier) if has_spread else None
        difference, ends = means.value, estimates.clipped(ends, possible)
    else:
        difference = sum(weight * estimates.iqm(arm.scores).item() for weight, arm in weighted)
        ends = bootstrapped(estimates.iqm)
    by_task = sum(weight * task_means(np.sort(arm.scores, axis=0)) for weight, arm in weighted)
    return Comparison(
        id=hypothesis.id if design.hypotheses else None,
        a=hypothesis.names[0],
        b=hypothesis.names[1],
        metric=hypothesis.metric or design.metric,
        weights=weights,
        n=tuple(arm.count for arm in arms),
        questions=questions.questions if questions else None,
        question_groups=questions.groups if questions else None,
        failed_runs=tuple(arm.failed_runs for arm in arms),
        unfloored=[name for name, arm in zip(weights, arms, strict=True) if not arm.true_floor],
        difference_of="mean" if hypothesis.on_means else "iqm",
        difference=difference,
        difference_ci=ends,
        mean_difference=means.value,
        mean_difference_ci=ends if hypothesis.on_means else bootstrapped(estimates.mean),
        task_differences=dict(zip(arms[0].tasks, np.asarray(by_task).tolist(), strict=True)),
    )
