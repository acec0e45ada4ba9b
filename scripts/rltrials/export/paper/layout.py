"""Tables that fit the page: cells wrap, and a table too wide or too long comes in parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rltrials.export.paper.latex import LONGEST_WORD, Numeral, tex, width

# In characters of the table's type, on the 345 by 550 points of LaTeX's narrowest page.
LINE, LINES = 82, 38
GAP = 2
WIDEST_CELL, NARROW_CELL = 24, 11


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    widest_cell: int = WIDEST_CELL

    def latex(self, label: str) -> str:
        """Text wraps more tightly if that keeps each row in one piece."""
        narrow = replace(self, widest_cell=NARROW_CELL)
        helps = self.rows and len(narrow._column_groups()) == 1 < len(self._column_groups())
        return (narrow if helps else self)._floats(label)

    def _floats(self, label: str) -> str:
        floats: list[str] = []
        for columns in self._column_groups() if self.rows else ():
            widths = self._widths(columns)
            for rows in self._row_groups(widths):
                caption = f"{self.caption.partition('. ')[0].removesuffix('.')} (continued)."
                head = (
                    rf"\caption{{{tex(caption)}}}"
                    if floats
                    else rf"\caption{{{tex(self.caption)}}}\label{{{label}}}"
                )
                floats.append(self._float(head, widths, rows))
        return "\n".join(floats)

    def _need(self, column: int) -> float:
        """The width at which a column reads well. A header may wrap between its words."""
        words = [min(width(word), LONGEST_WORD) for word in self.header[column].split()]
        cells = [
            # A minus sign is wide, and an exponent becomes a power of ten.
            width(cell) + 0.5 + cell.count("-") + 3 * cell.count("e")
            if isinstance(cell, Numeral)
            else min(width(cell) + 1, self.widest_cell)
            for cell in (row[column] for row in self.rows)
        ]
        return max(max(words, default=0) + 1, *cells) + GAP

    def _column_groups(self) -> list[list[int]]:
        """Every part repeats the first column."""
        groups = [[0]]
        for column in range(1, len(self.header)):
            if len(groups[-1]) > 1 and sum(map(self._need, [*groups[-1], column])) > LINE:
                groups.append([0])
            groups[-1].append(column)
        return groups

    def _widths(self, columns: list[int]) -> dict[int, float]:
        """What the line has to spare goes to the columns that would wrap."""
        needs = {column: self._need(column) for column in columns}
        more = {
            column: max(max(width(row[column]) for row in self.rows) + 1 + GAP - need, 0)
            for column, need in needs.items()
        }
        share = min(max(LINE - sum(needs.values()), 0) / max(sum(more.values()), 1), 1)
        return {column: need + share * more[column] for column, need in needs.items()}

    def _row_groups(self, widths: dict[int, float]) -> Iterator[list[Sequence[str]]]:
        def height(row: Sequence[str]) -> float:
            lines = max(width(row[column]) / (room - GAP) for column, room in widths.items())
            return 1 if lines <= 1 else 1.2 * lines + 1

        group: list[Sequence[str]] = []
        for row in self.rows:
            if group and sum(map(height, [self.header, *group, row])) > LINES:
                yield group
                group = []
            group.append(row)
        yield group

    def _float(self, head: str, widths: dict[int, float], rows: list[Sequence[str]]) -> str:
        line = max(LINE, sum(widths.values())) + 0.1
        columns = "".join(
            rf"\rl{'right' if self._numeric(column) else 'left'}{{{room / line:.4f}}}"
            for column, room in widths.items()
        )
        header, *body = (
            " & ".join(tex(row[column]) for column in widths) + r" \\"
            for row in [self.header, *rows]
        )
        lines = [
            *(r"\begin{table*}[!htbp]", r"\centering", head, r"\smallskip"),
            r"\footnotesize\setlength{\tabcolsep}{4pt}",
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"),
            *(*body, r"\bottomrule", r"\end{tabular}", r"\end{table*}"),
        ]
        return "\n".join(lines) + "\n"

    def _numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Numeral) for row in self.rows)
