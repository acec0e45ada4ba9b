"""The `comparisons` of stats.json: each hypothesis with its evidence, verdict and sentence."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rltrials.analysis import estimates, proportions
from rltrials.analysis.bootstrap import TAIL, Statistic, stretched_interval
from rltrials.analysis.design import Design
from rltrials.analysis.normalization import normalized, reference_scores
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import wins
from rltrials.analysis.scores import ArmScores, ScoreTable, scores_by_arm
from rltrials.analysis.sentences import sentence
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_bounds, ratio_interval
from rltrials.analysis.verdicts import decide, decide_at_look, score_evidence, step_evidence
from rltrials.analysis.welch import Contrast
from rltrials.errors import UserError
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis, all_pairs, pair
from rltrials.storage.stats import Comparison, Decision, Evidence, Interval, Look, StepRatio

Arms = Mapping[str, ArmScores]


def compare(
    rows: ScoreTable,
    runs: Arms,
    excluded: Collection[str],
    design: Design,
    episodes: ScoreTable | None = None,
) -> list[Comparison]:
    """`runs` holds the plan's own metric; any other is taken from `rows`.

    Verdicts over questions also need the final `episodes`.
    """
    hypotheses, entries, family = _hypotheses(runs, design), [], []
    for hypothesis in hypotheses:
        entry, evidence = _weigh(hypothesis, rows, episodes, runs, design)
        entry.excluded = [name for name in entry.weights if name in excluded]
        # An excluded claim keeps its place in the family, so an exclusion eases no other test.
        family.append(replace(evidence, p=1.0) if entry.excluded else evidence)
        entries.append(entry)
    return _judged(hypotheses, entries, decide(family, design.analysis), design)


def take_look(
    rows: ScoreTable, design: Design, earlier: Look | None, episodes: ScoreTable | None = None
) -> Look:
    """The decisions after the next stage. A closed claim takes no new scores."""
    assert design.stages is not None
    stages, number = design.stages, earlier.number + 1 if earlier else 1
    references = reference_scores(rows, design)
    rows = normalized(rows, references, design.metric)
    episodes = episodes and normalized(episodes, references, design.metric)
    runs = scores_by_arm(rows, design.metric, design)
    hypotheses, entries = _as_before(earlier, design) if earlier else _hypotheses(runs, design), []
    found: list[Evidence | None] = []
    for index, hypothesis in enumerate(hypotheses):
        if earlier and earlier.decisions[index].status != "open":
            entry, evidence = earlier.comparisons[index].model_copy(), None
        else:
            multiplier = stages.multiplier(number)
            entry, evidence = _weigh(hypothesis, rows, episodes, runs, design, multiplier)
        entries.append(entry)
        found.append(evidence)
    before = earlier.decisions if earlier else []
    # A comparison of all pairs claims no direction, so nothing can make it look futile.
    decisions = decide_at_look(
        found, before, stages, number, design.analysis, bool(design.hypotheses)
    )
    entries = _judged(hypotheses, entries, decisions, design)
    needed = {name for entry in entries if entry.status == "open" for name in entry.weights}
    return Look(
        number=number,
        seeds=list(stages.seeds_at(number)),
        continuing=[name for name in design.names if name in needed],
        decisions=decisions,
        comparisons=entries,
    )


def _hypotheses(runs: Arms, design: Design) -> Sequence[Hypothesis]:
    claims = design.hypotheses or all_pairs({name: arm.count for name, arm in runs.items()})
    return list(map(design.analysis.as_judged, claims))


def _as_before(look: Look, design: Design) -> Sequence[Hypothesis]:
    """In the stored order and direction, since a plan's lines may have been moved since."""
    stated = {hypothesis.id: hypothesis for hypothesis in design.hypotheses}
    claims = (stated[it.id] if it.id else pair(it.a, it.b) for it in look.comparisons)
    return list(map(design.analysis.as_judged, claims))


def _judged(
    hypotheses: Sequence[Hypothesis],
    entries: list[Comparison],
    decisions: Sequence[Decision],
    design: Design,
) -> list[Comparison]:
    for hypothesis, entry, decision in zip(hypotheses, entries, decisions, strict=True):
        entry.claim = hypothesis.claim(design.in_words(entry.metric))
        entry.p, entry.p_adjusted = decision.evidence.p, decision.p_adjusted
        entry.verdict, entry.look, entry.status = decision.verdict, decision.look, decision.status
        entry.p_look = decision.evidence.look
        entry.supported = decision.verdict == hypothesis.supported_by
        entry.sentence = sentence(hypothesis, entry, design)
    return entries


def _weigh(
    hypothesis: Hypothesis,
    rows: ScoreTable,
    episodes: ScoreTable | None,
    runs: Arms,
    design: Design,
    multiplier: int = 1,
) -> tuple[Comparison, Evidence]:
    metric, weights = hypothesis.metric or design.metric, contrast(hypothesis, design.cells)
    if metric != design.metric:
        # Another metric need only exist for these arms, at the steps that the claim uses.
        only = replace(design, arms=list(weights), baselines=[])
        runs = scores_by_arm(rows if hypothesis.faster_than else rows.final(), metric, only)
    arms, sign = [runs[name] for name in weights], design.sign(metric)
    questions = None
    if design.analysis.over_questions and hypothesis.on_means:
        assert episodes is not None
        seeds = {name: len(runs[name].seeds) for name in weights}
        questions = QuestionSpread.of(episodes, metric, weights, seeds, design)
    entry = _differences(hypothesis, weights, arms, design, multiplier, questions)
    weighted = [(weights[name], runs[name].sample(sign)) for name in weights]
    if hypothesis.arm:
        (_, a), (_, b) = weighted
        entry.iqm = estimates.iqm(arms[0].final).item(), estimates.iqm(arms[1].final).item()
        entry.probability_of_improvement = proportions.improvement(a, b)
        entry.probability_of_improvement_ci = proportions.improvement_interval(a, b, multiplier)
        low, high = proportions.rliable_improvement_interval(a, b, design.analysis)
        entry.rliable_ci = {"probability_of_improvement": (low, high)}
        entry.improvement_by_seed = wins(a.scores, b.scores).mean(axis=(0, 2)).tolist()
    if hypothesis.reaches is None:
        return entry, score_evidence(hypothesis, weighted, design.analysis, questions)

    if untrained := [name for name in weights if name in design.baselines]:
        raise UserError(
            f"{hypothesis.id} counts the training steps of {untrained[0]}, which is a baseline "
            "and takes none. Use `beats`, or name a trained arm."
        )
    goal = sign * hypothesis.reaches
    first, second = (
        StepsToThreshold.at(goal, np.where(arm.floored, np.nan, sign * arm.curves), arm.steps)
        for arm in arms
    )
    entry.step_ratio = StepRatio(
        bounds=_finite(ratio_bounds(first, second)),
        ci=_finite(ratio_interval(first, second, design.analysis, multiplier)),
        steps=[_finite(arm.steps) for arm in (first, second)],
        censored=[int(np.isinf(arm.steps).sum()) for arm in (first, second)],
    )
    return entry, step_evidence(hypothesis, first, second, design.analysis, multiplier)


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
    reach = sum(map(abs, weights.values())) / 2 * (arms[0].limits[1] - arms[0].limits[0])

    def bootstrapped(statistic: Statistic) -> Interval | None:
        ends = stretched_interval(statistic, weighted, design.analysis, multiplier)
        return estimates.clipped(ends, (-reach, reach))

    def as_tested(tail: float) -> Interval | None:
        ends = means.interval(tail / multiplier) if has_spread else None
        return estimates.clipped(ends, (-reach, reach))

    if hypothesis.on_means:
        difference, ends = means.value, as_tested(TAIL)
    else:
        difference = sum(weight * estimates.iqm(arm.scores).item() for weight, arm in weighted)
        ends = bootstrapped(estimates.iqm)
    by_task = sum(weight * np.sort(arm.scores, axis=0).mean(axis=0) for weight, arm in weighted)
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
        difference_of="mean" if hypothesis.on_means else "iqm",
        difference=difference,
        difference_ci=ends,
        mean_difference=means.value,
        mean_difference_ci=ends if hypothesis.on_means else bootstrapped(estimates.mean),
        margin_ci=as_tested(design.analysis.alpha) if hypothesis.margin else None,
        task_differences=dict(zip(arms[0].tasks, np.asarray(by_task).tolist(), strict=True)),
    )


def _finite(values: Iterable[float]) -> list[float | None]:
    """JSON has no infinity."""
    return [float(value) if np.isfinite(value) else None for value in values]
