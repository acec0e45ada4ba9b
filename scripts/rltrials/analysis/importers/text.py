"""What the readers of text formats share: decoding a file, and matching the names in it."""

import re
import unicodedata
from pathlib import Path

from charset_normalizer import from_bytes

from rltrials.errors import UserError

MAX_BYTES = 256 * 2**20
# Latin-1 decodes any bytes, also the five that Windows-1252 leaves undefined.
ENCODINGS = {"utf_8": None, "utf_16": None, "cp1252": "Windows-1252", "latin_1": "Latin-1"}


def read_text(path: Path) -> tuple[str, list[str]]:
    """A file's text, and a warning if it is not Unicode."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Drop unused data.")
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    # Ranking encodings by a sample misreads short files. With none, the first that fits is taken.
    match = from_bytes(
        raw, cp_isolation=[*ENCODINGS], steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise UserError(f"{path} is not a text file. Save it as CSV or JSON in UTF-8.")
    if name := ENCODINGS[match.encoding]:
        return str(match), [f"{path.name} is not UTF-8, so it was read as {name}. Check the names."]
    return str(match), []


def column_key(name: str) -> str:
    """`Mean Return`, `mean-return` and `meanReturn` are all one column."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFC", name)).casefold()
