"""Each arm's difference from the full method. It describes the scores, and tests nothing."""

from collections import Counter

import numpy as np

from rltrials.analysis import estimates
from rltrials.analysis.bootstrap import difference_interval
from rltrials.analysis.design import Design
from rltrials.analysis.samples import Sample, padded
from rltrials.plan.factors import numeric_factors
from rltrials.storage.stats import Interval, Stats


def full_method(stats: Stats) -> str | None:
    """The plan's choice, or else the arm that most hypotheses compare, or else the first.

    The first arm of a sweep has only the lowest value of some setting, and is no full method.
    """
    arms = [name for name, arm in stats.arms.items() if not (arm.baseline or arm.excluded)]
    if chosen := stats.presentation.full_method:
        return None if stats.arms[chosen].excluded else chosen
    pairs = [it for it in stats.comparisons if it.id and {it.a, it.b} <= set(arms)]
    if not pairs and numeric_factors({name: arm.levels for name, arm in stats.arms.items()}):
        return None
    named, first = Counter(n for it in pairs for n in (it.a, it.b)), Counter(it.a for it in pairs)
    return max(arms, key=lambda name: (named[name], first[name])) if arms[1:] else None


def mean_difference(
    stats: Stats, design: Design, arm: str, full: str
) -> tuple[float, Interval | None]:
    """That of a comparison of the two on the plan's metric, with the same 95% interval."""
    weighted = [(1.0, _sample(stats, arm)), (-1.0, _sample(stats, full))]
    multiplier = 1
    if stages := design.stages:  # The scores decided where the arms stopped.
        staged = (it for it in map(stats.arms.__getitem__, (arm, full)) if it.source != "imported")
        looks = (stages.look_at(it.n + len(it.copies)) for it in staged)
        multiplier = max(map(stages.multiplier, looks), default=1)
    ends = difference_interval(estimates.mean, weighted, design.analysis, multiplier)
    info = stats.metrics[stats.metric]
    if info.best is not None and info.worst is not None:
        reach = abs(info.best - info.worst)
        values = np.concatenate([sample.scores.ravel() for _, sample in weighted])
        if np.nanmax(values) - np.nanmin(values) <= reach:
            ends = estimates.clipped(ends, (-reach, reach))
    return stats.arms[arm].mean - stats.arms[full].mean, ends


def _sample(stats: Stats, name: str) -> Sample:
    arm, columns = stats.arms[name], []
    for task in sorted(stats.pooled_tasks):
        low, high = stats.references.get(task, (0, 1))
        columns.append((np.array([*arm.tasks[task].scores.values()]) - low) / (high - low))
    return Sample(padded(columns), arm.constant, stats.independent_tasks)
