"""The content of stats.json."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
from scipy.stats import trim_mean

from rltrials.analysis.comparisons import compare
from rltrials.analysis.design import RANDOM, Design
from rltrials.analysis.estimates import Array, aggregates, iqm, profile, round_for_ties
from rltrials.analysis.paired import compare_episodes, reference_baseline
from rltrials.analysis.scores import ArmScores, ScoreTable, scores_by_arm
from rltrials.plan.hypotheses import underpowered
from rltrials.storage.stats import (
    ArmStats,
    DecisionRule,
    LearningCurve,
    MetricInfo,
    PairedComparison,
    Stats,
)

UNSTABLE_SHARE = 0.2
MAX_POINTS = 200
"""Of a curve or a profile: more would not show at column width."""


def summarise(rows: ScoreTable, episodes: ScoreTable | None, design: Design) -> Stats:
    """The statistics of rows of scores, and of the final episodes where these are known."""
    runs = scores_by_arm(rows, design.metric, design)
    unstable = _unstable(runs, design)
    excluded = set(unstable) if design.analysis.exclude_unstable else set()
    thresholds = _thresholds(runs)
    sign = design.sign(design.metric)
    arms = {
        name: ArmStats(
            n=len(arm.seeds),
            **aggregates(arm.final, design.metrics[design.metric], design.analysis),
            scores=dict(zip(arm.seeds, arm.curves[:, -1].tolist(), strict=True)),
            step=int(arm.steps[-1]),
            baseline=name in design.baselines,
            constant=arm.constant,
            unstable=name in unstable,
            excluded=name in excluded,
            curve=_curve(arm, design),
            profile=profile(sign * arm.final, sign * thresholds, design.analysis),
        )
        for name, arm in runs.items()
    }
    comparisons = compare(rows, runs, excluded, design)
    paired: list[PairedComparison] = []
    warnings = [*rows.warnings, *_warnings(runs, unstable, design)]
    if episodes is not None:
        kept = [name for name in design.arms if name not in excluded]
        paired, unpaired = compare_episodes(episodes, kept, design)
        warnings += unpaired
    return Stats(
        metric=design.metric,
        registration=design.registration,
        metrics={name: MetricInfo(**asdict(metric)) for name, metric in design.metrics.items()},
        analysis=DecisionRule(**design.analysis.model_dump()),
        tasks=runs[design.names[0]].tasks,
        independent_tasks=design.independent_tasks,
        arms=arms,
        profile_thresholds=thresholds.tolist(),
        comparisons=comparisons,
        paired_baseline=reference_baseline(design),
        paired=paired,
        warnings=warnings,
    )


def _unstable(runs: Mapping[str, ArmScores], design: Design) -> dict[str, list[str]]:
    """The unstable arms, each with its seeds that beat the random baseline at no snapshot."""
    random = next((name for name in design.baselines if name.casefold() == RANDOM), None)
    if random is None:
        return {}
    sign = design.sign(design.metric)
    random_score = round_for_ties(sign * runs[random].final.mean())
    unstable = {}
    for name in design.arms:
        peaks = round_for_ties((sign * runs[name].curves).max(axis=1))
        failed = [
            seed for seed, peak in zip(runs[name].seeds, peaks, strict=True) if peak <= random_score
        ]
        if len(failed) / len(peaks) > UNSTABLE_SHARE:
            unstable[name] = failed
    return unstable


def _even_indices(count: int) -> Array:
    """Evenly spaced indices, the first and last among them."""
    return np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(int)


def _curve(arm: ArmScores, design: Design) -> LearningCurve:
    shown = _even_indices(len(arm.steps))
    middle, low, high = zip(
        *(iqm(arm.values[:, :, i], design.analysis) for i in shown), strict=True
    )
    # Over many tasks a seed's mean can lie far from the arm's IQM, so a seed shows its own IQM.
    seeds = trim_mean(arm.values[:, :, shown], 0.25, axis=1)
    return LearningCurve(
        steps=arm.steps[shown].tolist(),
        iqm=list(middle),
        low=list(low),
        high=list(high),
        seeds=dict(zip(arm.seeds, seeds.tolist(), strict=True)),
    )


def _thresholds(runs: Mapping[str, ArmScores]) -> Array:
    """The scores at which a profile steps, and a margin on each side."""
    scores = np.unique(np.concatenate([arm.final.ravel() for arm in runs.values()]))
    margin = 0.04 * (np.ptp(scores) or abs(scores[0]) or 1)
    return np.array([scores[0] - margin, *scores[_even_indices(len(scores))], scores[-1] + margin])


def _warnings(
    runs: Mapping[str, ArmScores], unstable: Mapping[str, list[str]], design: Design
) -> list[str]:
    fate = "left out, as the plan says" if design.analysis.exclude_unstable else "kept"
    warnings = [
        f"{name} is unstable: {len(seeds)} of {len(runs[name].seeds)} seeds ({', '.join(seeds)}) "
        f"never beat the random baseline. The arm is {fate}."
        for name, seeds in unstable.items()
    ]
    seeds = {name: None if arm.constant else len(arm.seeds) for name, arm in runs.items()}
    if few := [name for name, count in seeds.items() if count and count < 5]:
        warnings.append(
            f"With fewer than five seeds ({', '.join(few)}), 95% intervals are too narrow."
        )
    warnings += [
        f"The curve of {name} leaves out {arm.unshared_steps} steps that some of its runs lack."
        for name, arm in runs.items()
        if arm.unshared_steps
    ]
    counts = {name: len(runs[name].seeds) for name in design.arms}
    if len(set(counts.values())) > 1:
        listing = ", ".join(f"{name} has {count}" for name, count in counts.items())
        warnings.append(f"Check that no run is missing, as the numbers of seeds differ: {listing}.")
    ends = {name: int(runs[name].steps[-1]) for name in design.arms}
    if len(set(ends.values())) > 1:
        listing = ", ".join(f"{name} at {step:,}" for name, step in ends.items())
        warnings.append(f"The arms end at different steps: {listing}.")
    tasks = len(runs[design.names[0]].tasks)
    if tasks == 1 or not design.independent_tasks:
        warnings += underpowered(design.hypotheses, design.analysis, seeds, tasks)
    return warnings
