"""Read a table of scores as people save it, and name the line of whatever is ambiguous."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rltrials.analysis.importers.number_parsing import decimal_mark, read_number
from rltrials.analysis.importers.text import column_key, read_text
from rltrials.analysis.scores import ScoreTable
from rltrials.errors import UserError, suggest
from rltrials.storage.escaping import unescape_cell

MAX_ROWS = 2_000_000
MAX_TITLE_LINES = 100
KEYS = {
    "arm": ("arm", "treatment"),
    "seed": ("seed",),
    "task": ("task",),
    "step": ("step",),
    "episode": ("episode",),
}


def read(path: Path, metric: str, decimal: str | None) -> tuple[ScoreTable, ScoreTable | None]:
    """The scores, which are also episodes if all are numbered. Other columns may hold anything."""
    text, warnings = read_text(path)
    lines = io.StringIO(text, newline=None)
    header_line, delimiter, header = _find_header(path, lines)
    keys, score = _find_columns(f"{path}, line {header_line}", header, metric)
    used = {*keys.values(), score}
    cells: dict[int, list[str]] = {index: [] for index in used}
    locations = []
    for where, row in _records(path, lines, header_line, delimiter, header):
        locations.append(where)
        for index in used:
            cells[index].append(row[index])
    if not locations:
        raise UserError(f"{path} has no rows below its header on line {header_line}.")

    numeric = [score, *([keys["step"]] if "step" in keys else [])]
    mark = decimal or decimal_mark(
        (pair for index in numeric for pair in zip(locations, cells[index], strict=True)), delimiter
    )

    def numbers(index: int) -> list[float]:
        known: dict[str, float] = {}
        for where, cell in zip(locations, cells[index], strict=True):
            if cell not in known:
                known[cell] = read_number(cell, mark, f"{where}, column {header[index]}")
        return [known[cell] for cell in cells[index]]

    frame = pd.DataFrame({"where": locations})
    for key in ("arm", "seed", "task", "episode"):
        frame[key] = _names(key, cells[keys[key]], warnings) if key in keys else ""
    frame["step"] = numbers(keys["step"]) if "step" in keys else 0
    _check_keys(frame)
    rows = ScoreTable(frame.astype({"step": int}), pd.DataFrame({metric: numbers(score)}), warnings)
    return rows, rows if (frame.episode != "").all() else None


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Read up to the first line that names an arm and a seed column."""
    for number, line in enumerate(itertools.islice(lines, MAX_TITLE_LINES), start=1):
        if len(line) > csv.field_size_limit():
            raise UserError(f"{path}, line {number}: too long for a header. Is this a CSV file?")
        for delimiter in ",;\t| ":
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = {column_key(cell) for cell in row}
            # With spaces between columns, a title that speaks of arm and seed looks like a header.
            prose = delimiter == " " and column_key("".join(row[:1])) not in KEYS["arm"]
            if names & set(KEYS["arm"]) and "seed" in names and not prose:
                return number, delimiter, [cell.strip() for cell in row]
    raise UserError(
        f"{path} has no header in lines 1 to {MAX_TITLE_LINES}. It needs a line such as "
        "`arm,seed,score`, with a column `arm` (or `treatment`) and a column `seed`."
    )


def _find_columns(where: str, header: list[str], metric: str) -> tuple[dict[str, int], int]:
    """The positions of the keys and of the metric."""

    def find(*names: str) -> int | None:
        wanted = {column_key(name) for name in names}
        found = [index for index, name in enumerate(header) if column_key(name) in wanted]
        if len(found) > 1:
            duplicates = " and ".join(repr(header[index]) for index in found)
            raise UserError(
                f"{where}: the columns {duplicates} mean the same. Rename or remove one."
            )
        return found[0] if found else None

    keys = {key: index for key, names in KEYS.items() if (index := find(*names)) is not None}
    score = find(metric)
    if score is None or score in keys.values():
        others = [name for i, name in enumerate(header) if name and i not in keys.values()]
        raise UserError(f"{where}: there is no metric {metric!r}. {suggest(metric, others)}")
    return keys, score


def _records(
    path: Path, lines: Iterator[str], offset: int, delimiter: str, header: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each row of data with its place, less blank rows, comments and repeats of the header."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    width = max(index for index, name in enumerate(header) if name) + 1
    name, line = str(path), offset + 1
    try:
        for raw in reader:
            where, line = f"{name}, line {line}", offset + reader.line_num + 1
            if line > MAX_ROWS:
                raise UserError(f"{path} is over the limit of {MAX_ROWS:,} rows. Average episodes.")
            row = [cell.strip(" \t\xa0\ufeff\u200b\x1a") for cell in raw]
            comment = len(row) < width and "".join(row).startswith("#")
            if not any(row) or comment or row == header:
                continue
            if len(row) < width or any(row[width:]):
                raise UserError(
                    f"{where}: {len(row)} cells, but the header has {width}. Remove notes, close "
                    f"quotes, and quote any cell that holds {delimiter!r}."
                )
            yield where, row
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check its quotes.") from None


def _names(key: str, cells: list[str], warnings: list[str]) -> list[str]:
    """One spelling for each name: `7.0` is seed 7, and `ppo` joins a more frequent `PPO`."""
    counts = Counter(cells)
    spellings: dict[str, str] = {}
    chosen = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        whole = re.fullmatch(r"\+?0*(\d+)([.,]0{1,2})?", cell)
        if whole and key in ("seed", "episode"):
            chosen[cell] = whole[1]
            continue
        name = " ".join(unicodedata.normalize("NFC", unescape_cell(cell)).split())
        chosen[cell] = spellings.setdefault(name.casefold(), name)
        if chosen[cell] != name:
            warnings.append(f"The {key} {name!r} was read as {chosen[cell]!r}.")
    return [chosen[cell] for cell in cells]


def _check_keys(frame: pd.DataFrame) -> None:
    whole = frame.step.between(0, 2**53) & (frame.step % 1 == 0)
    faults = {
        "the arm is blank": frame.arm == "",
        "the task is blank": (frame.task == "") & (frame.task != "").any(),
        "the step must be a whole number, 0 or more": ~whole,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise UserError(f"{frame['where'][rows].iloc[0]}: {fault}. Fix or remove the row.")
