"""Scores that a program hands over, as an array for each arm or as a DataFrame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rltrials.errors import UserError, abridged, suggest
from rltrials.importers.curve import Array, Curve
from rltrials.importers.files import LogFile
from rltrials.importers.finding import Format, Log
from rltrials.importers.formats.arrays import (
    AXES,
    Labels,
    as_numbers,
    looks_transposed,
    shape_in_words,
    to_curves,
)
from rltrials.importers.formats.nested import unlike_tasks
from rltrials.importers.reading import Runs, read_found
from rltrials.importers.source import LogSource
from rltrials.importers.tables.layouts import read_table
from rltrials.importers.tables.table import Cell, LogTable, column_key

Failed = Mapping[str, Iterable[Any]]
"""By arm, the rows of the runs that failed, or pairs of a row and a task."""
_ROWS = "List rows, which count from 0, or pairs of a row and a task."


def read_frame(frame: pd.DataFrame, source: LogSource) -> Runs:
    """It is read as the same table in a file would be."""
    file = LogFile(Path(source.files[0]))
    places = [f"{file.path}, row {label}" for label in frame.index]
    if named := [name for name in frame.index.names if name not in (None, *frame.columns)]:
        frame = frame.reset_index(named)
    header = [str(name).strip() for name in frame.columns]
    columns = [_cells(column) for _, column in frame.items()]
    rows = zip(places, zip(*columns, strict=True), strict=False)
    return _as_logged(
        read_table(LogTable.of(file, str(file.path), header, rows), source), file, source
    )


def _cells(column: pd.Series) -> list[Cell]:
    def cell(value: Any) -> Cell:
        return float(value) if isinstance(value, float | np.floating) else str(value).strip()

    if pd.api.types.is_bool_dtype(column):  # A success is a score of 1.
        column = column.astype("Int64")
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if missing else cell(value) for value, missing in pairs]


def _as_logged(curves: list[Curve], file: LogFile, source: LogSource) -> Runs:
    """What is done with the curves of any file is done with these."""
    held = Format(lambda _: True, lambda *_: curves)
    return read_found([Log(held, [file], file.path)], source, file.warnings)


def read_arrays(
    scores: Mapping[Any, Any],
    source: LogSource,
    tasks: Sequence[Any] | None = None,
    steps: Any = None,
    failed: Failed | None = None,
    baselines: Sequence[str] = (),
) -> Runs:
    """By arm, an array, or one for each task. Only `baselines` may lack the others' steps."""
    arms = dict(zip(_names(scores, "arm"), scores.values(), strict=True))
    labels = {} if tasks is None else {"task": _names(tasks, "task")}
    own_steps = _by_arm(steps, arms, "steps") if isinstance(steps, Mapping) else None
    by_task = {arm: own for arm, given in arms.items() if (own := _by_task(arm, given))}
    for arm, own in by_task.items():
        if not labels and (odd := unlike_tasks(own, source.key)):
            raise UserError(
                f"{arm} has the key or column {odd[0]!r}, where tasks are expected. If these are "
                "runs, give an array with a row for each, and `steps=` for curves. If they are "
                "metrics, give one of them. If they are tasks, list them in `tasks=`."
            )
    arrays = {arm: as_numbers(arms[arm], arm) for arm in arms if arm not in by_task}
    # Curves on one task need no axis for it.
    no_tasks = steps is not None and not labels and all(it.ndim < 3 for it in arrays.values())
    axes = ("seed", "step") if no_tasks and not by_task else AXES
    curves: list[Curve] = []
    for arm in arms:
        logged = steps if own_steps is None else own_steps.get(arm)
        named = labels | ({} if logged is None else {"step": _steps(logged)})
        if arm in by_task:
            curves += _task_curves(arm, by_task[arm], named)
        else:
            curves += _array_curves(arm, arrays[arm], axes, named)
    file = LogFile(Path(source.files[0]))
    if arrays and "task" in axes:
        _check_tasks(arrays, bool(labels), file.warnings)
    _check_steps(curves, baselines, steps)
    curves = _marked(curves, _by_arm(failed or {}, arms, "failed"))
    _check_finite(curves, source)
    return _as_logged(curves, file, source)


def _names(given: Iterable[Any], role: str) -> list[str]:
    if isinstance(given, set | frozenset):
        raise UserError(f"Give the {role}s as a list, in the arrays' order. A set has no order.")
    several = np.iterable(given) and not isinstance(given, str)
    names = [str(name).strip() for name in (given if several else [given])]
    if not (names and all(names)):
        raise UserError(f"Give at least one {role}, and a name for each.")
    folded = [name.casefold() for name in names]
    if twice := [name for name in names if folded.count(name.casefold()) > 1]:
        raise UserError(f"Two {role}s are named {twice[0]!r}. Rename or remove one.")
    return names


def _by_arm(given: Mapping[Any, Any], arms: Mapping[str, Any], option: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise UserError(f"{option}: give a dict with an entry for each arm that it applies to.")
    named = {str(arm).strip(): value for arm, value in given.items()}
    for arm in named.keys() - arms.keys():
        raise UserError(f"{option}: there is no arm {arm!r}. {suggest(arm, arms)}")
    return named


def _by_task(arm: str, given: Any) -> dict[str, Array]:
    """The arrays in a dict of tasks, or in a DataFrame whose columns name tasks."""
    if isinstance(given, pd.DataFrame) and {"seed", "step", "task"} & set(given.columns):
        raise UserError(
            f"{arm} is a table with a row for each score. Join the arms' tables into one, as with "
            "pandas.concat(tables, names=['arm'])."
        )
    if isinstance(given, pd.DataFrame | pd.Series):
        _check_axes(arm, given)
    named = isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex)
    if not (named or (isinstance(given, Mapping) and given)):
        return {}
    parts = zip(_names(given.keys(), "task"), given.items(), strict=True)
    return {task: as_numbers(part, f"{arm}[{task!r}]") for task, (_, part) in parts}


def _check_axes(arm: str, given: pd.DataFrame | pd.Series) -> None:
    """What pandas calls an axis may show that its rows are no seeds, or its columns no tasks."""
    for axis, role in zip(given.axes, AXES, strict=False):
        name = column_key(str(axis.name)).removesuffix("s")
        if axis.nlevels > 1 or name in {*AXES, "episode"} - {role}:
            raise UserError(
                f"{arm} has {' and '.join(map(str, axis.names))} where {role}s are expected. Give "
                "one table with a row for each score, and the columns `arm`, `seed`, `task` and "
                "`step`."
            )


def _steps(given: Any) -> Any:
    steps = as_numbers(given, "steps")
    whole = steps.ndim == 1 and (steps >= 0).all() and (steps == steps.round()).all()
    if not (whole and (np.diff(steps) > 0).all()):
        raise UserError("steps: give a list of whole numbers that rise, such as [1000, 2000].")
    return steps


def _task_curves(arm: str, arrays: Mapping[str, Array], labels: Labels) -> Iterator[Curve]:
    if odd := sorted(arrays.keys() ^ set(labels.get("task", arrays))):
        raise UserError(f"{arm} names its own tasks, and `tasks` differs in {abridged(odd)}.")
    for task, array in arrays.items():
        names = {"arm": arm, "task": task}
        yield from to_curves(array, f"{arm}[{task!r}]", names, ("seed", "step"), labels)


def _array_curves(arm: str, array: Array, axes: Sequence[str], labels: Labels) -> list[Curve]:
    names, tasks = {"arm": arm}, labels.get("task", ())
    if array.ndim == 1 and len(tasks) > 1:
        raise UserError(
            f"{arm} has the shape {array.shape}, which stands for (seeds,), but {len(tasks)} tasks "
            f"are named. It needs the shape (seeds, {len(tasks)}), also for a single seed."
        )
    if array.ndim == 1 and tasks:
        names["task"] = tasks[0]
    return to_curves(array, arm, names, axes, labels)


def _check_tasks(arrays: Mapping[str, Array], named: bool, warnings: list[str]) -> None:
    """Where no names show which axis is which, the other arms or the scores may."""
    (first, model), *others = arrays.items()
    for arm, array in () if named else others:
        if array.shape[1:2] != model.shape[1:2]:
            raise UserError(
                f"{arm} has the shape {array.shape}, and {first} has {model.shape}. The axes stand "
                f"for {shape_in_words(AXES[: max(array.ndim, model.ndim)])}, and all arms need the "
                "same tasks. Check that no axes are swapped."
            )
    finals = [np.atleast_3d(array)[:, :, -1] for array in arrays.values()]
    seeds, tasks = finals[0].shape
    if (seeds == tasks or not named) and all(map(looks_transposed, finals)):
        doubt = (
            f"{first} has the shape {model.shape}, which stands for {seeds} seeds on {tasks} "
            "tasks, but its rows differ as tasks do and its columns are alike. If the axes are "
            "swapped, give .swapaxes(0, 1)."
        )
        if seeds > tasks:
            raise UserError(f"{doubt} If they are right, name the tasks with `tasks=`.")
        warnings.append(doubt)  # With few seeds, some may well be good at every task.


def _check_steps(curves: Sequence[Curve], baselines: Sequence[str], steps: Any) -> None:
    if steps is not None and not any(curve.has_steps for curve in curves):
        raise UserError(
            f"`steps` are named, but {curves[0].run[0]} has no axis for them. Give arrays of the "
            "shape (seeds, tasks, steps), or leave `steps` out."
        )
    exempt = {"random", *map(str.casefold, baselines)}
    first, *others = [c for c in curves if c.run[0].casefold() not in exempt] or curves[:1]
    for curve in others:
        if curve.has_steps != first.has_steps:
            lacking, other = (first, curve) if curve.has_steps else (curve, first)
            raise UserError(
                f"The shape of {lacking.run[0]} has no axis for steps, and that of {other.run[0]} "
                f"has one. Give both the same axes, or add `baseline={lacking.run[0]!r}`."
            )
        if steps is None and len(curve.steps) != len(first.steps):
            raise UserError(
                f"The shapes differ: {curve} has {len(curve.steps)} steps, and {first} has "
                f"{len(first.steps)}. Cut them alike, or give `steps` a list for each arm, in a "
                "dict."
            )


def _marked(curves: Sequence[Curve], failed: Failed) -> list[Curve]:
    """A run has failed from its first missing score on, or else from its start."""
    marked = list(curves)
    for arm, runs in failed.items():
        if isinstance(runs, tuple) and any(isinstance(it, np.ndarray) for it in runs):
            runs = np.transpose(runs)  # As np.where gives them: all rows, and then all columns.
        keys = set()
        for given in runs if np.iterable(runs) else [runs]:
            run = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
            key = (arm, *map(str, run if isinstance(run, tuple | list) else [run]))
            if key in keys:
                raise UserError(f"failed: {arm} lists {run!r} twice. {_ROWS}")
            keys.add(key)
            if not (found := [i for i, it in enumerate(curves) if it.run[: len(key)] == key]):
                raise UserError(f"failed: {arm} has no run {run!r}. {_ROWS}")
            for index in found:
                finite = np.isfinite(curves[index].values)
                marks = np.arange(len(finite)) >= finite.argmin()
                marked[index] = replace(curves[index], failed=marks)
    return marked


def _check_finite(curves: Sequence[Curve], source: LogSource) -> None:
    """In a log a NaN may be a step with no score, but an array is meant to be whole."""

    def faulty(curve: Curve) -> Array:
        return ~np.isfinite(curve.values) if source.censored_at is None else np.isinf(curve.values)

    for curve in (it for it in curves if it.failed is None and faulty(it).any()):
        (arm, seed, task), point = curve.run, faulty(curve).argmax()
        whole_row = all(faulty(it).any() for it in curves if it.run[:2] == (arm, seed))
        run = seed if whole_row else f"({seed}, {task!r})"
        value = "NaN" if np.isnan(curve.values[point]) else "an infinite score"
        step = f" at step {curve.steps[point]:,}" if curve.has_steps else ""
        raise UserError(
            f"{curve.where[point]}: {curve} has {value}{step}, and every score must be finite. No "
            f"run is left out. If it failed, add `failed={{{arm!r}: [{run}]}}`."
        )
