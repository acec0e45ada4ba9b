"""The steps at which a run is scored, and those at which the curves of several arms line up."""

from bisect import bisect_left
from collections.abc import Sequence

from rltrials.errors import UserError

MAX_SNAPSHOTS = 10_000
NEAR = 0.02
"""Two snapshots stand for one step if they are at most this share of the budget apart."""
LEAST_SHARE_OF_LOGS = 0.5
"""A log may begin late or have gaps, so an area may leave out some snapshots."""
UNEVEN = 0.1
"""The share of the budget by which the snapshots that are left may miss an even spacing."""

Steps = Sequence[int]


def snapshot_steps(budget: int, count: int, stride: int) -> tuple[int, ...]:
    """Evenly spaced steps up to the budget, each rounded up to a whole update."""
    if (count := min(count, -(-budget // stride))) > MAX_SNAPSHOTS:
        raise UserError(
            f"snapshots: each run would keep and evaluate {count:,} policies, and the limit is "
            f"{MAX_SNAPSHOTS:,}. It is their number, and not the steps between them."
        )
    updates = {-(-budget * share // (count * stride)) for share in range(1, count + 1)}
    return tuple(stride * update for update in sorted(updates))


def shared_snapshots(curves: Sequence[Steps]) -> list[int]:
    """The coarsest curve's steps that all have nearly, moved to within the steps of each."""
    coarsest = min(curves, key=lambda steps: (len(steps), list(steps)))
    first, last = max(steps[0] for steps in curves), min(steps[-1] for steps in curves)
    shared = set()
    for step in coarsest:
        found = [_nearest(steps, step) for steps in curves]
        if max(found) - min(found) <= NEAR * coarsest[-1]:
            shared.add(min(max(step, first), last))
    return sorted(shared)


def unlike_curves(
    curves: Sequence[Steps], least_share: float = 1, gaps: bool = False
) -> tuple[str, str] | None:
    """A clause on why their areas cannot be compared, and the fix.

    They must have the `least_share` of the coarsest one's snapshots in common. With `gaps`, some
    runs have more steps than their arm's curve.
    """
    ends, fewest = [steps[-1] for steps in curves], min(map(len, curves))
    if fewest < 2:
        return (
            "have no curve to take the area under, as one of them is scored only once",
            "Give each several `snapshots`, or logs with steps.",
        )
    if max(ends) - min(ends) > NEAR * min(ends):
        return (
            f"end at different steps ({min(ends):,} and {max(ends):,}), so their areas differ",
            "Give them one budget, which their updates divide.",
        )
    if len(shared := shared_snapshots(curves)) < max(2, least_share * fewest):
        return (
            "are scored at different steps, so their areas differ",
            "Choose `budget` and `snapshots` so that each snapshot ends an update of every arm, "
            "and falls on a step of any log.",
        )
    if (gaps or len(shared) < max(map(len, curves))) and not _is_even(shared):
        return (
            f"lack scores over part of training, as the {len(shared)} steps that all of their runs "
            f"have are bunched (from step {shared[0]:,} on)",
            "Give the whole log of every run, with scores at even steps.",
        )
    return None


def _is_even(steps: Steps) -> bool:
    """Whether they lie evenly over the budget, with or without one at its start."""
    shares, count = [step / steps[-1] for step in steps], len(steps)
    return any(
        all(abs(it - n / (count - 1 + start)) <= UNEVEN for n, it in enumerate(shares, start))
        for start in (0, 1)
    )


def _nearest(steps: Steps, step: int) -> int:
    after = min(bisect_left(steps, step), len(steps) - 1)
    return min(steps[max(after - 1, 0)], steps[after], key=lambda own: abs(own - step))
