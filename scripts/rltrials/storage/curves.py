"""A run's training curve: a format line, then one line of JSON for each update."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from rltrials.storage.records import check_format

FORMAT = 1


class CurveWriter:
    """Appends rows, after cutting off whatever followed the checkpoint at byte `position`."""

    def __init__(self, path: Path, position: int) -> None:
        self._file = path.open("ab")
        self.cut(position)

    def cut(self, position: int) -> None:
        self._file.truncate(position)
        self._file.seek(position)
        if position == 0:
            self.append({"format": FORMAT})

    def append(self, row: Mapping[str, float]) -> None:
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()

    def sync(self) -> int:
        """Put all rows on disk, and return the position to resume from."""
        os.fsync(self._file.fileno())
        return self._file.tell()

    def close(self) -> None:
        self._file.close()


def read_curve(path: Path) -> list[dict[str, float]]:
    """The rows so far. A line that is still being written is left out."""
    header, *rows = (json.loads(line) for line in path.read_bytes().split(b"\n")[:-1])
    check_format(header, path, FORMAT)
    return rows
