"""CSV and its kin as people save them, with Stable-Baselines3's `progress.csv` among them."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rltrials.errors import UserError
from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile
from rltrials.importers.number_parsing import is_number, is_word
from rltrials.importers.source import LogSource
from rltrials.importers.tables.layouts import read_table
from rltrials.importers.tables.table import HEADINGS, LogTable, Row, column_key

MAX_TITLE_LINES = 100
DELIMITERS = ",;\t| "
_RULE = re.compile(r"(?=.*---)[-:|+ ]+")
"""The line that Markdown and printed tables draw under the header."""


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    return read_table(parse(file, file.read_text(), source), source)


def parse(file: LogFile, text: str, source: LogSource, example: str = "") -> LogTable:
    lines = io.StringIO(text, newline=None)
    top = list(itertools.islice(lines, MAX_TITLE_LINES + 1))
    header = _with_arm_and_seed(top[:MAX_TITLE_LINES]) or _likeliest(top, source)
    if header is None:
        example = example or ("step,score" if "seed" in file.names else "arm,seed,score")
        raise UserError(
            f"{file.path} has no header in lines 1 to {MAX_TITLE_LINES}. It needs a line that "
            f"names its columns, such as `{example}`."
        )

    def rows() -> Iterator[Row]:
        lines.seek(0)
        return _rows(str(file.path), itertools.islice(lines, header.line, None), header)

    return LogTable(file, f"{file.path}, line {header.line}", header.names, rows, header.delimiter)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A cell is too long, so this is not the line's delimiter.
        return []
    return [cell.strip() for cell in cells]


def _with_arm_and_seed(lines: Sequence[str]) -> _Header | None:
    for number, line in enumerate(lines, start=1):
        for delimiter in DELIMITERS if "seed" in column_key(line) else "":
            cells = _split(line, delimiter)
            names = [column_key(cell) for cell in cells]
            # With spaces between columns, a title that speaks of arm and seed looks like a header.
            prose = delimiter == " " and "".join(names[:1]) not in HEADINGS["arm"]
            if set(names) & set(HEADINGS["arm"]) and "seed" in names and not prose:
                return _Header(number, delimiter, cells)
    return None


def _likeliest(lines: Sequence[str], source: LogSource) -> _Header | None:
    """The line that names the metric, or else the first line of names above a row of numbers."""
    known = {column_key(name) for name in (*HEADINGS, *source.columns.values())}
    filled = [
        (number, line)
        for number, line in enumerate(lines, start=1)
        if line.strip(f'{DELIMITERS}\n"') and not _RULE.fullmatch(line.strip())
    ]
    best, best_rank = None, (False, False, False, 0)
    for (number, line), (_, below) in itertools.pairwise([*filled, (0, "")]):
        if best and best_rank[1:3] == (True, True) and number > best.line + 5:
            break  # These are rows of data.
        for delimiter in DELIMITERS:
            cells = _split(line, delimiter)
            names = {column_key(cell) for cell in cells}
            under = _split(below, delimiter)
            heads = _heads(cells, under, source.wide)
            metric = not source.wide and column_key(source.key) in names
            metric = metric and (heads or (delimiter != " " and not _is_data(cells, under)))
            rank = (metric, heads, delimiter != " ", len(names & known))
            if (metric or heads) and rank > best_rank:
                best, best_rank = _Header(number, delimiter, cells), rank
    return best


def _heads(cells: list[str], below: list[str], wide: bool) -> bool:
    """Whether these cells could be the names of those below. Arms may be named by numbers."""
    if not max(2, _width(below)) <= _width(cells) <= len(below):
        return False
    numbers = list(map(is_number, cells))
    return not (all(numbers) if wide else any(numbers)) and any(map(is_number, below))


def _is_data(cells: list[str], below: list[str]) -> bool:
    """Whether a line holds numbers, and no name above one."""
    named = (is_word(cell) and is_number(under) for cell, under in zip(cells, below, strict=False))
    return any(map(is_number, cells)) and not any(named)


def _width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _rows(name: str, lines: Iterator[str], header: _Header) -> Iterator[Row]:
    """Each row of data with its place, less blank rows, comments and repeats of the header."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    width = _width(header.names)
    line = header.line + 1
    try:
        for raw in reader:
            where, line = f"{name}, line {line}", header.line + reader.line_num + 1
            row = [cell.strip(" \t\xa0\ufeff\u200b\x1a") for cell in raw]
            text = "".join(row)
            comment = len(row) < width and text.startswith("#")
            rule = reader.line_num == 1 and _RULE.fullmatch(text)
            if not text or comment or rule or row == header.names:
                continue
            if len(row) < width or any(row[width:]):
                raise UserError(
                    f"{where}: {len(row)} cells, but the header has {width}. Remove notes, close "
                    f"quotes, and quote any cell that holds {header.delimiter!r}."
                )
            yield where, row
    except csv.Error as error:
        raise UserError(f"{name}, line {line}: {error}. Check its quotes.") from None
