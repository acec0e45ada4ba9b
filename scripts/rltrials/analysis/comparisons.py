"""The `comparisons` of stats.json: each hypothesis with its evidence, verdict and sentence."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
from rliable.metrics import aggregate_iqm

from rltrials.analysis.design import Design
from rltrials.analysis.estimates import improvement, wins
from rltrials.analysis.permutation import Sample
from rltrials.analysis.scores import ArmScores, ScoreTable, scores_by_arm
from rltrials.analysis.sentences import sentence
from rltrials.analysis.steps_to_threshold import StepsToThreshold, ratio_bounds, ratio_interval
from rltrials.analysis.verdicts import Evidence, decide, score_evidence, step_evidence
from rltrials.errors import UserError
from rltrials.plan.hypotheses import Hypothesis, all_pairs
from rltrials.storage.stats import Comparison, StepRatio


def compare(
    rows: ScoreTable, runs: Mapping[str, ArmScores], excluded: Collection[str], design: Design
) -> list[Comparison]:
    """`runs` holds the plan's own metric; any other is taken from `rows`."""
    seeds = {name: None if arm.constant else len(arm.seeds) for name, arm in runs.items()}
    hypotheses = design.hypotheses or all_pairs(seeds)
    entries, family = [], []
    for hypothesis in hypotheses:
        pair = runs
        if hypothesis.metric not in (None, design.metric):
            # Another metric need only exist for these two arms, at the steps that the claim uses.
            only = replace(design, arms=[hypothesis.arm, hypothesis.other], baselines=[])
            pair = scores_by_arm(
                rows if hypothesis.faster_than else rows.final(), hypothesis.metric, only
            )
        entry, evidence = _compare_pair(
            hypothesis, pair[hypothesis.arm], pair[hypothesis.other], design
        )
        entry.excluded = [name for name in (entry.a, entry.b) if name in excluded]
        # An excluded claim keeps its place in the family, so an exclusion eases no other test.
        family.append(replace(evidence, p=1.0) if entry.excluded else evidence)
        entries.append(entry)

    decisions = decide(family, design.analysis)
    for hypothesis, entry, evidence, (p, verdict) in zip(
        hypotheses, entries, family, decisions, strict=True
    ):
        metric = entry.metric.replace("_", " ")
        entry.claim, entry.p, entry.p_adjusted = hypothesis.claim(metric), evidence.p, p
        entry.verdict = verdict
        entry.supported = verdict == ("equivalent" if hypothesis.equivalent_to else "better")
        entry.sentence = (
            f"Whether {entry.claim} was not tested, since the plan leaves out unstable arms "
            f"({', '.join(entry.excluded)})."
            if entry.excluded
            else sentence(hypothesis, entry, metric, design.analysis)
        )
    return entries


def _compare_pair(
    hypothesis: Hypothesis, a: ArmScores, b: ArmScores, design: Design
) -> tuple[Comparison, Evidence]:
    metric = hypothesis.metric or design.metric
    sign, analysis = design.sign(metric), design.analysis
    ours, theirs = Sample(sign * a.final, a.constant), Sample(sign * b.final, b.constant)
    probability = improvement(ours.scores, theirs.scores, analysis)
    entry = Comparison(
        id=hypothesis.id if design.hypotheses else None,
        a=hypothesis.arm,
        b=hypothesis.other,
        metric=metric,
        n=(ours.seeds, theirs.seeds),
        iqm=(aggregate_iqm(np.sort(a.final, axis=0)), aggregate_iqm(np.sort(b.final, axis=0))),
        probability_of_improvement=probability.value,
        probability_of_improvement_ci=(probability.low, probability.high),
        improvement_by_seed=wins(ours.scores, theirs.scores).mean(axis=(0, 2)).tolist(),
    )
    if hypothesis.reaches is None:
        return entry, score_evidence(hypothesis, ours, theirs, analysis, design.independent_tasks)

    if untrained := [name for name in (entry.a, entry.b) if name in design.baselines]:
        raise UserError(
            f"{hypothesis.id} counts the training steps of {untrained[0]}, which is a baseline "
            "and takes none. Use `beats`, or name a trained arm."
        )
    goal = sign * hypothesis.reaches
    first, second = (StepsToThreshold.at(goal, sign * arm.curves, arm.steps) for arm in (a, b))
    entry.step_ratio = StepRatio(
        bounds=_finite(ratio_bounds(first, second)),
        ci=_finite(ratio_interval(first, second, analysis)),
        steps=[_finite(arm.steps) for arm in (first, second)],
        censored=[int(np.isinf(arm.steps).sum()) for arm in (first, second)],
    )
    return entry, step_evidence(hypothesis, first, second, analysis)


def _finite(values: Iterable[float]) -> list[float | None]:
    """JSON has no infinity."""
    return [float(value) if np.isfinite(value) else None for value in values]
