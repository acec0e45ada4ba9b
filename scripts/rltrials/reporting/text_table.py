"""A table of text, which the report, the paper, the cards and the terminal each write their way."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self


class Numeral(str):
    """A number or a range, whose minus signs and exponents a paper sets as mathematics."""


def numeral_if_number(text: str) -> str:
    return Numeral(text) if re.fullmatch(r"-?\d[\d,.]*(e[-+]\d+)?", text) else text


@dataclass(frozen=True)
class Cell:
    text: str
    notes: Sequence[str] = ()
    """In small type below it."""
    arm: str | None = None
    """The arm whose colour stands before it."""

    @property
    def line(self) -> str:
        """With its notes, where there is no small type."""
        if not self.notes:
            return self.text
        return type(self.text)(f"{self.text} ({'; '.join(self.notes)})")


@dataclass(frozen=True)
class TextTable:
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    """Each begins with its name."""
    caption: str = ""

    @classmethod
    def of(cls, rows: Iterable[Iterable[Cell | str]], caption: str = "") -> Self:
        """The first row is the header."""
        header, *body = ([it if isinstance(it, Cell) else Cell(it) for it in row] for row in rows)
        return cls(header, body, caption)

    def columns(self) -> list[tuple[Cell, list[Cell]]]:
        """Each heading, with the cells under it."""
        return [(heading, cells) for heading, *cells in zip(self.header, *self.rows, strict=True)]

    def without(self, *titles: str) -> Self:
        return self._select([n for n, cell in enumerate(self.header) if cell.text not in titles])

    def split(self, widths: Sequence[float], room: float) -> list[Self]:
        """As few tables as fit, with equally many columns, and each with the rows' names."""
        columns = range(1, len(widths))
        groups = [columns]
        for count in columns:
            size = math.ceil(len(columns) / count)
            groups = [columns[start : start + size] for start in range(0, len(columns), size)]
            if all(sum(widths[column] for column in (0, *group)) <= room for group in groups):
                break
        return [self._select([0, *group]) for group in groups]

    def _select(self, columns: Sequence[int]) -> Self:
        rows = ([row[column] for column in columns] for row in [self.header, *self.rows])
        return self.of(rows, self.caption)
