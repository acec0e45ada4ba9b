"""How long each arm had trained at each point of its curve, by the ledger and without start-up."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from rltrials.analysis.samples import Array
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import RunKey, RunPaths, glob
from rltrials.storage.stats import Stats


def training_seconds(stats: Stats, runs: Mapping[RunKey, RunPaths]) -> dict[str, list[float]]:
    """Means over the runs that finished, since one that failed early is not a fast one."""
    found = defaultdict(list)
    for key, run in runs.items():
        arm = stats.arms[key.arm]
        if key.task and key.task not in stats.pooled_tasks:
            continue
        last = arm.tasks[key.task].step if key.task else arm.step
        if (clock := _clock(run, last)) is not None:
            found[key.arm].append(np.interp(np.multiply(arm.curve.steps, last / arm.step), *clock))
    return {name: np.mean(own, axis=0).tolist() for name, own in found.items()}


def _clock(run: RunPaths, end: int) -> Array | None:
    """Steps up to `end`, and their seconds. Work that was lost and done again counts once."""
    if end == 0:
        return np.zeros((2, 1))
    attempts = [Attempt.read(file) for file in glob(run.attempt("train", "*"))]
    attempts.sort(key=lambda attempt: -attempt.attempt)
    for attempt in attempts:
        if (start := attempt.first_step or 0) < end <= start + attempt.steps:
            own = _without_start_up(attempt)
            shorter = attempt.continues and all((it.first_step or 0) >= start for it in attempts)
            before = _clock(RunPaths(run.study, attempt.continues or "") if shorter else run, start)
            if own is None or before is None:
                return None
            steps = np.append(own[0][own[0] < end], end)
            return np.hstack([before, [steps, before[1, -1] + np.interp(steps, *own)]])
    return None


def _without_start_up(attempt: Attempt) -> Array | None:
    """The first steps include imports and compilation, so they get the pace of the rest."""
    if attempt.clock == [] or not attempt.steps_per_second:
        return None
    start = attempt.first_step or 0
    end = start + attempt.steps
    total = attempt.training_seconds or attempt.steps / attempt.steps_per_second
    marks = [mark for mark in attempt.clock or () if start < mark[0] < end]
    steps, seconds = np.array([(start, 0), *marks, (end, total)], float).T
    # A log that appeared only near the end tells nothing of the pace.
    if marks and steps[1] - start <= attempt.steps / 2:
        pace = (total - seconds[1]) / (end - steps[1])
        seconds[1:] -= max(0, seconds[1] - pace * (steps[1] - start))
    else:
        steps, seconds = steps[[0, -1]], seconds[[0, -1]]
    return np.array([steps, seconds])
