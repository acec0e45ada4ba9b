"""A table as LaTeX that fits the page: cells wrap, and a large table comes in parts."""

import re
from collections.abc import Iterator, Sequence

from rltrials.report.paper.latex import LONGEST_WORD, tex, width
from rltrials.report.text_table import Cell, Numeral, TextTable

# In characters of the table's type, on the 345 by 550 points of LaTeX's narrowest page.
LINE, LINES = 82, 38
GAP = 2
WIDEST_CELL, NARROW_CELL = 24, 11

Rows = list[Sequence[Cell]]


def latex_table(table: TextTable, label: str) -> str:
    """Nothing, if it has no rows."""
    if not table.rows:
        return ""
    # Text wraps more tightly if that keeps each row in one piece.
    helps = sum(_needs(table, NARROW_CELL)) <= LINE < sum(_needs(table, WIDEST_CELL))
    widest = NARROW_CELL if helps else WIDEST_CELL
    head = rf"\caption{{{tex(table.caption)}}}\label{{{label}}}"
    continued = f"{table.caption.partition('. ')[0].removesuffix('.')} (continued)."
    floats = []
    for part in table.split(_needs(table, widest), LINE):
        widths = _widths(part, widest)
        for rows in _pages(part, widths):
            floats.append(_float(head, part, widths, rows))
            head = rf"\caption{{{tex(continued)}}}"
    return "\n".join(floats)


def _needs(table: TextTable, widest: int) -> list[float]:
    """The width at which each column reads well. A heading may wrap between its words."""
    needs = []
    for heading, cells in table.columns():
        words = [min(width(word), LONGEST_WORD) for word in heading.line.split()]
        values = (_need(cell.line, widest) for cell in cells)
        needs.append(max(max(words, default=0) + 1, *values) + GAP)
    return needs


def _need(text: str, widest: int) -> float:
    if isinstance(text, Numeral):  # A minus sign is wide, and an exponent becomes a power of ten.
        return width(text) + 0.5 + text.count("-") + 3 * len(re.findall(r"\de", text))
    return min(width(text) + 1, widest)


def _widths(table: TextTable, widest: int) -> list[float]:
    """What the line has to spare goes to the columns that would wrap."""
    needs = _needs(table, widest)
    more = [
        max(max(width(cell.line) for cell in cells) + 1 + GAP - need, 0)
        for (_, cells), need in zip(table.columns(), needs, strict=True)
    ]
    share = min(max(LINE - sum(needs), 0) / max(sum(more), 1), 1)
    return [need + share * wanted for need, wanted in zip(needs, more, strict=True)]


def _pages(table: TextTable, widths: Sequence[float]) -> Iterator[Rows]:
    def height(row: Sequence[Cell]) -> float:
        lines = max(width(cell.line) / (room - GAP) for cell, room in zip(row, widths, strict=True))
        return 1 if lines <= 1 else 1.2 * lines + 1

    page: Rows = []
    for row in table.rows:
        if page and sum(map(height, [table.header, *page, row])) > LINES:
            yield page
            page = []
        page.append(row)
    yield page


def _float(head: str, table: TextTable, widths: Sequence[float], rows: Rows) -> str:
    line = max(LINE, sum(widths)) + 0.1
    columns = ""
    for (_, cells), room in zip(table.columns(), widths, strict=True):
        side = "right" if any(isinstance(cell.text, Numeral) for cell in cells) else "left"
        columns += rf"\rl{side}{{{room / line:.4f}}}"
    header, *body = (
        " & ".join(tex(cell.line) for cell in row) + r" \\" for row in [table.header, *rows]
    )
    lines = [
        *(r"\begin{table*}[!htbp]", r"\centering", head, r"\smallskip"),
        r"\footnotesize\setlength{\tabcolsep}{4pt}",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"),
        *(*body, r"\bottomrule", r"\end{tabular}", r"\end{table*}"),
    ]
    return "\n".join(lines) + "\n"
