"""Open a log: unpack it, keep it within the size limit, and decode it."""

import gzip
import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from rltrials.errors import UserError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 2_000_000
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


@dataclass(frozen=True)
class LogFile:
    path: Path
    names: Mapping[str, str] = field(default_factory=dict)
    """Those of `arm`, `seed` and `task` that are known without reading it."""
    warnings: list[str] = field(default_factory=list)
    """Where its reader adds them."""
    growing: bool = False
    """It is still being written, so its last line may be unfinished."""
    resumed: bool = False
    """Its run is known to go back to a checkpoint when it is interrupted."""

    @property
    def name(self) -> str:
        """The name that tells its format."""
        return self.path.name.lower().removesuffix(".gz")

    @property
    def is_one_run(self) -> bool:
        """It is a run's own log, and no table of many runs."""
        return "seed" in self.names

    @property
    def is_by_logger(self) -> bool:
        """It was written as a run trained, or as the seeds of one script did."""
        return self.is_one_run or self.names.get("arm") == ""

    @contextmanager
    def _stream(self) -> Iterator[BinaryIO | gzip.GzipFile]:
        try:
            with self.path.open("rb") as file:
                packed = file.peek(2).startswith(b"\x1f\x8b")
                yield gzip.GzipFile(fileobj=file) if packed else file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{self.path} is damaged ({error}). Copy or pack it again.") from None
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Its bytes, for a reader that streams them. Only a packed file has a size limit here."""
        with self._stream() as stream:
            yield io.BytesIO(self.read_bytes()) if isinstance(stream, gzip.GzipFile) else stream

    def head(self) -> bytes:
        """Its first bytes, by which a format may know it."""
        if not self.path.is_file():  # A pipe can be read only once.
            return b""
        with self._stream() as stream:
            return stream.read(1024)

    def read_bytes(self) -> bytes:
        with self._stream() as stream:
            raw = stream.read(MAX_BYTES + 1)
        self.check_size(len(raw))
        return raw

    def read_text(self) -> str:
        raw = self.read_bytes()
        if self.growing:
            raw = raw[: raw.rfind(b"\n") + 1]
        if raw.isascii() and b"\0" not in raw:
            return raw.decode()
        from charset_normalizer import from_bytes

        # Ranking encodings by a sample misreads short files. With none, the first to fit is taken.
        match = from_bytes(
            raw, cp_isolation=ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
        ).best()
        if match is None or "\0" in str(match):
            raise UserError(f"{self.path} is not a text file. Save it as CSV or JSON in UTF-8.")
        return str(match)

    def check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise UserError(
                f"{self.path} is over the limit of {MAX_BYTES >> 20} MiB, counted after any "
                "unpacking. Drop unused data, or split it into a file for each run."
            )

    def check_rows(self, count: int) -> None:
        if count > MAX_ROWS:
            raise UserError(
                f"{self.path} is over the limit of {MAX_ROWS:,} rows. "
                "Average episodes, or split it into a file for each run."
            )


def readable(text: str) -> str:
    """A path or an argument as Unicode, even where the locale could not decode it."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
