"""A header and rows, and how to find and read the columns that matter."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rltrials.errors import UserError, suggest
from rltrials.importers.curve import Array
from rltrials.importers.files import LogFile
from rltrials.importers.number_parsing import decimal_mark, possible_marks, read_number
from rltrials.importers.source import LogSource

Cell = str | float
"""Text, or a number from a format that has numbers. A blank is empty text."""
Row = tuple[str, Sequence[Cell]]
"""A row's place in its file, and its cells."""
Roles = dict[str, list[int]]
"""The positions of the columns that hold the arm, the seed and so on."""

HEADINGS = {
    "arm": ("arm", "treatment"),
    "seed": ("seed",),
    "task": ("task",),
    "step": ("step",),
    "episode": ("episode",),
}
# Only in one run's log: in a table of many runs, such a column may say how long each one took.
LOGGER_STEPS = ("time/total_timesteps", "step", "global_step")


@dataclass(frozen=True)
class LogTable:
    file: LogFile
    where: str
    """The place of the header."""
    header: list[str]
    places: Array
    """The place of each row."""
    cells: Array
    """By row and column."""
    delimiter: str

    @classmethod
    def of(
        cls, file: LogFile, where: str, header: list[str], rows: Iterable[Row], delimiter: str = ","
    ) -> Self:
        places: list[str] = []
        cells: list[Cell] = []
        for place, row in rows:
            places.append(place)
            cells += row
            file.check_rows(len(places))
        grid = np.array(cells, dtype=object).reshape(len(places), len(header))
        return cls(file, where, header, np.array(places, dtype=object), grid, delimiter)

    def with_column(self, cells: Sequence[Cell] | Array) -> Self:
        """One more, at the end. It has no name, so only a role finds it."""
        grid = np.column_stack([self.cells, np.array(cells, dtype=object)])
        return replace(self, header=[*self.header, ""], cells=grid)

    def find(self, *names: str, skip: Collection[int] = ()) -> int | None:
        """The column that has one of these names, in any spelling."""
        wanted = {column_key(name) for name in names}
        found = [i for i, n in enumerate(self.header) if column_key(n) in wanted and i not in skip]
        if len(found) > 1:
            duplicates = " and ".join(repr(self.header[index]) for index in found)
            raise UserError(
                f"{self.where}: the columns {duplicates} mean the same. Rename or remove one."
            )
        return found[0] if found else None

    def others(self, used: Collection[int] = ()) -> dict[int, str]:
        """The other columns, less those without a name, such as the index that pandas writes."""
        return {
            index: name
            for index, name in enumerate(self.header)
            if name and index not in used and not re.fullmatch(r"Unnamed: \d+", name)
        }

    def roles(self, source: LogSource) -> Roles:
        """The columns that the source names, and for the other roles those with the usual name."""
        roles = {role: self._named(name, source) for role, name in source.columns.items()}
        if source.by_question:
            roles["episode"] = roles.pop("question")
        taken = positions(roles)
        if "step" not in roles and self.file.is_by_logger:
            steps = [self.header.index(name) for name in LOGGER_STEPS if name in self.header]
            if steps := [index for index in steps if index not in taken]:
                roles["step"] = steps[:1]
        for role, headings in HEADINGS.items():
            if role not in roles and (index := self.find(*headings, skip=taken)) is not None:
                roles[role] = [index]
        return roles

    def _named(self, name: str, source: LogSource) -> list[int]:
        """One column, or the several of `algorithm+rate`."""
        if self.header.count(name) == 1:
            return [self.header.index(name)]
        if (index := self.find(name)) is not None:
            return [index]
        if "+" in name and name not in (source.columns.get("step"), source.columns.get("run")):
            return [index for part in name.split("+") for index in self._named(part, source)]
        raise UserError(
            f"{self.where}: there is no column {name!r}. {suggest(name, self.others().values())}"
        )

    def texts(self, columns: Sequence[int]) -> list[str]:
        """Each row's cells in these columns, joined."""
        return [" ".join(map(str, row)) for row in self.cells[:, columns].tolist()]

    def _is_by_program(self, columns: Sequence[int]) -> bool:
        """Whether it has plain steps, one run's scores alone, or a sure decimal point anywhere."""
        if any(all(map(str.isdecimal, self.texts([index]))) for index in columns):
            return True
        if self.file.is_one_run and len(columns) == 1:
            return True
        return any(possible_marks(str(cell)) == ["."] for cell in self.cells.flat)

    def numbers(self, columns: Sequence[int], source: LogSource) -> list[Array]:
        """These columns as numbers, all with one decimal mark."""
        placed = [list(zip(self.places, self.cells[:, index], strict=True)) for index in columns]
        texts = ([pair for pair in pairs if isinstance(pair[1], str)] for pairs in placed)
        mark = decimal_mark(texts, self.delimiter, source, lambda: self._is_by_program(columns))
        numbers = []
        for index, pairs in zip(columns, placed, strict=True):
            label = f", column {self.header[index]}" if self.header[index] else ""
            values = (
                read_number(c, mark, at + label) if isinstance(c, str) else c for at, c in pairs
            )
            numbers.append(np.fromiter(values, float))
        return numbers


def positions(roles: Roles) -> set[int]:
    return {index for indices in roles.values() for index in indices}


def column_key(name: str) -> str:
    """`Mean Return`, `mean-return` and `meanReturn` are all one column."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFC", name)).casefold()


def plain_number(name: str) -> str:
    """`07` and `7.0` are both seed 7. Any other name stays as it is."""
    whole = re.fullmatch(r"\+?0*(\d+)([.,]0{1,2})?", name)
    return whole[1] if whole else name
