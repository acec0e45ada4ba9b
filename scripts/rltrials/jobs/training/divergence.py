"""Tell from a training curve or an error that a run has diverged, whatever its learner."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

# Of the episodes that ended in an update, so they have no value in an update without any.
EPISODE_PREFIXES = ("episode", "ep_")


def find_divergence(
    curve: Sequence[Mapping[str, float]], metrics: Collection[str]
) -> tuple[int, str] | None:
    """The first step and column from which a value stayed NaN or infinite to the curve's end.

    Learners also log NaN for "no value yet" and "none this time". So a column counts only if it
    never recovered from such a gap, and if it has been finite or is a loss.
    """
    found = []
    for column in {name for row in curve for name in row} - set(metrics):
        logged = [row for row in curve if isinstance(row.get(column), int | float)]
        finite = [index for index, row in enumerate(logged) if math.isfinite(row[column])]
        first = finite[-1] + 1 if finite else 0
        unbroken = first - finite[0] == len(finite) if finite else "loss" in column.lower()
        if unbroken and first < len(logged) and not column.startswith(EPISODE_PREFIXES):
            found.append((int(logged[first]["step"]), column))
    return min(found, default=None)


def reports_nan(error: Exception) -> bool:
    """Whether torch has refused to sample from a policy whose output is not finite."""
    pattern = r"(?s)found invalid values:.*\b(nan|inf)\b|probability tensor contains either"
    return bool(re.search(pattern, str(error)))
