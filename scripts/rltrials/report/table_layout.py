"""How wide a table of the report prints."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from rltrials.report.text_table import Cell, TextTable

# All widths are in digits. report.css sets the type and the margins that they rest on.
PAGE_WIDTH = 98
PADDING = 2
NAME_WIDTH = 14
"""A longer word is broken, if there is no room for it."""
VALUE_WIDTH = 30
"""A longer value is wrapped."""
SMALL = 0.85


def page_parts(table: TextTable) -> list[TextTable]:
    widths = [_least_width(*column) for column in table.columns()[1:]]
    return table.split([NAME_WIDTH + 3 * PADDING, *widths], PAGE_WIDTH)


def has_long_word(cell: Cell) -> bool:
    return any(cell_len(word) > NAME_WIDTH for word in cell.text.split())


def is_long_value(cell: Cell) -> bool:
    return _cell_width(cell) > VALUE_WIDTH


def pieces(cell: Cell) -> list[str]:
    """A long name is best broken after the marks that join its parts."""
    return re.split(r"(?<=[_/+=])", cell.text) if has_long_word(cell) else [cell.text]


def _least_width(heading: Cell, cells: Sequence[Cell]) -> float:
    """A heading wraps between its words, and a number does not."""
    words = " ".join([heading.text, *heading.notes]).split()
    least = min(max(map(cell_len, words), default=0), NAME_WIDTH)
    if heading.arm:
        least += PADDING
    values = (NAME_WIDTH if is_long_value(cell) else _cell_width(cell) for cell in cells)
    return PADDING + max([least, *values])


def _cell_width(cell: Cell) -> float:
    return max([_width(cell.text), *(SMALL * _width(note) for note in cell.notes)])


def _width(text: str) -> float:
    return cell_len(text) - 0.4 * sum(mark in " .,-()" for mark in text)
