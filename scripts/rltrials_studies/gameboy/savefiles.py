"""Read a save state or a dump of work RAM that a user gives, with or without its ROM."""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rltrials import UserError
from rltrials_studies.gameboy.emulator import STATE_VERSION, Emulator
from rltrials_studies.gameboy.ram import Memory

WORK_RAM = range(0xC000, 0xE000)
MAX_BYTES = 2**20  # Several times the largest state.
# Header codes, one for each layout that a ROM's hardware has in a state.
CONTROLLERS = (0x13, 0x03, 0x1B, 0x10)  # MBC3 (as no controller, or MBC2), MBC1, MBC5, a clock
RAM_SIZES = (0x03, 0x02, 0x05, 0x04)
_CAUSES = (
    "It may be cut short or damaged, an archive or a battery save, from another game, emulator or "
    "newer PyBoy, or saved with another sound_sample_rate than PyBoy's default."
)


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def load_file(emulator: Emulator, path: Path) -> None:
    if not emulator.accepts(read_file(path)):
        raise UserError(f"{path} is no save state of this ROM. {_CAUSES}")


@contextmanager
def memory_in(path: Path) -> Iterator[Memory]:
    """The memory of a state, or of a dump, in which case it is plain bytes."""
    content = read_file(path)
    if len(content) == len(WORK_RAM):
        yield bytes(WORK_RAM.start) + content + bytes(0x10000 - WORK_RAM.stop)
        return
    # A state does not name its ROM, but only the right kind reads it to the last byte.
    kinds = itertools.product((False, True), CONTROLLERS, RAM_SIZES)
    for kind in kinds if content and content[0] <= STATE_VERSION else ():
        with closing(Emulator(blank_rom(*kind), 1, 0, draw=False)) as emulator:
            if emulator.accepts(content):
                yield emulator.memory
                return
    raise UserError(
        f"{path} is neither a PyBoy save state nor a dump of work RAM ({len(WORK_RAM):,} bytes "
        f"from 0xC000). {_CAUSES}"
    )


def blank_rom(colour: bool, controller: int, ram_size: int) -> bytes:
    """A ROM that holds a header and an endless loop."""
    rom = bytearray(0x8000)
    rom[0x100:0x102] = b"\x18\xfe"
    rom[0x143], rom[0x147], rom[0x149] = 0x80 * colour, controller, ram_size
    rom[0x14D] = -sum(byte + 1 for byte in rom[0x134:0x14D]) % 256
    return bytes(rom)
