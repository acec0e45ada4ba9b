"""Finds the arms of a language model whose training had next to nothing to learn from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from rltrials.storage.curves import read_curve
from rltrials.study.runs import Run
from rltrials.words import listing, named


def idle_training(runs: Iterable[Run]) -> Iterator[str]:
    """A sentence for each cause, with its arms."""
    curves: dict[str, list[dict[str, float]]] = defaultdict(list)
    for run in runs:
        if run.arm.text and run.paths.curve.exists():
            rows = read_curve(run.paths.curve)
            arm = " on ".join(map(named, filter(None, (run.arm.name, run.arm.task))))
            curves[arm] += [it for it in rows if {"flat_groups", "truncated"} <= it.keys()]
    cut_off, unrewarded = [], []
    for arm, rows in sorted(curves.items()):
        flat, cut = (
            fmean([row[key] for row in rows] or [0]) for key in ("flat_groups", "truncated")
        )
        if flat > 0.5 and cut > 0.5:
            cut_off.append(f"{arm} ({flat:.0%} of groups, {cut:.0%} of answers)")
        elif flat == 1:
            unrewarded.append(arm)
    if cut_off:
        yield (
            "In most training groups all answers earned the same, which gives no gradient, and "
            f"most answers were cut off: {listing(cut_off)}. Unless the task is solved, raise "
            "learner.max_new_tokens."
        )
    if unrewarded:
        yield (
            "In every training group all answers earned the same, so the reward taught "
            f"{listing(unrewarded)} nothing."
        )
