"""Follow a file of JSON lines, such as a curve, while another process writes it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.storage.records import check_format

ENDING_BYTES = 4096


class JsonlReader:
    def __init__(self, path: Path, newest_format: int) -> None:
        self.path, self._newest_format = path, newest_format
        self.position = 0
        """The end of the last whole line that was read."""
        self._ending = b""
        """The bytes before `position`. If they change, a resumed run has rewritten the file."""
        self._stamp: tuple[int, int] | None = None

    def read(self) -> list[dict[str, Any]]:
        """The rows since the last call, or all rows if the file was cut back, as by a resume."""
        with self.new_lines() as lines:
            try:
                rows = [json.loads(line) for line in lines]
            except ValueError as error:
                raise UserError(f"{self.path} is damaged ({error}).") from None
            if rows and self.position == 0:
                check_format(rows.pop(0), self.path, self._newest_format)
        return rows

    @contextmanager
    def new_lines(self) -> Iterator[list[bytes]]:
        """The whole lines from `position` on, which is 0 again if the file was cut back.

        They count as read once the block has ended without an error.
        """
        added, stamp = self._unread()
        added = added[: added.rfind(b"\n") + 1]
        yield added.split(b"\n")[:-1]
        self.position += len(added)
        self._ending, self._stamp = (self._ending + added)[-ENDING_BYTES:], stamp

    def _unread(self) -> tuple[bytes, tuple[int, int] | None]:
        if not self.path.is_file():
            self.position, self._ending = 0, b""
            return b"", None
        with self.path.open("rb") as file:
            status = os.fstat(file.fileno())
            if (stamp := (status.st_size, status.st_mtime_ns)) == self._stamp:
                return b"", stamp
            file.seek(self.position - len(self._ending))
            # A file that changed without growing was rewritten, however it ends.
            if status.st_size <= self.position or file.read(len(self._ending)) != self._ending:
                self.position, self._ending = file.seek(0), b""
            return file.read(), stamp
