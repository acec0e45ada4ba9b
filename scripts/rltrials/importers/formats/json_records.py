"""JSON and JSON Lines, whose objects are the rows of a table. Lists of equal length are a curve."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile
from rltrials.importers.formats import evaluation_json
from rltrials.importers.formats.json_text import load_values
from rltrials.importers.source import LogSource
from rltrials.importers.tables.layouts import read_table
from rltrials.importers.tables.table import Cell, LogTable, Row, column_key

MAX_DEPTH = 8
Record = dict[str, Any]


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    values = load_values(file)
    if len(values) == 1 and _is_evaluation(values[0][1], file, source):
        return evaluation_json.curves(file, values[0][1], source)
    records = [
        record
        for line, value in values
        for record in _records(f"{file.path}, line {line}", value, {}, source, MAX_DEPTH)
    ]
    header = list(dict.fromkeys(key for _, record in records for key in record))
    table = LogTable(file, str(file.path), header, lambda: _rows(table, records, source))
    curves = read_table(table, source)
    _check_one_curve_each(table, records, curves, source)
    return curves


def _is_evaluation(content: Any, file: LogFile, source: LogSource) -> bool:
    """A study's own file, or a file of one run's scores that was given alone, with no options."""
    if not isinstance(content, dict):
        return False
    alone = len(source.files) == 1 and file.path.as_posix().endswith(str(Path(source.files[0])))
    plain = alone and not (file.names or source.columns or source.wide or source.run_names)
    scores = [value for key, value in content.items() if column_key(key) == column_key(source.key)]
    one_score = bool(scores) and not isinstance(scores[0], list | dict)
    return evaluation_json.is_own(content) or (plain and one_score)


def _records(
    where: str, value: Any, outer: Record, source: LogSource, depth: int
) -> Iterator[tuple[str, Record]]:
    """The objects in a value. One without the metric stands for the objects that it lists."""
    if isinstance(value, list) and depth:
        for number, item in enumerate(value, start=1):
            yield from _records(f"{where}, record {number}", item, outer, source, depth - 1)
        return
    if not isinstance(value, dict):
        raise UserError(
            f'{where}: expected an object such as {{"arm": "a", "seed": 1, "{source.key}": 1.5}}. '
            "Fix the file."
        )
    record = dict(_flatten(value, "", depth))
    lists = {key: item for key, item in record.items() if isinstance(item, list)}
    inner = {key: item for key, item in lists.items() if item and isinstance(item[0], dict)}
    if not inner or depth < 2 or column_key(source.key) in map(column_key, record):
        yield where, outer | record
        return
    outer = outer | {key: item for key, item in record.items() if key not in lists}
    for key, items in inner.items():
        yield from _records(f"{where}, {key}", items, outer, source, depth - 1)


def _flatten(record: Record, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """`{"config": {"seed": 1}}` has the column `config.seed`."""
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            yield from _flatten(value, f"{prefix}{key}.", depth - 1)
        else:
            yield prefix + key, value


def _rows(
    table: LogTable, records: Sequence[tuple[str, Record]], source: LogSource
) -> Iterator[Row]:
    score = table.find(source.key)
    step = table.roles(source).get("step", [None])[0]
    for where, record in records:
        values = [record.get(key, "") for key in table.header]
        lengths = {i: len(value) for i, value in enumerate(values) if isinstance(value, list)}
        if source.wide and lengths:
            length = max(lengths.values())
        elif score is not None and lengths.get(score):
            length = lengths[score]
            if step is not None and lengths.get(step, length) != length:
                raise UserError(
                    f"{where}: {table.header[step]!r} has {lengths[step]} values, but "
                    f"{table.header[score]!r} has {length}. Make them equally long."
                )
        else:
            yield where, ["" if value == [] else _cell(value) for value in values]
            continue
        columns = [
            islice(chain(map(_cell, value), repeat("")), length)
            if index in lengths and (source.wide or lengths[index] == length)
            else repeat(_cell(value), length)
            for index, value in enumerate(values)
        ]
        yield from ((where, cells) for cells in zip(*columns, strict=True))


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict):
        return "[...]" if isinstance(value, list) else "{...}"
    if value is None:
        return ""
    # As text, an integer that is too large for a float is read as infinite.
    return str(value) if isinstance(value, bool) or abs(value) >= 2**63 else value


def _check_one_curve_each(
    table: LogTable, records: Sequence[tuple[str, Record]], curves: list[Curve], source: LogSource
) -> None:
    """Two curves of one run need share no step, so they would pass for one."""
    steps = [table.header[index] for index in table.roles(source).get("step", [])]
    whole = {
        where: record
        for where, record in records
        if steps and isinstance(record.get(steps[0]), list)
    }
    for curve in curves if whole else ():
        places = [where for where in dict.fromkeys(curve.where) if where in whole]
        if len(places) > 1:
            first, second = whole[places[0]], whole[places[1]]
            names = [k for k, v in first.items() if isinstance(v, str) and v != second.get(k)]
            task = source.with_columns(task=names[0]) if names else ""
            raise UserError(
                f"{places[0]} and {places[1]} are both curves of {curve}. "
                + (f"If {names[0]!r} names the task, add {task}. " if names else "")
                + "If one is outdated, remove it."
            )
