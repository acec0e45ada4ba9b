"""Read a file of prompts, and refuse a malformed row with its place in the file."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from rltrials.api.source_hashes import data_hash
from rltrials.api.text import Prompt
from rltrials.errors import UserError, suggest
from rltrials.integrations.dataset.settings import Data

Record = tuple[str, dict[str, Any]]
"""With its place, such as `line 3`."""
Records = Iterator[Record]
# Reward functions get these arguments beside the columns.
RESERVED = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")


@dataclass(frozen=True)
class Row:
    file: Path
    place: str
    columns: dict[str, Any]
    """The prompt is under `prompt`, whatever the file calls it."""
    system: str | None = None

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}"

    @property
    def conversational(self) -> bool:
        return isinstance(self.columns["prompt"], list)

    @property
    def prompt(self) -> Prompt:
        given, tools = self.columns["prompt"], self.columns.get("tools") or ()
        if self.conversational:
            return Prompt(system=self.system, messages=given, tools=tools)
        return Prompt(given, system=self.system, tools=tools)

    @cached_property
    def wording(self) -> str:
        """What is asked, apart from any system message, letter case and spacing."""
        given = self.columns["prompt"]
        texts = [given] if isinstance(given, str) else _said(given)
        return " ".join(" ".join(texts).casefold().split())

    @cached_property
    def context(self) -> str:
        """What `wording` leaves out: the system messages and the tools."""
        chat = self.columns["prompt"] if self.conversational else []
        return str([[it for it in chat if it["role"] == "system"], self.columns.get("tools") or []])


def _said(messages: list[dict[str, Any]]) -> list[str]:
    return [str(message.get("content")) for message in messages if message["role"] != "system"]


@dataclass(frozen=True)
class Table:
    rows: tuple[Row, ...]
    columns: tuple[str, ...]
    """Those that any row has."""

    def filled(self, row: Row) -> dict[str, Any]:
        return {column: row.columns.get(column) for column in self.columns}

    def require(self, column: str, reason: str) -> None:
        for row in self.rows:
            if column not in row.columns:
                raise _missing(row.where, column, reason, row.columns)


def read_table(file: Path, data: Data, system: str | None) -> Table:
    """`data.columns` has that of the prompt."""
    return _read_table(file, data.model_dump_json(), system, data_hash(file))


@lru_cache(maxsize=16)  # An evaluation makes dozens of environments.
def _read_table(file: Path, settings: str, system: str | None, content_hash: str) -> Table:
    data = Data.model_validate_json(settings)
    readers = {".jsonl": _jsonl, ".csv": _csv, ".parquet": _parquet}
    if (reader := readers.get(file.suffix.lower())) is None:
        raise UserError(
            f"{file} must end in one of {', '.join(readers)}. Convert it, or rename it."
        )
    if not (records := list(reader(file))):
        raise UserError(f"{file} has no rows. Give it one for each prompt.")
    rows = tuple(_row(file, *it, data.columns, system) for it in _selected(file, records, data))
    if other := next((row for row in rows if row.conversational != rows[0].conversational), None):
        raise UserError(
            f"{other.where}: the file mixes text prompts with chat messages, for which reward "
            "functions get different arguments. Write all prompts in one form."
        )
    return Table(rows, tuple(dict.fromkeys(column for row in rows for column in row.columns)))


def _selected(file: Path, records: list[Record], data: Data) -> list[Record]:
    """Values are compared as text, which is all that a CSV file has."""
    for column, given in data.where.items():
        if not any(column in record for _, record in records):
            raise _missing(str(file), column, "`where` names", records[0][1])
        wanted = set(map(_as_cell, given if isinstance(given, list) else [given]))
        present = dict.fromkeys(_as_cell(record.get(column)) for _, record in records)
        if absent := min(wanted - present.keys(), default=None):
            raise UserError(
                f"{file}: `where` asks for the {column} {absent!r}, which no row that is left has. "
                f"{suggest(absent, list(present)[:50])}"
            )
        records = [it for it in records if _as_cell(it[1].get(column)) in wanted]
    part = data.slice
    if not records[part] or max(abs(part.start or 0), abs(part.stop or 0)) > len(records):
        raise UserError(
            f"{file}: `rows` and `where` ask for rows that it lacks. {len(records):,} are left to "
            "take a slice of."
        )
    return records[part]


def _as_cell(value: Any) -> str:
    text = str(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def _row(
    file: Path, place: str, given: dict[str, Any], columns: dict[str, str], system: str | None
) -> Row:
    where = f"{file}, {place}"
    for name, column in columns.items():
        if column not in given:
            raise _missing(where, column, f"environment.columns has for `{name}`", given)
    renamed = set(columns.values()) & set(RESERVED)
    record = {name: it for name, it in given.items() if name not in renamed}
    record |= {name: given[column] for name, column in columns.items()}
    if taken := [name for name in RESERVED if name in record]:
        raise UserError(
            f"{where}: reward functions get an argument {taken[0]!r} already. Give the column "
            "another name in environment.columns."
        )
    prompt = record["prompt"]
    if not isinstance(prompt, str | list) or not (prompt and str(prompt).strip()):
        raise UserError(
            f"{where}: the prompt is {prompt!r:.80}. Give text, or a list of chat messages."
        )
    row = Row(file, place, record, system)
    try:
        last = row.prompt.conversation[-1]
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    if system and row.conversational and any(it["role"] == "system" for it in record["prompt"]):
        raise UserError(
            f"{where}: the prompt has a system message already. Take that out, or "
            "environment.system_prompt."
        )
    if last["role"] == "assistant":
        raise UserError(
            f"{where}: the prompt ends with the assistant's own message. Move the expected "
            "answer to a column of its own."
        )
    return row


def _missing(where: str, column: str, reason: str, present: dict[str, Any]) -> UserError:
    advice = suggest(column, present) if present else "The row is empty."
    return UserError(f"{where}: there is no column {column!r}, which {reason}. {advice}")


def _text(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(f"{file}, line {line}: this is not UTF-8. Save it as that.") from None


def _jsonl(file: Path) -> Records:
    for number, line in enumerate(_text(file).split("\n"), start=1):
        if not line.strip():
            continue
        advice = 'Write one object on each line, such as {"prompt": "..."}.'
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            fault = f"this is not JSON ({error.msg}, column {error.colno})"
            raise UserError(f"{file}, line {number}: {fault}. {advice}") from None
        if not isinstance(record, dict):
            raise UserError(f"{file}, line {number}: {record!r:.80} is no object. {advice}")
        yield f"line {number}", record


def _csv(file: Path) -> Records:
    """Every cell is text, so that an answer such as 007 stays as it is written."""
    text = _text(file)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader, start = csv.reader(io.StringIO(text, newline=""), strict=True), 1
    header: list[str] = []
    try:
        for cells in reader:
            if cells and not header:
                header = [cell.strip() for cell in cells]
                if len(set(header)) < len(header):
                    raise UserError(f"{file}, line {start}: two columns have one name. Rename one.")
            elif cells:
                if len(cells) != len(header):
                    raise csv.Error(f"{len(cells)} cells stand under {len(header)} column names")
                yield f"line {start}", dict(zip(header, cells, strict=True))
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file}, line {start}: {error}. Separate cells with commas, and put a cell that "
            "holds a comma, a line break or a quote in double quotes."
        ) from None


def _parquet(file: Path) -> Records:
    import pyarrow
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.ParquetFile(file).read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{file} cannot be read as Parquet ({error}). Write it again.") from None
    for number, record in enumerate(records, start=1):
        yield f"row {number}", record
