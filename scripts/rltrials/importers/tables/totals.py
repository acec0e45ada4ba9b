"""A spreadsheet's row of means or totals, which is no run."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Curve

LABELS = {
    *("mean", "average", "avg", "median", "total", "grand total", "sum", "overall", "all"),
    *("std", "sd", "stdev", "min", "max"),
    *("mittelwert", "durchschnitt", "summe", "gesamt", "ergebnis", "moyenne", "somme"),
    *("media", "média", "promedio", "suma", "totale", "gemiddelde", "totaal"),
}


def is_label(name: str) -> bool:
    return name.casefold().strip(":.") in LABELS


def without_totals(curves: list[Curve], warnings: list[str]) -> list[Curve]:
    """Leave out what has both the label and the value of a summary. Tell of what has either."""
    sizes = Counter(curve.run[0] for curve in curves)
    labels = [_labelled(curve, sizes[curve.run[0]] == 1) for curve in curves]
    runs = [curve for curve, role in zip(curves, labels, strict=True) if not role]
    kept = []
    for curve, role in zip(curves, labels, strict=True):
        if role and _summarises(curve, role, runs):
            warnings.append(
                f"{curve.where[0]}: {curve.names[role]!r} summarises other rows, and was left out."
            )
            continue
        if role not in ("", "arm"):  # It would count towards an arm's score.
            raise UserError(
                f"{curve.where[0]}: {curve.names[role]!r} is named like a summary of other rows. "
                f"Remove it, or rename it if it is a {role}."
            )
        kept.append(curve)
        if role or (curve is curves[-1] and _is_exact_total(curve, runs)):
            warnings.append(
                f"{curve.where[0]}: {curve.names['arm']!r} was read as the name of an arm. If it "
                "is a summary of other rows, remove it."
            )
    return kept


def _labelled(curve: Curve, whole_arm: bool) -> str:
    """Which of a lone score's names is the label of a summary, if any.

    An arm or a task that has several seeds may well be called `max`.
    """
    roles = ["seed"] if curve.names.get("seed") and not whole_arm else curve.names
    found = [role for role in roles if is_label(curve.names[role])]
    return found[0] if found and len(curve.values) == 1 else ""


def _summarises(curve: Curve, role: str, runs: Sequence[Curve]) -> bool:
    shared = {key: name for key, name in curve.names.items() if name and key not in (role, "seed")}
    values = np.array([run.values[-1] for run in runs if shared.items() <= run.names.items()])
    if len(values) < 2 or not np.isfinite(values).all():
        return False
    value = curve.values[0]
    rounding = 0.5 if value % 1 == 0 else 0.005
    summaries = [f(values) for f in (np.mean, np.sum, np.median, np.min, np.max, np.std)]
    return any(
        math.isclose(value, summary, rel_tol=0.001, abs_tol=rounding)
        for summary in [*summaries, np.std(values, ddof=1)]
    )


def _is_exact_total(curve: Curve, runs: Sequence[Curve]) -> bool:
    """A constant, under a label in any language, that is the mean or the sum of all others."""
    values = [run.values[-1] for run in runs if run is not curve]
    if "arm" not in curve.names or curve.names.get("seed") != "" or len(set(values)) < 2:
        return False
    totals = (sum(values), sum(values) / len(values))
    return any(math.isclose(curve.values[-1], total, rel_tol=1e-4) for total in totals)
