"""A table of the report, and how one that is too wide for a printed page is split."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from rich.cells import cell_len

# All widths are in digits. report.css sets the type and the margins that they rest on.
PAGE_WIDTH = 98
PADDING = 2
NAME_WIDTH = 14
"""A longer word is broken, if there is no room for it."""
VALUE_WIDTH = 30
"""A longer value is wrapped."""
SMALL = 0.85


@dataclass(frozen=True)
class Cell:
    text: str
    notes: Sequence[str] = ()
    """In small type below it."""
    arm: str | None = None
    """The arm whose colour stands before it."""

    @property
    def width(self) -> float:
        return max([_width(self.text), *(SMALL * _width(note) for note in self.notes)])

    @property
    def has_long_word(self) -> bool:
        return any(cell_len(word) > NAME_WIDTH for word in self.text.split())

    @property
    def is_long_value(self) -> bool:
        return self.width > VALUE_WIDTH

    @property
    def pieces(self) -> list[str]:
        """A long name is best broken after the marks that join its parts."""
        return re.split(r"(?<=[_/+=])", self.text) if self.has_long_word else [self.text]


@dataclass(frozen=True)
class Table:
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    """Each begins with its name."""

    @classmethod
    def of(cls, rows: Iterable[Iterable[Cell | str]]) -> Self:
        """The first row is the header."""
        header, *body = ([it if isinstance(it, Cell) else Cell(it) for it in row] for row in rows)
        return cls(header, body)

    def parts(self) -> list["Table"]:
        """As few tables as fit a page, with equally many columns, and each with the rows' names."""
        widths = [self._least_width(column) for column in range(len(self.header))]
        room, columns = PAGE_WIDTH - NAME_WIDTH - 3 * PADDING, range(1, len(widths))
        groups = [columns]
        for count in columns:
            size = math.ceil(len(columns) / count)
            groups = [columns[start : start + size] for start in range(0, len(columns), size)]
            if all(sum(widths[column] for column in group) <= room for group in groups):
                break
        return [
            self.of([row[column] for column in (0, *group)] for row in (self.header, *self.rows))
            for group in groups
        ]

    def _least_width(self, column: int) -> float:
        """A heading wraps between its words, and a number does not."""
        heading = self.header[column]
        words = " ".join([heading.text, *heading.notes]).split()
        least = min(max(map(cell_len, words), default=0), NAME_WIDTH) + PADDING * bool(heading.arm)
        cells = (row[column] for row in self.rows)
        return PADDING + max([least, *(NAME_WIDTH if c.is_long_value else c.width for c in cells)])


def _width(text: str) -> float:
    return cell_len(text) - 0.4 * sum(mark in " .,-()" for mark in text)
