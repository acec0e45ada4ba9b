"""Sends all that a job's process prints to the logs of its attempts."""

import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from rltrials.errors import UserError


class Logs:
    """A process has one output. With several logs, it goes to a file that they are copied from."""

    def __init__(self, logs: Sequence[Path]) -> None:
        self._logs, self._copying = list(logs), threading.Lock()
        self._shared: IO[bytes] | None = None
        self._copied = 0

    @contextmanager
    def capturing(self, shared_heading: str) -> Iterator[None]:
        if len(self._logs) == 1:
            with self._logs[0].open("ab") as file, _output_to(file):
                yield
            return
        with tempfile.TemporaryFile("a+b", buffering=0, dir=self._logs[0].parent) as self._shared:
            try:
                self._shared.write(f"{shared_heading}\n".encode())
                with _output_to(self._shared):
                    yield
            finally:
                with suppress(OSError):
                    self.catch_up()
                with self._copying:
                    self._shared = None

    def catch_up(self) -> None:
        with self._copying:
            while self._shared and (block := os.pread(self._shared.fileno(), 2**20, self._copied)):
                self._copied += len(block)
                for log in self._logs:
                    with log.open("ab") as file:
                        file.write(block)

    def end_with(self, log: Path, error: BaseException) -> None:
        """It gets no more output, so that its last lines are the error."""
        with suppress(OSError):
            self.catch_up()
            self._logs = [other for other in self._logs if other != log]
            with log.open("a") as file:
                file.write(for_log(error))


def for_log(error: BaseException) -> str:
    """Our frames add nothing to a UserError, and would bury what a script wrote before them."""
    if not isinstance(error, UserError):
        return "".join(traceback.format_exception(error))
    return f"{for_log(error.__cause__) if error.__cause__ else ''}Error: {error}\n"


@contextmanager
def _output_to(file: IO[bytes]) -> Iterator[None]:
    """Redirect the descriptors themselves, to catch what C libraries and workers print."""
    streams = {1: sys.stdout, 2: sys.stderr}
    originals = {descriptor: os.dup(descriptor) for descriptor in streams}
    for descriptor, stream in streams.items():
        stream.flush()
        os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, stream in streams.items():
            with suppress(OSError):
                stream.flush()
            os.dup2(originals[descriptor], descriptor)
            os.close(originals[descriptor])
