"""`where`, which keeps the rows or the runs that have given values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rltrials.errors import UserError, abridged, suggest
from rltrials.importers.curve import Array, Curve
from rltrials.importers.files import LogFile
from rltrials.importers.number_parsing import possible_marks, read_number
from rltrials.importers.patterns import NAMES
from rltrials.importers.source import LogSource
from rltrials.importers.tables.ambiguity import is_measure
from rltrials.importers.tables.table import LogTable, Roles, column_key


def matches(text: str, wanted: Sequence[str]) -> bool:
    """In any case, as a number in any notation, or by a pattern with `*`."""
    return any(
        re.fullmatch(".*".join(map(re.escape, value.split("*"))), text, re.I | re.S)
        or _number(value) == _number(text)
        for value in wanted
    )


def _number(text: str) -> float:
    """NaN if it is none, or could be either of two."""
    marks = possible_marks(text)
    if not marks or (len(marks) > 1 and "," in text) or re.fullmatch(r"\d{16,}", text):
        return np.nan
    return read_number(text, marks[0], "")


def is_selected(names: Mapping[str, str], source: LogSource) -> bool:
    """Whether `where` keeps a run, as far as its arm, task and seed are known."""
    return all(
        matches(names[role], wanted)
        for column, wanted in source.where.items()
        if names.get(role := column_key(column))
    )


def select_runs(curves: Sequence[Curve], source: LogSource) -> list[Curve]:
    """A name that no run has may be misspelt, and its runs would be left out."""
    kept = [curve for curve in curves if is_selected(curve.names, source)]
    for column, wanted in source.where.items():
        names = {curve.names.get(column_key(column), "") for curve in kept} - {""}
        for value in wanted:
            if not kept or (names and not any(matches(name, [value]) for name in names)):
                option = source.option("where", {column: [value]} if kept else source.where)
                raise UserError(f"No run is left by {option}. Correct it, or leave it out.")
    return kept


def select_rows(table: LogTable, source: LogSource) -> LogTable:
    roles = table.roles(source)
    kept = np.full(len(table.cells), True)
    for column, wanted in source.where.items():
        if (indices := _columns(table, roles, column, source)) is None:
            continue
        texts = table.texts(indices)
        fitting = {text for text in set(texts) if matches(text, wanted)}
        fits = np.array([text in fitting for text in texts], bool)
        if column_key(column) not in ("arm", "seed"):
            _check_runs(table, roles, kept, kept & fits, column, source)
        kept &= fits
    return replace(table, places=table.places[kept], cells=table.cells[kept])


def _columns(table: LogTable, roles: Roles, name: str, source: LogSource) -> list[int] | None:
    """None for an arm, a task or a seed that is named in another way than by a column."""
    if (role := column_key(name)) in roles:
        return roles[role]
    if (index := table.find(name)) is not None:
        return [index]
    pattern = source.run_names or ("{arm}" if source.wide else "")
    if table.file.names.get(role) or f"{{{role}}}" in pattern:
        return None
    raise UserError(
        f"{table.where}: there is no column {name!r} to select rows by. "
        f"{suggest(name, table.others().values())}"
    )


def _check_runs(
    table: LogTable, roles: Roles, before: Array, after: Array, column: str, source: LogSource
) -> None:
    """A setting may tell which runs to take. A run that lacks a kind of score has not finished."""
    own = _columns(table, roles, column, source) or []
    naming = [i for role in (*NAMES, "run") for i in roles.get(role, []) if i not in own]
    runs = np.array(table.texts(naming), dtype=object)
    if not (lost := sorted(set(runs[before]) - set(runs[after]))):
        return
    option = source.option("where", {column: source.where[column]})
    if is_measure(column) or table.file.is_one_run:
        rows = before & (runs == lost[0])
        held = sorted(set(np.array(table.texts(own))[rows]))
        raise UserError(
            f"{table.places[rows][0]}: {option} leaves no row of this run, whose {column} is "
            f"{abridged(held, 10, ', ')}. Correct the value, or finish the run."
        )
    table.file.warnings.append(
        f"In {table.file.path}, {option} left out {abridged(lost) or 'all rows'}."
    )


def refuse_table_options(file: LogFile, source: LogSource, takes_header: bool = False) -> None:
    """For a log that is no table, in which they would have no effect."""
    columns = {name: it for name, it in source.where.items() if column_key(name) not in NAMES}
    for name, value in (("where", columns), ("header", () if takes_header else source.header)):
        if value:
            raise UserError(
                f"{source.option(name, value)} is for tables, and does not apply to {file.path}. "
                "Leave it out, or end the path with the name of a table."
            )
