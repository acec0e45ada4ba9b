"""Tables in text: CSV and its kin as people save them, and Markdown.

The `csv` module splits the rows. pandas would fill up a row that lacks a cell, lose the numbers of
the lines, and cost the job of every script its import.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, pairwise, product

from rltrials.errors import UserError
from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile
from rltrials.importers.number_parsing import is_number, is_word
from rltrials.importers.source import LogSource
from rltrials.importers.tables.layouts import read_table
from rltrials.importers.tables.table import LogTable, Row, column_key

MAX_TITLE_LINES = 100
MARKDOWN = (".md", ".markdown")
DELIMITERS = ",;\t| "
_NO_ROW = re.compile(rf'[{DELIMITERS}"\n]*|(?=.*---)[-:|+ \n]+')
"""A blank line, or the rule that printed tables draw under the header."""


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    return read_table(parse(file, file.read_text(), _score_heading(source), source), source)


def read_markdown(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    return read_table(
        parse_markdown(file, file.read_text(), _score_heading(source), source), source
    )


def parse_markdown(file: LogFile, text: str, key: str | None, source: LogSource) -> LogTable:
    # Without a line of dashes under its header, a table is just cells between delimiters.
    if source.header or not (tables := list(_markdown_tables(file, text))):
        return parse(file, text, key, source)
    wanted = [table for table in tables if key is None or table.find(key) is not None]
    if len(wanted) > 1:
        raise UserError(
            f"{wanted[0].where} and {wanted[1].where} each begin a table of scores. "
            "Join them into one table, or give each a file of its own."
        )
    return (wanted or tables)[0]


def _score_heading(source: LogSource) -> str | None:
    return None if source.wide else source.key


def parse(
    file: LogFile, text: str, key: str | None, source: LogSource, example: str = ""
) -> LogTable:
    """The table in a text. `key` heads its scores, unless it is wide."""
    lines = io.StringIO(text, newline=None).readlines()
    top = lines[: MAX_TITLE_LINES + 1]
    if source.header:
        names = list(source.header)
        line, delimiter = _first_row(file, top, source)
    elif headers := list(_headers(top, key)):
        # The first that holds the key, or else the first of all. A title has spaces too.
        line, delimiter, names = min(
            headers, key=lambda it: (not _holds(it[2], key), it[1] == " ", it[0], -len(it[2]))
        )
    else:
        raise UserError(
            f"{file.path} has no header in lines 1 to {MAX_TITLE_LINES}. "
            + source.header_advice(example.split(",") if example else _example(file, top, source))
        )
    rows = _rows(str(file.path), lines, line, delimiter, names)
    where = str(file.path) if source.header else f"{file.path}, line {line}"
    return LogTable.of(file, where, names, rows, delimiter)


def _example(file: LogFile, lines: list[str], source: LogSource) -> list[str]:
    """Names for the columns, where the first of two counts up. Otherwise nothing shows them."""
    rows = [_split(line, _delimiter(lines)) for line in lines if not _NO_ROW.fullmatch(line)]
    steps = [int(row[0]) for row in rows if len(row) == 2 and row[0].isdecimal()]
    if file.is_one_run and len(steps) == len(rows) and steps == sorted(steps):
        return ["step", source.key]
    return ["NAME"] * max(map(len, rows), default=1)


def _delimiter(lines: list[str], width: int | None = None) -> str:
    """The one that gives the most numbers, in rows of this width if it is known."""
    if width == 1:
        return "|"  # It says nothing about the decimal mark.

    def numbers(delimiter: str) -> int:
        rows = (_split(line, delimiter) for line in lines)
        return sum(sum(map(is_number, row)) for row in rows if len(row) <= (width or len(row)))

    return max(DELIMITERS, key=numbers)


def _first_row(file: LogFile, lines: list[str], source: LogSource) -> tuple[int, str]:
    """How many lines stand above the rows of a table without a header, and its delimiter."""
    delimiter, given = _delimiter(lines, len(source.header)), [*map(column_key, source.header)]
    for above, line in enumerate(lines):
        cells = _split(line, delimiter)
        if line.startswith("#") or [*map(column_key, cells)] == given:
            continue
        if any(cell and not is_word(cell) for cell in cells):
            return above, delimiter
        if len(cells) == len(given) and all(cells):
            raise UserError(
                f"{file.path}, line {above + 1}: it has a header of its own ({', '.join(cells)}). "
                f"Leave out {source.option('header', source.header)}, or remove that line."
            )
    raise UserError(
        f"{file.path} has no row of numbers for {source.option('header', source.header)} in lines "
        f"1 to {MAX_TITLE_LINES}. Give a name for each of its columns."
    )


def _headers(lines: list[str], key: str | None) -> Iterator[tuple[int, str, list[str]]]:
    """The lines of names that stand above a number, each with its delimiter and its cells."""
    filled = [(n, line) for n, line in enumerate(lines, start=1) if not _NO_ROW.fullmatch(line)]
    for ((number, line), (_, below)), delimiter in product(
        pairwise([*filled, (0, "")]), DELIMITERS
    ):
        names = _split(line, delimiter)
        # The arms of a wide table may be named by numbers.
        if (any if key else all)(map(is_number, names)):
            continue
        cells = _split(below.lstrip(delimiter), delimiter, trim=False)
        fits = _holds(names, key) or len(names) >= max(2, len(_split(below, delimiter)))
        goes_on = _holds(names, key) and below.count('"') % 2  # A quoted cell has several lines.
        if fits and (not below or goes_on or not all(map(is_word, cells[: len(names)]))):
            yield number, delimiter, names


def _holds(names: list[str], key: str | None) -> bool:
    return key is not None and column_key(key) in map(column_key, names)


def _split(line: str, delimiter: str, trim: bool = True) -> list[str]:
    try:
        cells = _clean(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
    except csv.Error:  # A cell is too long, so this is not the line's delimiter.
        return []
    while trim and cells and not cells[-1]:
        cells.pop()
    return cells


def _clean(cells: list[str]) -> list[str]:
    return [cell.strip(" \t\xa0\ufeff\u200b\x1a") for cell in cells]


def _rows(path: str, lines: list[str], top: int, delimiter: str, names: list[str]) -> Iterator[Row]:
    """Those below line `top`, less blank rows, comments and repeats of the header."""
    reader = csv.reader(islice(lines, top, None), delimiter=delimiter, skipinitialspace=True)
    width, line = len(names), top + 1
    try:
        for row in map(_clean, reader):
            where, line = f"{path}, line {line}", top + reader.line_num + 1
            text = "".join(row)
            comment = len(row) < width and text.startswith("#")
            rule = reader.line_num == 1 and _NO_ROW.fullmatch(text)
            if not text or comment or rule or row[:width] == names:
                continue
            if len(row) < width or any(row[width:]):
                raise UserError(
                    f"{where}: {len(row)} cells, but the header has {width}. Remove "
                    f"notes, close quotes, and quote any cell that holds {delimiter!r}."
                )
            yield where, row[:width]
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check its quotes.") from None


def _markdown_tables(file: LogFile, text: str) -> Iterator[LogTable]:
    from markdown_it import MarkdownIt

    rows: list[tuple[str, list[str]]] = []
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    in_row = False
    for token in MarkdownIt().enable("table").parse(text):
        if token.type in ("tr_open", "tr_close"):
            in_row = token.type == "tr_open"
            if token.map:
                rows.append((f"{file.path}, line {token.map[0] + 1}", []))
                line = lines[token.map[0]]
            elif line.replace(r"\|", "").strip().strip("|").count("|") >= len(rows[-1][1]):
                # Markdown would hide the cells that are too many.
                raise UserError(f"{rows[-1][0]}: more cells than the header has. Fix the row.")
        elif token.type == "inline" and in_row:
            # The words alone, since the best score is often set in bold.
            words = [t.content for t in token.children or () if t.type in ("text", "code_inline")]
            rows[-1][1].append("".join(words).strip())
        elif token.type == "table_close":
            (where, header), *body = rows
            yield LogTable.of(file, where, header, (row for row in body if any(row[1])), "|")
            rows = []
