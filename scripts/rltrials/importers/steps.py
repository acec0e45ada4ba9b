"""A score belongs to its step: what a log shows of a step, and the score that it gives.

A log does not say how long an update or an episode is, so its usual gap stands for one.
"""

from dataclasses import replace

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Array, Curve

NEAR = 0.1
"""The share of a step by which the nearest point may miss it."""
SAME = 0.02
"""Steps that differ by this share count as one, since episodes end by chance."""


def usual_gap(steps: Array) -> int:
    """The second longest between two points, since one long gap shows nothing."""
    gaps = np.sort(np.diff(np.unique(steps), prepend=0))
    return int(gaps[-2]) if len(gaps) > 1 else 0


def reaches(steps: Array, step: int, share: float = 1 - NEAR) -> bool:
    """Whether a log gets to a share of the step, or its next point was due only after it."""
    return bool(len(steps) and (steps[-1] >= share * step or steps[-1] + usual_gap(steps) > step))


def stops_by(steps: Array, step: int, share: float = SAME) -> bool:
    """Whether a log ends by a step, but for a share of it or the update that was under way."""
    over = steps[-1] - step
    rounded = (steps[steps >= step] == steps[-1]).all()
    return bool(over <= share * step or (rounded and over <= max(NEAR * step, usual_gap(steps))))


def until(curve: Curve, step: int) -> Curve:
    """The points up to a step, which may be none."""
    if curve.steps[-1] <= step:
        return curve
    return replace(curve.take(curve.steps <= step), final_episodes=None)


def ended_at(curve: Curve, budget: int) -> Curve:
    """The log as it would be if training had kept to a budget."""
    return curve if stops_by(curve.steps, budget) else until(curve, budget)


def without_gaps(curve: Curve) -> Curve:
    """Less the steps at which NaN means "no value yet" or "none this time".

    One that stays is a divergence, unless the log has come back from as long a gap before.
    """
    finite = np.isfinite(curve.values)
    if finite.all() or not finite.any():
        return curve
    steps, index = np.unique(curve.steps, return_inverse=True)
    filled = np.unique(index[finite])
    is_gap = len(steps) - filled[-1] <= np.diff(filled).max(initial=1)
    end = len(steps) if is_gap and reaches(steps[filled], steps[-1]) else filled[-1]
    blank = np.isnan(curve.values) & ~np.isin(index, filled) & (index < end)
    blank |= index < filled[0]  # A best score so far starts at infinity.
    return curve.take(~blank if curve.failed is None else ~blank | curve.failed)


def after_restarts(steps: Array, where: Array, resumed: bool) -> Array:
    """Which points still count, given in the order in which they were logged.

    A run that goes back to a checkpoint replaces what it repeats. Unless it is known to be
    `resumed`, it must show this by going back to one of its steps, and then getting as far again.
    """
    _, firsts = np.unique(steps, return_index=True)
    again = ~np.isin(np.arange(len(steps)), firsts)[1:]
    drops = -np.diff(steps)
    far = drops > SAME * steps.max()  # Parallel workers log a little out of order.
    recovers = np.maximum.accumulate(steps[::-1])[-2::-1] >= steps[:-1]
    repeats = (drops > 0) & again & recovers & (steps[1:] > steps[0])
    if not resumed and len(unclear := np.flatnonzero(far & ~repeats)):
        raise restart_error(where[unclear[0] + 1], *steps[unclear[0] :][:2])
    restarts = np.append(np.where(far | repeats, steps[1:], np.inf), np.inf)
    return np.asarray(steps < np.minimum.accumulate(restarts[::-1])[::-1])


def restart_error(where: str, before: float, after: float) -> UserError:
    return UserError(
        f"{where}: the step goes back from {before:,.0f} to {after:,.0f}. If the run was resumed "
        "and counts anew, add the earlier steps to the later ones. If it went back to a "
        "checkpoint or ran again, remove the points that are outdated. If they are only out of "
        "order, sort them by step. If it is an episode's length, rename it."
    )


def final_window(steps: Array, rule: str) -> Array:
    """Which points count: those at the `last` step, or for `10%` those after 90% of it."""
    if rule == "last":
        return steps == steps[-1]
    percent = float(rule.removesuffix("%"))
    later = steps * 100.0 > steps[-1] * (100 - percent)
    return later | (steps == steps[-1]) | (percent == 100)


def final_score(steps: Array, values: Array, rule: str) -> float:
    """The mean of the points that count. It is not finite if one of them is not."""
    with np.errstate(invalid="ignore"):
        return float(values[final_window(steps, rule)].mean())
