"""The content of stats.json."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from rltrials.analysis.bootstrap import TAIL
from rltrials.analysis.cautions import cautions
from rltrials.analysis.comparisons import compare
from rltrials.analysis.counted import Counted, require_seeds_to_exclude
from rltrials.analysis.design import RANDOM, Design
from rltrials.analysis.estimates import aggregates, band, interval, iqm, mean
from rltrials.analysis.failures import ranked
from rltrials.analysis.paired import compare_episodes, reference_baseline
from rltrials.analysis.proportions import profile, share_interval
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Array, round_for_ties
from rltrials.analysis.scores import ArmScores, ScoreTable, scores_by_arm
from rltrials.analysis.welch import Contrast
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.storage.stats import (
    ArmStats,
    DecisionRule,
    Interval,
    LearningCurve,
    Look,
    MetricInfo,
    PairedComparison,
    StageStats,
    Stats,
    TaskStats,
)
from rltrials.words import unmarked

UNSTABLE_SHARE = 0.2
MAX_POINTS = 200
"""Of a curve or a profile: more would not show at column width."""


def summarise(
    rows: ScoreTable, episodes: ScoreTable | None, design: Design, looks: Sequence[Look] = ()
) -> Stats:
    """The statistics of rows of scores, and of the final episodes where these are known.

    In a study with stages, the comparisons are those that its `looks` have stored.
    """
    rows, episodes, design, runs, raw, references = scores = Counted.of(rows, episodes, design)
    pooled, held_out = scores.pooled_tasks, design.held_out
    rows, episodes = rows.on_tasks(pooled), episodes and episodes.on_tasks(pooled)
    unstable = _unstable(runs, design)
    excluded = set(unstable) if design.analysis.exclude_unstable else set()
    thresholds = _thresholds(runs)
    sign, metric, stages = design.sign(design.metric), design.judged(design.metric), design.stages
    # A table without a plan may have left out the runs that failed, unless it marks some.
    failures_known = design.seeds is not None or any(arm.failed_runs for arm in runs.values())
    arms = {}
    for name, arm in runs.items():
        # The scores decided where an arm stopped, so its intervals are those of that look.
        source = design.sources.get(name, "evaluated")
        staged = source != "imported" and stages
        copies = dict(design.repeats.get(name, {}))
        look = staged.look_at(len(arm.seeds) + len(copies)) if staged else 1
        multiplier = staged.multiplier(look) if staged else 1
        count, trained = arm.runs, name in design.arms
        arms[name] = ArmStats(
            n=arm.fewest,
            **aggregates(arm.sample(), metric, design.analysis, arm.limits, multiplier),
            failed=arm.failed_seeds,
            copies=copies,
            runs=count,
            failed_runs=arm.failed_runs,
            failure_rate_ci=share_interval(arm.failed_runs / count, count, TAIL / multiplier)
            if trained and failures_known and (source != "imported" or arm.failed_runs)
            else None,
            source=source,
            levels=dict(design.cells.get(name, {})),
            scores=arm.by_seed(arm.curves[:, -1]),
            step=int(arm.steps[-1]),
            baseline=not trained,
            fixed=name in design.fixed,
            constant=arm.constant,
            unstable=name in unstable,
            excluded=name in excluded,
            tasks={
                task: _task(raw[name].on_task(task), design, multiplier) for task in scores.tasks
            },
            curve=_curve(arm, design, multiplier),
            metrics=dict(_further(name, rows, design, multiplier)),
            profile=profile(ranked(arm.sample(sign)), sign * thresholds, multiplier),
        )
        if arm.constant and name in design.fixed and episodes and design.analysis.over_questions:
            ends = _over_questions(name, arm, episodes, design)
            arms[name].mean_ci = ends
            arms[name].iqm_ci = ends if len(pooled) == 1 else None
    comparisons = looks[-1].comparisons if looks else compare(scores, excluded)
    paired: list[PairedComparison] = []
    warnings, marked = list(cautions(scores, arms, unstable)), dict[str, str]()
    if episodes is not None:
        kept = [name for name in (*design.arms, *design.fixed) if name not in excluded]
        paired, unpaired = compare_episodes(episodes, kept, design, runs[design.names[0]].limits)
        warnings += unpaired
    return Stats(
        metric=design.metric,
        registration=design.registration,
        metrics={name: MetricInfo(**asdict(design.judged(name))) for name in design.metrics},
        raw_label=design.metrics[design.metric].label,
        references=references,
        analysis=DecisionRule(version=ANALYSIS_VERSION, **design.analysis.model_dump()),
        stages=StageStats(
            size=stages.size,
            most_seeds=len(stages.seeds),
            looks_planned=stages.looks,
            looks_taken=len(looks),
            decisions=[look.decisions for look in looks],
        )
        if stages
        else None,
        tasks=scores.tasks,
        pooled_tasks=pooled,
        held_out={
            task: unmarked(held_out.mark(task), marked)
            for task in scores.tasks
            if held_out.arms_without(task)
        },
        independent_tasks=design.independent_tasks,
        arms=arms,
        profile_thresholds=thresholds.tolist(),
        comparisons=comparisons,
        paired_baseline=reference_baseline(design),
        paired=paired,
        warnings=[unmarked(warning, marked) for warning in warnings],
        marked=marked,
    )


def _over_questions(name: str, arm: ArmScores, episodes: ScoreTable, design: Design) -> Interval:
    """That of a fixed model's mean, kept within the scores that its answers got."""
    spread = QuestionSpread.of(episodes, design.metric, {name: 1}, {name: 1}, design).alone()
    low, high = Contrast.of([(1, arm.sample())], spread).interval(TAIL)
    seen = episodes.values[design.metric]
    return max(low, seen.min()), min(high, max(seen.max(), seen.min() + spread.reach))


def _unstable(runs: Mapping[str, ArmScores], design: Design) -> dict[str, list[str]]:
    """The unstable arms, each with its seeds that beat the random baseline at no snapshot."""
    random = next((name for name in design.baselines if name.casefold() == RANDOM), None)
    if random is None:
        return {}
    sign = design.sign(design.metric)
    random_score = round_for_ties(sign * mean(runs[random].final))
    unstable = {}
    for name in design.arms:
        require_seeds_to_exclude(name, runs[name], design.analysis)
        if runs[name].own_seeds:
            continue
        peaks = round_for_ties((sign * runs[name].curves).max(axis=1))
        failed = [
            seed for seed, peak in zip(runs[name].seeds, peaks, strict=True) if peak <= random_score
        ]
        if len(failed) / len(peaks) > UNSTABLE_SHARE:
            unstable[name] = failed
    return unstable


def _even_indices(count: int, most: int = MAX_POINTS) -> Array:
    """Evenly spaced indices, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _further(
    name: str, rows: ScoreTable, design: Design, multiplier: int
) -> Iterator[tuple[str, TaskStats]]:
    """On each further metric that all of this arm's runs end with a score on."""
    only = replace(design, arms=[name], baselines=[])
    own = rows.keep(rows.keys.arm == name)
    final = own.final().values
    for metric in sorted(design.metrics):
        if metric != design.metric and metric in final and np.isfinite(final[metric]).all():
            valued = own.keep(np.isfinite(own.values[metric]))
            yield metric, _task(scores_by_arm(valued, metric, only)[name], design, multiplier)


def _task(arm: ArmScores, design: Design, multiplier: int) -> TaskStats:
    iqm_ci, mean_ci = (
        interval(statistic, arm.sample(), design.analysis, arm.limits, multiplier)
        for statistic in (iqm, mean)
    )
    return TaskStats(
        iqm=iqm(arm.final).item(),
        iqm_ci=iqm_ci,
        mean=mean(arm.final).item(),
        mean_ci=mean_ci,
        scores=arm.by_seed(arm.curves[:, -1]),
        failed=arm.failed_seeds,
        step=int(arm.steps[-1]),
        curve=_curve(arm, design, multiplier, MAX_POINTS // 5),
    )


def _curve(
    arm: ArmScores, design: Design, multiplier: int, most: int = MAX_POINTS
) -> LearningCurve:
    shown = _even_indices(len(arm.steps), most)
    scores = arm.values[:, :, shown].transpose(2, 0, 1)
    middle = iqm(scores).tolist()
    low = high = middle if arm.constant else []
    if arm.fewest > 1:
        rule = design.analysis
        low, high = band(iqm, scores, arm.independent_tasks, rule, arm.limits, multiplier).tolist()
    # Over many tasks a seed's mean can lie far from the arm's IQM, so a seed shows its own IQM.
    seeds = iqm(arm.values[: arm.fewest, :, shown].transpose(0, 2, 1)[..., None])
    return LearningCurve(
        steps=arm.steps[shown].tolist(),
        iqm=middle,
        low=low,
        high=high,
        seeds=arm.by_seed(seeds),
        mean=[mean(point).item() for point in scores],
        standard_error=[
            math.sqrt(math.fsum(term for term, _ in arm.sample(point=point).mean_variances()))
            for point in shown
            if arm.fewest > 1
        ],
    )


def _thresholds(runs: Mapping[str, ArmScores]) -> Array:
    """The scores at which a profile steps, and a margin on each side."""
    scores = np.unique(np.concatenate([arm.final.ravel() for arm in runs.values()]))
    scores = scores[~np.isnan(scores)]
    margin = 0.04 * (np.ptp(scores) or abs(scores[0]) or 1)
    return np.array([scores[0] - margin, *scores[_even_indices(len(scores))], scores[-1] + margin])
