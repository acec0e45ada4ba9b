"""Find a game's ROM, and make sure that it is the one which the spec describes."""

import hashlib
from pathlib import Path

from rltrials import UserError
from rltrials_studies.gameboy.spec import load_spec, locate

MAX_BYTES = 8 * 2**20  # The largest ROM.
ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!")


def read_rom(game: str, given: Path | None, option: str = "--config rom=PATH") -> bytes:
    """The ROM at `given`, or else the `.gb` or `.gbc` file beside the game's spec."""
    spec = load_spec(game)
    expected = (
        f"This needs the ROM of {spec.title}, with SHA-1 {' or '.join(spec.sha1)}. "
        f"Name it with `{option}`."
    )
    beside = (locate(game).with_suffix(ending) for ending in (".gb", ".gbc"))
    path = given or next(filter(Path.exists, beside), None)
    if path is None:
        raise UserError(f"No ROM is given. {expected}")
    try:
        with path.open("rb") as file:
            rom = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read the ROM {path}: {error.strerror}. {expected}") from None
    sha1 = hashlib.sha1(rom).hexdigest()
    if sha1 in spec.sha1:
        return rom
    if rom.startswith(ARCHIVES):
        raise UserError(f"{path} is an archive: unpack it first. {expected}")
    raise UserError(f"{path} is another file, with SHA-1 {sha1}. {expected}")
