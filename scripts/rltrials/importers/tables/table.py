"""A header and rows, and how to find and read the columns that matter."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rltrials.errors import UserError, suggest
from rltrials.importers.curve import Array
from rltrials.importers.files import LogFile
from rltrials.importers.number_parsing import decimal_mark, read_number
from rltrials.importers.source import LogSource
from rltrials.storage.escaping import unescape_cell

Cell = str | float
"""Text, or a number from a format that has numbers."""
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
RUN_HEADINGS = ("name", "run_name", "run")
# Only in one run's log: in a table of many runs, such a column may say how long each one took.
LOGGER_STEPS = ("time/total_timesteps", "step", "global_step")


@dataclass(frozen=True)
class LogTable:
    file: LogFile
    where: str
    """The place of the header."""
    header: list[str]
    rows: Callable[[], Iterator[Row]]
    """Starts from the top at each call, so that unused columns need not be held in memory."""
    delimiter: str = ","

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

    def others(self, used: Collection[int]) -> dict[int, str]:
        """The other columns, less those without a name, such as the index that pandas writes."""
        return {
            index: name
            for index, name in enumerate(self.header)
            if name and index not in used and not re.fullmatch(r"Unnamed: \d+", name)
        }

    def roles(self, source: LogSource) -> Roles:
        """The columns that the source names, and for the other roles those with the usual name."""
        roles = {role: self._named(name, source) for role, name in source.columns.items()}
        taken = positions(roles)
        if "step" not in roles and "seed" in self.file.names:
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
            f"{self.where}: there is no column {name!r}. {suggest(name, self.others(()).values())}"
        )

    def read(self, indices: Collection[int]) -> tuple[list[str], dict[int, list[Cell]]]:
        """The place of each row, and the cells of these columns."""
        places: list[str] = []
        columns: dict[int, list[Cell]] = {index: [] for index in indices}
        for where, row in self.rows():
            places.append(where)
            self.file.check_rows(len(places))
            for index, cells in columns.items():
                cells.append(row[index])
        return places, columns

    def numbers(
        self, places: Sequence[str], columns: Mapping[int, Sequence[Cell]], source: LogSource
    ) -> dict[int, Array]:
        """These columns as numbers, all with one decimal mark."""
        texts = (
            ((where, cell) for where, cell in zip(places, cells, strict=True) if type(cell) is str)
            for cells in columns.values()
        )
        mark = decimal_mark(texts, self.delimiter, source, self.file.warnings)

        def parse(index: int) -> Iterator[float]:
            label = f", column {self.header[index]}" if self.header[index] else ""
            for where, cell in zip(places, columns[index], strict=True):
                yield read_number(cell, mark, where + label) if isinstance(cell, str) else cell

        return {index: np.fromiter(parse(index), float, len(places)) for index in columns}


def positions(roles: Roles) -> set[int]:
    return {index for indices in roles.values() for index in indices}


def column_key(name: str) -> str:
    """`Mean Return`, `mean-return` and `meanReturn` are all one column."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFC", name)).casefold()


def plain_number(name: str) -> str:
    """`07` and `7.0` are both seed 7. Any other name stays as it is."""
    whole = re.fullmatch(r"\+?0*(\d+)([.,]0{1,2})?", name)
    return whole[1] if whole else name


def spell_names(role: str, cells: Sequence[str], warnings: list[str]) -> list[str]:
    """One spelling for each name: `ppo` joins a more frequent `PPO`."""
    counts = Counter(cells)
    spellings: dict[str, str] = {}
    chosen = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        name = plain_number(cell) if role in ("seed", "episode") else cell
        name = " ".join(unicodedata.normalize("NFC", unescape_cell(name)).split())
        chosen[cell] = spellings.setdefault(name.casefold(), name)
        if chosen[cell] != name:
            warnings.append(f"The {role} {name!r} was read as {chosen[cell]!r}.")
    return [chosen[cell] for cell in cells]
