"""Numbers as people write them: 1.5, 1,5, 1 234,5, 1,234.5, 15%."""

import math
import re
from collections.abc import Callable, Iterable

from rltrials.errors import UserError
from rltrials.importers.source import LogSource

_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_TRUTH = {"true": 1.0, "false": 0.0}
_INFINITY = ("inf", "infinity")
_NOTATION = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group} '_]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
    )
    for mark, group in {".": ",", ",": "."}.items()
}
_PROGRAMMATIC = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")


def _plain(cell: str) -> str:
    return cell.translate(_TYPOGRAPHY).strip().lower()


def possible_marks(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    text = _plain(cell).rstrip("% ")
    return [mark for mark, notation in _NOTATION.items() if notation.fullmatch(text)]


def is_number(cell: str) -> bool:
    return bool(possible_marks(cell))


def is_word(cell: str) -> bool:
    """Whether a cell holds what no column of numbers would."""
    special = _plain(cell).lstrip("+-") in (*_NO_VALUE, *_TRUTH, *_INFINITY)
    return not special and not is_number(cell)


def decimal_mark(
    columns: Iterable[Iterable[tuple[str, str]]],
    delimiter: str,
    source: LogSource,
    by_program: Callable[[], bool],
) -> str:
    """The decimal mark of a file, from its numeric columns, whose cells are (where, text).

    The first cell that reads only one way settles it. If none does, `1,234` and `1.234` are
    taken as decimals only where the delimiter says so. Tabs, bars and spaces say little: there,
    `1.234` beside `934` is in doubt, since a program would have written `934.000`. Spreadsheets
    write tabs in every language, so between those it is in doubt unless it is `by_program`.
    """
    if source.decimal:
        return source.decimal
    usual = "," if delimiter == ";" else "."
    doubtful, either_way = None, None
    for column in columns:
        grouped, bare = None, False
        for where, cell in column:
            if "," not in cell and "." not in cell:
                bare = bare or bool(re.fullmatch(r"-?[1-9]\d{0,2}", cell))
                continue
            marks = possible_marks(cell)
            if len(marks) == 1:
                return marks[0]
            if marks and usual not in cell:
                doubtful = doubtful or (where, cell)
            elif marks and delimiter not in ",;":
                grouped = grouped or (where, cell)
        doubtful = doubtful or (grouped if bare else None)
        either_way = either_way or grouped
    if not doubtful and either_way and delimiter == "\t" and not by_program():
        doubtful = either_way
    if doubtful:
        raise UserError(
            f"{doubtful[0]}: {doubtful[1]!r} could be a decimal or a number of thousands. "
            + source.decimal_advice()
        )
    return usual


def read_number(cell: str, mark: str, where: str) -> float:
    """The number in a cell, or NaN where the cell says that there is none."""
    if mark == "." and _PROGRAMMATIC.fullmatch(cell):  # A short cut for most cells.
        return float(cell)
    text = _plain(cell)
    digits = text.removesuffix("%").rstrip()
    if _NOTATION[mark].fullmatch(digits):
        value = float(re.sub(rf"[^-+\de{mark}]", "", digits).replace(",", "."))
        return value if digits == text else value / 100
    if text in _NO_VALUE:
        return math.nan
    if text in _TRUTH:
        return _TRUTH[text]
    if text.lstrip("+-") in _INFINITY:
        return float(text)
    if not is_number(cell):
        raise UserError(f"{where}: {cell[:40]!r} is not a number. Fix the cell.")
    raise UserError(
        f"{where}: {cell[:40]!r} is not a number with {mark!r} as its decimal mark, "
        "which is how this file is read. Fix the cell."
    )
