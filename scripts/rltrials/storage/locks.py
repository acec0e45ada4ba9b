"""Locks that die with their holder, so that nothing ever needs unlocking."""

import errno
import fcntl
import itertools
import os
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rltrials.errors import UserError
from rltrials.storage.paths import RunPaths

# On GPFS a `flock` holds on one node only, whereas all nodes see the locks of `fcntl`. Those of an
# open file description, which only Linux has, otherwise behave like `flock`.
_HAS_OFD_LOCKS = sys.platform == "linux"
_STRUCT_FLOCK = struct.Struct("hhqqi4x")


def lock(path: Path, start: int = 0, length: int = 0) -> IO[bytes] | None:
    """An open file that holds the lock until it is closed, or None if someone else has it.

    With a `length`, Linux locks only those bytes.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
        if _HAS_OFD_LOCKS:
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, _request(fcntl.F_WRLCK, start, length))
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise UserError(
            f"The file system of {path} has no locks. Name another with `--config results=DIR`, "
            "or ask for it to be mounted with `flock`."
        ) from None
    return file


@contextmanager
def exclusive(run: RunPaths, job: str) -> Iterator[None]:
    """Be the only process at one job of one run."""
    for tries in itertools.count():
        if held := lock(run.lock(job)):
            with held:
                yield
            return
        if tries == 5:  # A mere look at the lock, as by `rltrials status`, is over by now.
            note = f"{run.name}: waiting for another process that is at work on it."
            print(note, file=sys.stderr)
        time.sleep(0.3)


@contextmanager
def in_turn(path: Path) -> Iterator[None]:
    """Wait for a lock that nobody holds for long."""
    while not (held := lock(path)):
        time.sleep(0.01)
    with held:
        yield


def is_held(path: Path) -> bool:
    """Whether some process has a lock. Looking needs no right to write."""
    try:
        with path.open("rb") as file:
            if _HAS_OFD_LOCKS:
                answer = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _request(fcntl.F_RDLCK))
                return _STRUCT_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):  # Of someone else's results there is no telling.
        return True
    return False


def _request(kind: int, start: int = 0, length: int = 0) -> bytes:
    return _STRUCT_FLOCK.pack(kind, os.SEEK_SET, start, length, 0)
