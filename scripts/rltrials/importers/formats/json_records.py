"""JSON and JSON Lines, whose objects are the rows of a table. Lists of equal length are a curve."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from rltrials.errors import UserError
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.formats import nested
from rltrials.importers.source import LogSource
from rltrials.importers.tables.layouts import read_table
from rltrials.importers.tables.table import Cell, LogTable, Row, column_key

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_DEPTH = 8
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
Record = nested.Record


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    return read_values(file, list(values_of(file)), source)


def read_values(file: LogFile, values: list[tuple[str, Any]], source: LogSource) -> list[Curve]:
    """From what a file holds, each with its place."""
    advice = ""
    if len(values) == 1:
        source = nested.usual_form(file, values[0][1], source)
        advice = "" if source.header else nested.header_advice(values[0][1], source)
    if source.header:
        # The keys that lead to a score follow its place, and a line helps only among several.
        places = [(f"{at}, at " if values[1:] else str(file.path), value) for at, value in values]
        values = [it for where, value in places for it in nested.records(where, value, source)]
    try:
        records = [it for value in values for it in _records(*value, {}, source.key, MAX_DEPTH)]
    except UserError:
        if advice:
            raise UserError(f"{file.path}: nothing says what its numbers are. {advice}") from None
        raise
    header = list(dict.fromkeys(key for _, record in records for key in record))
    head = LogTable.of(file, str(file.path), header, [])
    score, step = head.find(source.key), head.roles(source).get("step", [None])[0]
    rows = (row for record in records for row in _rows(*record, header, score, step, source.wide))
    try:
        curves = read_table(LogTable.of(file, head.where, header, rows), source)
    except MissingKey as error:
        advice = f"{error.advice} {advice}".strip()
        raise MissingKey(head.where, source.key, error.logged, advice) from None
    if step is not None:
        whole = {where for where, record in records if isinstance(record.get(header[step]), list)}
        _check_one_each(curves, whole, source)
    own_runs = source.header == nested.MARL_EVAL
    return [replace(curve, run_per_task=True) for curve in curves] if own_runs else curves


def parse(file: LogFile) -> LogTable:
    """A plain table, with a row for each object."""
    records = [it for value in values_of(file) for it in _records(*value, {}, "", MAX_DEPTH)]
    header = list(dict.fromkeys(key for _, record in records for key in record))
    rows = (row for record in records for row in _rows(*record, header, None, None, False))
    return LogTable.of(file, str(file.path), header, rows)


def read_result(files: list[LogFile], source: LogSource) -> list[Curve]:
    """Only the score counts. A `seed` in such a file is the evaluation's."""
    (file,) = files
    records = [value for _, value in values_of(file)]
    if len(records) == 1 and isinstance(record := records[0], dict):
        path = str(file.path)
        table = LogTable.of(file, path, list(record), [(path, list(map(_cell, record.values())))])
        if (score := table.find(source.key)) is None:
            raise MissingKey(path, source.key, record)
        if not isinstance(record[table.header[score]], list):
            return [Curve.of({}, [0], table.numbers([score], source)[0], path, has_steps=False)]
    raise UserError(
        f'{file.path} must hold one run as an object, such as {{"score": 1.5}}. For records or '
        f"curves, give a path pattern such as '{file.path.parent.parent}/{{arm}}/{{seed}}.json'."
    )


def values_of(file: LogFile) -> Iterator[tuple[str, Any]]:
    """Each value with its place. A file named `.json` may hold lines too."""
    text = file.read_text()
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # One run's log then ends a step sooner, while a table would lose a run.
            is_last = text.startswith("\n{", start - 1) and "\n" not in text[start:]
            if end and is_last and file.is_by_logger:
                file.warnings.append(f"{file.path} is cut off in line {line}, which was left out.")
                return
            raise UserError(
                f"{file.path}, line {error.lineno}: not valid JSON ({error.msg}). Fix the file."
            ) from None
        except RecursionError:
            raise UserError(f"{file.path} is nested too deeply to hold scores.") from None
        except ValueError as error:
            raise UserError(f"{file.path}: {error}. Fix the file.") from None
        yield f"{file.path}, line {line}", value


def _object(pairs: list[tuple[str, Any]]) -> Any:
    content = dict(pairs)
    if len(content) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} is given twice")
    # Sacred, through jsonpickle, writes a NumPy number as an object.
    is_number = str(content.get("py/object")).startswith("numpy.") and "value" in content
    return content["value"] if is_number else content


def _records(
    where: str, value: Any, outer: Record, key: str, depth: int
) -> Iterator[tuple[str, Record]]:
    """The objects in a value. One without the metric stands for the objects that it lists."""
    if isinstance(value, list) and depth:
        for number, item in enumerate(value, start=1):
            yield from _records(f"{where}, record {number}", item, outer, key, depth - 1)
        return
    if not isinstance(value, dict):
        raise UserError(
            f'{where}: expected an object such as {{"arm": "a", "seed": 1, "{key}": 1.5}}. '
            "Fix the file."
        )
    record = dict(_flatten(value, "", depth))
    lists = {name: item for name, item in record.items() if isinstance(item, list)}
    inner = {name: item for name, item in lists.items() if item and isinstance(item[0], dict)}
    if not inner or depth < 2 or column_key(key) in map(column_key, record):
        yield where, outer | record
        return
    outer = outer | {name: item for name, item in record.items() if name not in lists}
    for name, items in inner.items():
        yield from _records(f"{where}, {name}", items, outer, key, depth - 1)


def _flatten(record: Record, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """`{"config": {"seed": 1}}` has the column `config.seed`."""
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            yield from _flatten(value, f"{prefix}{key}.", depth - 1)
        else:
            yield prefix + key, value


def _rows(
    where: str, record: Record, header: list[str], score: int | None, step: int | None, wide: bool
) -> Iterator[Row]:
    """One row, or one for each item of its lists: all, or those that are as long as the score's."""
    values = [record.get(key) for key in header]
    lists = {i: value for i, value in enumerate(values) if isinstance(value, list)}
    if not wide:
        length = len(lists[score]) if score in lists else 0
        if length and score is not None and step in lists and len(lists[step]) != length:
            raise UserError(
                f"{where}: {header[step]!r} has {len(lists[step])} values, but "
                f"{header[score]!r} has {length}. Make them equally long."
            )
        lists = {i: items for i, items in lists.items() if len(items) == length}
    for items in list(zip_longest(*lists.values())) or [(None,) * len(lists)]:
        point = dict(zip(lists, items, strict=True))
        yield where, [_cell(point.get(i, value)) for i, value in enumerate(values)]


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict):
        return "[...]" if isinstance(value, list) else "{...}"
    if value is None:
        return ""
    # As text, an integer that is too large for a float is read as infinite.
    return str(value) if isinstance(value, bool) or abs(value) >= 2**63 else value


def _check_one_each(curves: list[Curve], whole: set[str], source: LogSource) -> None:
    """Records that are `whole` curves need share no step, so two would pass for one."""
    for curve in curves:
        if len(places := sorted(whole.intersection(curve.where))) > 1:
            raise UserError(
                f"{places[0]} and {places[1]} are both curves of {curve}. If a key names their "
                f"tasks, add {source.with_columns(task='KEY')}. If one is outdated, remove it."
            )
