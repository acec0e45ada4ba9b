"""From a table with a row for each score to curves. The other layouts are turned into this one."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import compress

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Array, Curve
from rltrials.importers.source import LogSource
from rltrials.importers.steps import after_restarts
from rltrials.importers.tables.ambiguity import check_unused_columns
from rltrials.importers.tables.naming import row_names
from rltrials.importers.tables.table import LogTable, Roles
from rltrials.storage.runs import RUN_FAILED, TASK_HELD_OUT

Runs = dict[tuple[str, ...], list[int]]
"""The rows of each."""


def to_curves(
    table: LogTable, roles: Roles, score: int, source: LogSource, sparse: bool
) -> list[Curve]:
    """The runs in a table. In a `sparse` one, a blank at a step was not logged there."""
    if not len(table.cells):
        raise UserError(f"{table.where}: there are no rows below this header.")
    names = row_names(table, roles, source)
    known = [role for role in ("arm", "seed", "task") if role in names]
    runs: Runs = defaultdict(list)
    for row in range(len(table.cells)):
        runs[tuple(names[role][row] for role in known)].append(row)
    failed = _marks(table, RUN_FAILED)
    if sparse and "step" in roles and source.censored_at is None:
        runs = _logged(table, runs, score, roles["step"][0], source, failed)
    _check_blanks(table, [rows[0] for rows in runs.values()], names)
    values, *stepped = table.numbers([score, *roles.get("step", [])], source)
    steps = stepped[0] if stepped else np.zeros(len(values))
    more = {"where": table.places}
    if "episode" in names:
        more["episodes"] = np.array(names["episode"], dtype=object)
    if failed is not None:
        more["failed"] = failed
    held_out = _marks(table, TASK_HELD_OUT)
    check_unused_columns(table, roles, score, runs.values(), source)
    if _is_in_logged_order(table, runs.values(), steps, more.get("episodes")):
        for rows in runs.values():
            kept = after_restarts(steps[rows], table.places[rows], table.file.resumed)
            rows[:] = compress(rows, kept)
    return [
        Curve.of(
            dict(zip(known, run, strict=True)),
            steps[rows],
            values[rows],
            run_per_task="{task}" in (source.run_names or ""),
            has_steps=bool(stepped),
            by_question=source.by_question,
            held_out=held_out is not None and bool(held_out[rows].any()),
            **{name: array[rows] for name, array in more.items()},
        )
        for run, rows in runs.items()
    ]


def _is_in_logged_order(
    table: LogTable, runs: Collection[list[int]], steps: Array, episodes: Array | None
) -> bool:
    """Whether a step that goes back is a restart. In rows that were rearranged, many do."""
    moves = np.diff(steps[order := np.concatenate([*runs])])
    moves[np.cumsum([len(rows) for rows in runs], dtype=int)[:-1] - 1] = 0
    back, forth = (moves < 0).sum(), (moves > 0).sum()
    if not (back and forth and np.isfinite(steps).all()):
        return False
    if episodes is not None:
        labels = episodes[order]
        if ((labels[1:] != labels[:-1]) == (moves < 0))[moves != 0].all():
            return False  # They are sorted by episode.
        if all(map(str.isdecimal, labels)) and (np.diff(labels.astype(float)) > 0).all():
            return True
    return bool(back < forth / 2 or (back <= 2 and table.file.is_by_logger))


def _logged(
    table: LogTable, runs: Runs, score: int, step: int, source: LogSource, failed: Array | None
) -> Runs:
    """The rows that have a score or mark a failure.

    A run without any keeps a blank, which the analysis refuses.
    """
    filled = table.cells != ""
    if failed is not None:
        filled[failed, score] = True
    if filled[:, score].all():
        return runs
    table.file.warnings.append(
        f"Rows with no {source.key} were passed over, as steps at which it was not logged. "
        f"If a blank means that an event never came, give {source.option('censored_at', 'N')}."
    )
    logged = {}
    for run, rows in runs.items():
        scored = list(compress(rows, filled[rows, score]))
        if scored and not source.wide:  # There, a shorter run's column ends in blanks.
            scored += _blank_end(table.cells[:, step], filled, rows, scored)
        if scored or any(run) or len(runs) == 1:
            logged[run] = scored or rows[-1:]
    return logged


def _blank_end(steps: Array, filled: Array, rows: list[int], scored: list[int]) -> list[int]:
    """The last rows of a run whose score turns blank for good, as pandas writes a NaN.

    Until then it had one at every step. A row that fills other columns is of another kind, such as
    a summary.
    """
    shown = set(steps[scored])
    blank = [row for row in rows if row > scored[0] and steps[row] not in shown]
    if len(shown) < 2 or not blank or blank[0] < scored[-1]:
        return []
    usual = filled[scored].any(axis=0)
    return [row for row in blank if (filled[row] <= usual).all() and steps[row] != ""]


def _check_blanks(table: LogTable, rows: list[int], names: Mapping[str, list[str]]) -> None:
    for role in ("arm", "task"):
        blank = [row for row in rows if role in names and not names[role][row]]
        if blank and (role == "arm" or len(blank) < len(rows)):
            place = table.places[blank[0]]
            raise UserError(f"{place}: the {role} is blank. Fix or remove the row.")


def _marks(table: LogTable, name: str) -> Array | None:
    if (column := table.find(name)) is None:
        return None
    meanings = {"": False, "0": False, "false": False, "1": True, "true": True}
    words = [text.lower().removesuffix(".0") for text in table.texts([column])]
    for where, word in zip(table.places, words, strict=True):
        if word not in meanings:
            raise UserError(f"{where}: {name} is {word!r}. Write 0 or 1, or rename it.")
    return np.array([meanings[word] for word in words])
