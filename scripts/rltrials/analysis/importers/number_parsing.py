"""Numbers as people write them: 1.5, 1,5, 1 234,5, 1,234.5, 15%."""

import math
import re
from collections.abc import Iterable

from rltrials.errors import UserError

_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_TRUTH = {"true": 1.0, "false": 0.0}
_NOTATION = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group} '_]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
    )
    for mark, group in {".": ",", ",": "."}.items()
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")


def _plain(cell: str) -> str:
    return cell.translate(_TYPOGRAPHY).strip().lower()


def decimal_mark(cells: Iterable[tuple[str, str]], delimiter: str) -> str:
    """The decimal mark of a file, from its numeric cells, each as (where, text).

    The first cell that reads only one way settles it. If none does, `1,234` and `1.234` are
    taken as decimals only where the delimiter says so.
    """
    usual = "," if delimiter == ";" else "."
    doubtful = None
    for where, cell in cells:
        if "," not in cell and "." not in cell:
            continue
        text = _plain(cell).rstrip("% ")
        marks = [mark for mark, notation in _NOTATION.items() if notation.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
        if marks and usual not in text:
            doubtful = doubtful or (where, cell)
    if doubtful:
        raise UserError(
            f"{doubtful[0]}: {doubtful[1]!r} could be a decimal or a number of thousands. "
            "Say which mark is the decimal one, with --decimal . or --decimal ,"
        )
    return usual


def read_number(cell: str, mark: str, where: str) -> float:
    """The number in a cell, or NaN where the cell says that there is none."""
    text = _plain(cell)
    digits = text.removesuffix("%").rstrip()
    if _NOTATION[mark].fullmatch(digits):
        value = float(re.sub(rf"[^-+\de{mark}]", "", digits).replace(",", "."))
        return value if digits == text else value / 100
    if text in _NO_VALUE:
        return math.nan
    if text in _TRUTH:
        return _TRUTH[text]
    if text.lstrip("+-") in ("inf", "infinity"):
        return float(text)
    raise UserError(
        f"{where}: {cell[:40]!r} is not a number with {mark!r} as its decimal mark, "
        "which is how this file is read. Fix the cell."
    )
