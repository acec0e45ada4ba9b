"""A table of text, which the report, the paper, the cards and the terminal each write their way."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from rltrials.words import NONE, number


class Numeral(str):
    """A number or a range, whose minus signs and exponents a paper sets as mathematics."""


def numeral(value: float | None, digits: int | None = None) -> str:
    """By default a measurement keeps its three digits, so that 1.40 stands below 1.19."""
    if digits is None and isinstance(value, float) and 1e-4 <= abs(value) < 99.9:
        return Numeral(f"{value:#.3g}")
    return Numeral(number(value, digits or 3))


def numerals(ends: Sequence[float] | None, digits: int | None = None) -> str:
    """The two ends of an interval."""
    return Numeral(" to ".join(numeral(end, digits) for end in ends) if ends else NONE)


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
        """As few tables as fit the room, of like numbers of columns, each with the rows' names."""
        # Of the splits that are equally short, this is the one with the lowest limit.
        groups = min((_filled(widths, room, most) for most in range(1, len(widths) + 1)), key=len)
        return [self._select([0, *group]) for group in groups]

    def _select(self, columns: Sequence[int]) -> Self:
        rows = ([row[column] for column in columns] for row in [self.header, *self.rows])
        return self.of(rows, self.caption)


def _filled(widths: Sequence[float], room: float, most: int) -> list[list[int]]:
    """The columns after the first, in groups of at most so many that fit beside it."""
    groups: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        last = groups[-1]
        if last and (len(last) == most or sum(widths[n] for n in (0, *last, column)) > room):
            groups.append([])
        groups[-1].append(column)
    return groups
