"""Finds the arms of a language model whose training had next to nothing to learn from."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from rltrials.plan.arms import Run
from rltrials.storage.curves import read_curve


def idle_training(runs: Iterable[Run]) -> list[str]:
    """A sentence for each such arm."""
    curves: dict[str, list[dict[str, float]]] = defaultdict(list)
    for run in runs:
        if run.arm.text and run.paths.curve.exists():
            rows = read_curve(run.paths.curve)
            curves[str(run.arm)] += [it for it in rows if {"flat_groups", "truncated"} <= it.keys()]
    sentences = []
    for arm, rows in sorted(curves.items()):
        flat, cut = (
            fmean([row[key] for row in rows] or [0]) for key in ("flat_groups", "truncated")
        )
        fact = f"In {flat:.0%} of the training groups of {arm} all answers earned the same"
        if flat > 0.5 and cut > 0.5:
            sentences.append(
                f"{fact}, which gives no gradient, and {cut:.0%} of its answers were cut off. "
                "Unless the task is solved, raise learner.max_new_tokens."
            )
        elif flat == 1:
            sentences.append(f"{fact}, so the reward taught it nothing.")
    return sentences
