"""Put the scores of several tasks on one scale, or say that they are not."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rltrials.analysis.design import Design
from rltrials.analysis.scores import CONSTANT, ArmScores, ScoreTable
from rltrials.plan.references import require_ordered
from rltrials.storage.stats import Interval
from rltrials.words import named, number

MAX_SCALE_RATIO = 10


def reference_scores(rows: ScoreTable, design: Design) -> dict[str, Interval]:
    """Each task's low and high. A baseline stands for its mean over seeds.

    With stages those are the first stage's, so that the scale is the same at every look.
    """
    frame = rows.of(design.metric)
    if design.stages:
        frame = frame[frame.seed.isin([CONSTANT, *map(str, design.stages.seeds_at(1))])]
    means = frame.sort_values("value").groupby(["arm", "task"]).value.mean()
    found = {}
    for task, ends in design.references.items():
        low, high = (float(means[end, task]) if isinstance(end, str) else end for end in ends)
        require_ordered(task, low, high)
        found[task] = low, high
    return found


def normalized(rows: ScoreTable, references: Mapping[str, Interval], metric: str) -> ScoreTable:
    low, high = np.array([references[task] for task in rows.keys.task]).reshape(-1, 2).T
    values = rows.values.assign(**{metric: (rows.values[metric] - low) / (high - low)})
    return replace(rows, values=values)


def scale_warnings(runs: Mapping[str, ArmScores], design: Design) -> list[str]:
    """If raw scores of very different sizes are pooled."""
    first = next(iter(runs.values()))
    if design.references or np.isfinite(design.limits.get(design.metric, np.inf)).all():
        return []
    scores = np.concatenate([arm.final for arm in runs.values()])
    lows, highs = np.nanmin(scores, axis=0), np.nanmax(scores, axis=0)
    sizes = np.maximum(-lows, highs)
    names = list(map(named, first.tasks))
    tasks = sorted((size, task) for size, task in zip(sizes, names, strict=True) if size)
    if tasks and tasks[-1][0] > MAX_SCALE_RATIO * tasks[0][0]:
        (least, small), (most, large) = tasks[0], tasks[-1]
        found = f"reach a size of {number(most)} on {large} and of {number(least)} on {small}"
    elif highs.min() < 0 < lows.max():
        above, below = names[lows.argmax()], names[highs.argmin()]
        found = f"are all positive on {above}, and all negative on {below}"
    else:
        return []
    return [
        f"The tasks have very different scales: scores {found}. They were pooled raw, so the large "
        "ones decide the IQM and the mean. Normalise them by reference scores, or read the scores "
        "by task."
    ]
