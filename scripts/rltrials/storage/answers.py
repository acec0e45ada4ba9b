"""What text policies have answered: as it comes, and then as a table with its scores."""

import gzip
import json
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.storage.files import write_bytes
from rltrials.storage.records import check_format

FORMAT = 1
SYNC_SECONDS = 1
Json = dict[str, Any]


def encoded(row: Json) -> bytes:
    """A line of JSON. A prompt may hold half of a surrogate pair, which no page can show."""
    text = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
    return f"{text}\n".encode(errors="replace")


class Journal:
    """A file that only one attempt ever appends to, so a kill can tear only its last line."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file, self._synced = path.open("xb"), time.monotonic()
        self.add({"format": FORMAT})

    def add(self, row: Json) -> None:
        self._file.write(encoded(row))
        self._file.flush()
        if time.monotonic() > self._synced + SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        self._file.close()


def read_journal(path: Path) -> Iterator[tuple[Json, bytes]]:
    """Each whole row with its line, which is the smaller to keep."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for number, line in enumerate(file):
            try:
                row = json.loads(line)
            except ValueError:  # That answer is written again.
                continue
            if not number:
                check_format(row, path, FORMAT)
            elif isinstance(row, dict):
                yield row, line


def write_answers(path: Path, rows: Iterable[Json]) -> None:
    lines = map(encoded, [{"format": FORMAT}, *rows])
    write_bytes(path, gzip.compress(b"".join(lines), compresslevel=6, mtime=0))


def read_answers(path: Path) -> list[Json]:
    try:
        first, *rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or delete the evaluation file beside its "
            "folder and run the study again."
        ) from None
    check_format(first, path, FORMAT)
    return rows
