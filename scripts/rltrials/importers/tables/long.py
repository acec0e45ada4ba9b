"""A table with a row for each score. The other layouts are turned into this one."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import compress

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Array, Curve, MissingKey
from rltrials.importers.source import LogSource
from rltrials.importers.steps import after_restarts
from rltrials.importers.tables.naming import check_named, row_names
from rltrials.importers.tables.repeats import check_repeats, is_measure
from rltrials.importers.tables.table import HEADINGS, Cell, LogTable, Roles, positions
from rltrials.importers.tables.totals import without_totals

FAILED = "run_failed"
Rows = Mapping[tuple[str, ...], list[int]]
"""Those of each run."""


def read(table: LogTable, source: LogSource) -> list[Curve]:
    if table.find(source.key) is None:  # First, since a run's other logs lack its columns too.
        raise _missing_key(table, source)
    roles = table.roles(source)
    score = table.find(source.key, skip=positions(roles))
    if score is None:
        raise MissingKey(table.where, source.key, table.others(positions(roles)).values())
    check_named(table, roles, score, source)
    sparse = "seed" in table.file.names or source.final is not None
    return to_curves(table, roles, score, source, source.run_names, sparse)


def _missing_key(table: LogTable, source: LogSource) -> MissingKey:
    usual = {index for names in HEADINGS.values() if (index := table.find(*names)) is not None}
    advice = ""
    if "arm" not in {**table.file.names, **source.columns} and table.find(*HEADINGS["arm"]) is None:
        advice = f"If each of these is an arm, add {source.option('wide', True)}."
    for index, name in table.others(usual).items():
        if is_measure(name) and source.key in table.read([index])[1][index]:
            advice = (
                f"Keep only the rows whose {name!r} is {source.key!r}, and give their column of "
                "values that name."
            )
    return MissingKey(table.where, source.key, table.others(usual).values(), advice)


def to_curves(
    table: LogTable, roles: Roles, score: int, source: LogSource, pattern: str | None, sparse: bool
) -> list[Curve]:
    """The runs in a table. In a `sparse` one, a blank at a step was not logged there."""
    failed = table.find(FAILED)
    step = roles["step"][0] if "step" in roles else None
    places, cells = table.read({score, *positions(roles), *([] if failed is None else [failed])})
    if not places:
        raise UserError(f"{table.where}: there are no rows below this header.")
    names = row_names(table, roles, places, cells, source, pattern)
    runs: dict[tuple[str, ...], list[int]] = defaultdict(list)
    known = [role for role in ("arm", "seed", "task") if role in names]
    for row in range(len(places)):
        runs[tuple(names[role][row] for role in known)].append(row)
    if sparse and step is not None and source.censored_at is None:
        runs = _logged(table, runs, cells[score], cells[step], source)
    _check_blanks(places, [rows[0] for rows in runs.values()], names)

    numeric = {index: cells[index] for index in (score, step) if index is not None}
    numbers = table.numbers(places, numeric, source)
    steps = np.zeros(len(places)) if step is None else numbers[step]
    check_repeats(table, roles, score, list(runs.values()), steps, names.get("episode"), source)
    where = np.array(places, dtype=object)
    more = {
        "where": where,
        **({"episodes": np.array(names["episode"], dtype=object)} if "episode" in names else {}),
        **({} if failed is None else {"failed": _failed(places, cells[failed])}),
    }
    if _is_in_logged_order(table, runs.values(), steps, names.get("episode")):
        runs = {
            run: list(compress(rows, after_restarts(steps[rows], where[rows], table.file.resumed)))
            for run, rows in runs.items()
        }
    curves = [
        Curve.of(
            dict(zip(known, run, strict=True)),
            steps[rows],
            numbers[score][rows],
            run_per_task="{task}" in (pattern or ""),
            has_steps=step is not None,
            **{name: array[rows] for name, array in more.items()},
        )
        for run, rows in runs.items()
    ]
    return without_totals(curves, table.file.warnings)


def _is_in_logged_order(
    table: LogTable, runs: Collection[list[int]], steps: Array, episodes: list[str] | None
) -> bool:
    """Whether a step that goes back is a restart. In rows that were rearranged, many do."""
    moves = np.diff(steps[order := np.concatenate([*runs])])
    moves[np.cumsum([len(rows) for rows in runs], dtype=int)[:-1] - 1] = 0
    back, forth = (moves < 0).sum(), (moves > 0).sum()
    if not (back and forth and np.isfinite(steps).all()):
        return False
    if episodes:
        labels = np.array(episodes)[order]
        if ((labels[1:] == labels[:-1]) & (moves != 0)).sum() > (back + forth) / 4:
            return False  # They are sorted by episode.
        numbered = all(map(str.isdecimal, labels))
        if numbered and (np.diff(labels.astype(float)) > 0).all():
            return True
    return bool(back < forth / 2 or (back <= 2 and "seed" in table.file.names))


def _logged(
    table: LogTable, runs: Rows, cells: list[Cell], steps: list[Cell], source: LogSource
) -> dict[tuple[str, ...], list[int]]:
    """The rows that have a score. A run without any keeps a blank, which the analysis refuses."""
    if "" in cells:
        table.file.warnings.append(
            f"Rows with no {source.key} were passed over, as steps at which it was not logged. "
            f"If a blank means that an event never came, give {source.option('censored_at', 'N')}."
        )
    logged = {run: [row for row in rows if cells[row] != ""] for run, rows in runs.items()}
    if not source.wide:  # There, a shorter run's column ends in blanks.
        for run, blanks in _blank_ends(table, runs, logged, steps).items():
            logged[run] += blanks
    nameless = {run for run in runs if not any(run) and len(runs) > 1}
    return {
        run: rows or runs[run][-1:] for run, rows in logged.items() if rows or run not in nameless
    }


def _blank_ends(
    table: LogTable, runs: Rows, logged: Rows, steps: list[Cell]
) -> dict[tuple[str, ...], list[int]]:
    """The last rows of each run whose score turns blank for good, as pandas writes a NaN.

    Until then it had one at every step. A row that fills other columns is of another kind, such as
    a summary.
    """
    ends = {}
    for run, scored in logged.items():
        shown = {steps[row] for row in scored}
        blank = [row for row in runs[run] if scored and row > scored[0] and steps[row] not in shown]
        if len(shown) > 1 and blank and blank[0] > scored[-1]:
            ends[run] = blank
    rows = table.rows() if ends else ()
    filled = [{index for index, cell in enumerate(cells) if cell != ""} for _, cells in rows]
    for run, blank in ends.items():
        usual = set().union(*(filled[row] for row in logged[run]))
        ends[run] = [row for row in blank if filled[row] <= usual and steps[row] != ""]
    return ends


def _check_blanks(places: list[str], rows: list[int], names: Mapping[str, list[str]]) -> None:
    for role in ("arm", "task"):
        blank = [row for row in rows if role in names and not names[role][row]]
        if blank and (role == "arm" or len(blank) < len(rows)):
            raise UserError(f"{places[blank[0]]}: the {role} is blank. Fix or remove the row.")


def _failed(places: Sequence[str], cells: Sequence[Cell]) -> Array:
    meanings = {"": False, "0": False, "false": False, "1": True, "true": True}
    words = [str(cell).lower().removesuffix(".0") for cell in cells]
    for where, word in zip(places, words, strict=True):
        if word not in meanings:
            raise UserError(f"{where}: {FAILED} is {word!r}. Write 0 or 1, or rename the column.")
    return np.array([meanings[word] for word in words])
