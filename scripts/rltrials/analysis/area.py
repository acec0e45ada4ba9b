"""The area under a run's curve: the mean of its scores over the snapshots that its rivals share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rltrials.analysis.design import Design
from rltrials.analysis.samples import padded
from rltrials.analysis.scores import ArmScores
from rltrials.plan.snapshots import LEAST_SHARE_OF_LOGS, shared_snapshots, unlike_curves


class Areas(NamedTuple):
    arms: dict[str, ArmScores]
    """Each run has its area as its final score."""
    snapshots: int
    """The fewest on any task."""
    fault: str
    """Why they are not alike, if so. Each arm's is then over its own snapshots."""


def areas(arms: Mapping[str, ArmScores], sign: int, design: Design) -> Areas:
    """A baseline that is scored once is a level line, whose area is that score."""
    curved = [name for name, arm in arms.items() if not _is_level(name, arm, design)]
    points = {name: [steps for steps, _ in arm.task_curves] for name, arm in arms.items()}
    faults, gaps = [], any(arms[name].unshared_steps for name in curved)
    for index in range(len(arms[curved[0]].tasks) if curved else 0):
        curves = [arms[name].task_curves[index][0].tolist() for name in curved]
        if unlike := unlike_curves(curves, LEAST_SHARE_OF_LOGS, gaps):
            faults.append(f"The arms {unlike[0]}. {unlike[1]}")
            continue
        shared = np.array(shared_snapshots(curves))
        for name in curved:
            points[name][index] = shared
    return Areas(
        {name: _area(arm, points[name], sign) for name, arm in arms.items()},
        min((len(own) for name in curved for own in points[name]), default=1),
        min(faults, default=""),
    )


def _is_level(name: str, arm: ArmScores, design: Design) -> bool:
    """A score that was imported is that of a final policy, and says nothing of its curve."""
    once = all(len(steps) == 1 for steps, _ in arm.task_curves)
    return once and name in design.baselines and design.sources.get(name) != "imported"


def _area(arm: ArmScores, points: list[np.ndarray], sign: int) -> ArmScores:
    """A failed run scores the floor throughout, so that a good start does not make up for it.

    The floor is a bound on final scores. If an earlier one lies below it, it is none on areas.
    """
    # Arms that are scored a few steps apart are read at the same ones, or the later would lead.
    curves = [
        np.array([np.interp(shared, steps, run) for run in scores])
        for (steps, scores), shared in zip(arm.task_curves, points, strict=True)
    ]
    means = padded([scores.mean(axis=1) for scores in curves])
    worst = np.array([sign * (sign * scores).min() for _, scores in arm.task_curves])
    return replace(
        arm,
        steps=arm.steps[-1:],
        values=np.where(arm.failed, worst, means)[:, :, None],
        true_floor=arm.true_floor and bool((arm.final == worst)[arm.failed].all()),
    )
