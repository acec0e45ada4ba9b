"""Arrays of scores, whose axes are those of rliable: seeds, then tasks, then steps."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Array, Curve

AXES = ("seed", "task", "step")
Labels = Mapping[str, Sequence[Any]]
"""By axis, the names of its entries. By default, seeds and tasks count from 0 and steps from 1."""


def as_numbers(scores: Any, where: str) -> Array:
    """From an array or from nested lists. None and masked entries become NaN."""
    try:
        array = np.asanyarray(scores)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(_ragged(scores, where) or f"{where} is no array: {error}") from None
    if array.dtype.kind not in "biuf":
        if array.ndim and (fault := _ragged(array, where)):
            raise UserError(fault)
        for index, cell in np.ndenumerate(np.array(scores, dtype=object)):
            if not (cell is None or isinstance(cell, int | float | np.integer | np.floating)):
                place = f"{where}{list(index) or ''}"
                raise UserError(f"{place} is {str(cell)[:40]!r}, which is not a number.")
    return np.asarray(np.ma.filled(array.astype(float), np.nan))


def _ragged(nested: Any, where: str) -> str | None:
    """A message on the first two lists that are equally deep and not equally long."""
    level = [(where, nested)]
    while level:
        sizes = [len(part) if _is_list(part) else None for _, part in level]
        for (place, _), size in zip(level, sizes, strict=True):
            if size != sizes[0]:
                first, other = (
                    "is a single value" if it is None else f"has a length of {it}"
                    for it in (sizes[0], size)
                )
                return (
                    f"{where} is ragged: {level[0][0]} {first}, and {place} {other}. Every seed "
                    "needs a score on each task and at each step. Finish the shorter runs, or "
                    "give a table with a row for each score."
                )
        if sizes[0] is None:
            break
        level = [(f"{at}[{i}]", part) for at, parts in level for i, part in enumerate(parts)]
    return None


def _is_list(part: Any) -> bool:
    return isinstance(part, list | tuple) or getattr(part, "ndim", 0) > 0


def to_curves(
    scores: Array,
    where: str,
    names: Mapping[str, str],
    axes: Sequence[str] = AXES,
    labels: Labels | None = None,
) -> list[Curve]:
    """The runs in an array, which may lack the last of the `axes`. These keep the order of AXES.

    `names` holds what all runs have in common.
    """
    labels = labels or {}
    _check_shape(scores.shape, where, axes, labels)
    sizes = dict(zip(axes, scores.shape, strict=False))
    stepped = "step" in sizes
    steps = labels.get("step", np.arange(1, sizes.pop("step") + 1)) if stepped else [0]
    entries = {axis: labels.get(axis, range(size)) for axis, size in sizes.items()}
    return [
        Curve.of(
            {**names, **{axis: str(entries[axis][i]) for axis, i in zip(sizes, run, strict=True)}},
            steps,
            np.atleast_1d(scores[run]),
            f"{where}{list(run) or ''}",
            has_steps=stepped,
        )
        for run in np.ndindex(*sizes.values())
    ]


def shape_in_words(axes: Sequence[str]) -> str:
    return f"({', '.join(f'{axis}s' for axis in axes)}{',' if len(axes) == 1 else ''})"


def _check_shape(shape: tuple[int, ...], where: str, axes: Sequence[str], labels: Labels) -> None:
    if not 0 < len(shape) <= len(axes):
        shapes = " or ".join(shape_in_words(axes[: n + 1]) for n in range(len(axes)))
        raise UserError(f"{where} has the shape {shape}. It needs the shape {shapes}.")
    axes = axes[: len(shape)]
    fault = f"{where} has the shape {shape}, which stands for {shape_in_words(axes)}"
    if 0 in shape:
        raise UserError(f"{fault}, so it has no {axes[shape.index(0)]}s and no scores.")
    named = {i: len(labels[axis]) for i, axis in enumerate(axes) if axis in labels}
    for index, size in named.items():
        if shape[index] != size:
            advice = "Correct the names, or the array."
            for order in permutations(range(len(shape))):
                if all(shape[order[i]] == length for i, length in named.items()):
                    advice = f"If its axes are swapped, put them in order with .transpose{order}."
                    break
            raise UserError(f"{fault}, but {size} {axes[index]}s are named. {advice}")


def looks_transposed(scores: Array) -> bool:
    """Whether the rows of (seeds, tasks) differ as tasks do, while its columns are alike."""
    rows, columns = scores.shape
    if min(rows, columns) < 2:
        return False
    agreement = _agreement(scores)
    beyond_chance = agreement * np.sqrt((rows - 1) * columns * (columns - 1) / 2) > 5
    return bool(beyond_chance and agreement > 0.7 and _agreement(scores.T) < 0.3)


def _agreement(scores: Array) -> float:
    """The mean of Spearman's correlations between the columns."""
    ranks = np.array(
        [
            np.searchsorted(ordered, own, "left") + np.searchsorted(ordered, own, "right")
            for own, ordered in zip(scores.T, np.sort(scores.T), strict=True)
        ]
    )
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    units = ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1)
    count = len(units)
    return float(((units.sum(axis=0) ** 2).sum() - (units**2).sum()) / (count * (count - 1)))
