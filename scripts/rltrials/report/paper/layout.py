"""A table as a LaTeX float, laid out so that it stays in one piece wherever it can.

Lengths are in digits of the table's type, on the 345 by 550 points of LaTeX's narrowest page.
They only choose the layout. LaTeX itself measures the result, and gives it one column or both.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from rltrials.report.paper.latex import LONGEST_WORD, tex, width
from rltrials.report.text_table import Cell, Numeral, TextTable

LINE, LINES = 84, 58
"""The last few lines of a page are won by smaller type."""
SHRUNK = 1.25
"""A table that is up to so many lines wide is set in smaller type, and not split."""
GAP = 2
DIGIT = 0.5
"""In em."""
WIDEST_CELL, NARROW_CELL = 24, 11
SHORT_HEADING = 14

Row = Sequence[Cell]


class Section(str):
    """The title of the rows below it."""


@dataclass(frozen=True)
class Layout:
    table: TextTable
    stacked: bool = False
    """A cell's notes stand below it, and not beside it."""
    widest: int = WIDEST_CELL
    """A longer text wraps, unless the line has room to spare."""

    def lines(self, cell: Cell) -> list[str]:
        if self.stacked and cell.notes:
            return [cell.text, type(cell.text)(f"({'; '.join(cell.notes)})")]
        return [cell.line]

    def heading(self, cell: Cell) -> list[str]:
        """In two lines or three, if it is long."""
        most = max(min(SHORT_HEADING, self.widest), len(cell.line) // 2)
        lines = textwrap.wrap(cell.line, most, break_long_words=False, break_on_hyphens=False)
        return lines or [""]

    @cached_property
    def natural(self) -> list[float]:
        """The width of each column if no cell wraps."""
        return [
            GAP
            + max(map(_width, [*self.heading(title), *(it for c in cells for it in self.lines(c))]))
            for title, cells in self.table.columns()
        ]

    @cached_property
    def needs(self) -> list[float]:
        """The width at which each column still reads well."""
        return [
            min(natural, GAP + max(self.widest, *map(self._unbroken, [title, *cells])))
            for natural, (title, cells) in zip(self.natural, self.table.columns(), strict=True)
        ]

    def _unbroken(self, cell: Cell) -> float:
        if isinstance(cell.text, Numeral):
            return max(map(_width, self.lines(cell)))
        return max((min(width(word), LONGEST_WORD) + 2 for word in cell.line.split()), default=0)

    @cached_property
    def widths(self) -> list[float]:
        """What the line has to spare goes first to the columns that lack the least."""
        widths, spare = list(self.needs), max(LINE - sum(self.needs), 0)
        lacks = [natural - need for natural, need in zip(self.natural, self.needs, strict=True)]
        for done, column in enumerate(sorted(range(len(lacks)), key=lacks.__getitem__)):
            given = min(lacks[column], spare / (len(lacks) - done))
            widths[column], spare = widths[column] + given, spare - given
        return widths

    @cached_property
    def headings(self) -> list[str]:
        """The lines of the tallest one."""
        return max(map(self.heading, self.table.header), key=len)

    def height(self, rows: Sequence[Row]) -> float:
        def of(cell: Cell, room: float) -> float:
            lines = (_width(line) / max(room - GAP, 1) for line in self.lines(cell))
            return sum(1 if share <= 1.001 else 1.15 * share + 0.5 for share in lines)

        return 2 + sum(max(map(of, row, self.widths)) for row in rows) + len(self.headings)

    def blocks(self) -> list[Self]:
        """Parts that each fit the line and the page, the first columns first."""
        parts = [self.table]
        if sum(self.needs) > SHRUNK * LINE:
            parts = self.table.split(self.needs, LINE)
        blocks = []
        for part in (replace(self, table=table) for table in parts):
            rows, pages = part.table.rows, 1
            while pages < len(rows) and max(map(part.height, _shared(rows, pages))) > LINES:
                pages += 1
            blocks += [
                replace(part, table=replace(part.table, rows=it)) for it in _shared(rows, pages)
            ]
        return blocks

    def tabular(self) -> str:
        sides, kinds, lacks = [], [], {}
        for index, (_, cells) in enumerate(self.table.columns()):
            room, numeric = self.widths[index], index and _has_numerals(cells)
            lack = self.natural[index] - room
            sides.append("" if lack > 0.001 else "r" if numeric else "l")
            wrap = r"\rlwrapright" if numeric else r"\rlwrap"
            kinds.append(sides[-1] or rf"{wrap}{{{DIGIT * (room - GAP):.1f}em}}")
            if not (sides[-1] or numeric):
                lacks[index] = lack
        # The column of text that wraps the most takes all that the others leave of the line.
        if wrapping := bool(lacks):
            kinds[max(lacks, key=lacks.__getitem__)] = r"\rlrest "
        columns = "".join(kinds)
        kind = "tabularx" if wrapping else "tabular"
        least, most = (f"{{{DIGIT * sum(it):.1f}em}}" for it in (self.widths, self.natural))
        size = rf"{{\rlbetween{least}{most}}}" if wrapping else ""
        header = " & ".join(
            _lines(self.heading(cell), side, "b") if side else tex(cell.line)
            for cell, side in zip(self.table.header, sides, strict=True)
        )
        lines = [rf"\begin{{{kind}}}{size}{{@{{}}{columns}@{{}}}}", r"\toprule", rf"{header} \\"]
        # Rows of several lines would run into each other.
        roomy = self.height(self.table.rows) > 1.4 * len(self.table.rows) + 5
        for index, row in enumerate(self.table.rows):
            section = isinstance(row[0].text, Section)
            lines += [r"\addlinespace"] if index and (section or roomy) else []
            lines += [] if index else [r"\midrule"]
            texts = (_lines(self.lines(c), side, "t") for c, side in zip(row, sides, strict=True))
            title = rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\emph{{{tex(row[0].text)}}}}}"
            lines.append(rf"{title if section else ' & '.join(texts)} \\")
        return "\n".join([*lines, r"\bottomrule", rf"\end{{{kind}}}"])


def latex_table(table: TextTable, label: str) -> str:
    """Nothing, if it has no rows."""
    if not table.rows:
        return ""
    caption = rf"\caption{{{tex(table.caption)}}}\label{{{label}}}"
    title = tex(table.caption.partition(". ")[0].removesuffix("."))
    floats = []
    for page in _pages(_best_blocks(table)):
        body = "\n\\\\\\addlinespace[2ex]\n".join(block.tabular() for block in page)
        floats.append(f"\\begin{{rltable}}{{{caption}}}\n{body}\n\\end{{rltable}}\n")
        caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{title} (continued).}}"
    return "\n".join(floats) + "\n"


def is_one_piece(table: TextTable) -> bool:
    return not table.rows or len(_best_blocks(table)) == 1


def _best_blocks(table: TextTable) -> list[Layout]:
    return min((layout.blocks() for layout in _layouts(table)), key=_cost)


def _layouts(table: TextTable) -> Iterator[Layout]:
    """From the plainest on."""
    forms = [table]
    corner, *names = (row[0] for row in [table.header, *table.rows])
    # Turned, it has its rows' names for headings, which long ones and sections cannot be.
    if not any(isinstance(it.text, Section) or width(it.text) > WIDEST_CELL for it in names):
        headings = [f"{corner.text} {it.text}" if it.text.isdecimal() else it for it in names]
        rows = ([title, *cells] for title, cells in table.columns()[1:])
        forms.append(TextTable.of([["", *headings], *rows], table.caption))
    for form in forms:
        for widest in (WIDEST_CELL, NARROW_CELL):
            yield from (Layout(form, stacked, widest) for stacked in (False, True))


def _cost(blocks: Sequence[Layout]) -> tuple[int, int, bool]:
    small_type = any(sum(block.needs) > 1.1 * LINE for block in blocks)
    return len(_pages(blocks)), len(blocks), small_type


def _pages(blocks: Sequence[Layout]) -> list[list[Layout]]:
    pages: list[list[Layout]] = []
    for block in blocks:
        if not pages or sum(it.height(it.table.rows) for it in [*pages[-1], block]) > LINES:
            pages.append([])
        pages[-1].append(block)
    return pages


def _shared(rows: Sequence[Row], pages: int) -> list[Sequence[Row]]:
    """Evenly, so that no page is left with a row or two."""
    return [rows[len(rows) * n // pages : len(rows) * (n + 1) // pages] for n in range(pages)]


def _has_numerals(cells: Row) -> bool:
    return any(isinstance(cell.text, Numeral) for cell in cells)


def _width(text: str) -> float:
    if isinstance(text, Numeral):  # A minus sign is wide, and an exponent becomes a power of ten.
        return width(text) + text.count("-") + 3 * len(re.findall(r"\de", text))
    return 0 if isinstance(text, Section) else width(text)


def _lines(lines: Sequence[str], side: str, anchor: str) -> str:
    """A column that wraps has no `side`."""
    if len(lines) == 1 or not side:
        return r"\newline ".join(map(tex, lines))
    joined = r"\\".join(map(tex, lines))
    return rf"\rllines{{{anchor}}}{{{side}}}{{{joined}}}"
