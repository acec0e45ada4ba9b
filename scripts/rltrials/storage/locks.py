"""Locks that die with their holder, so that nothing ever needs unlocking."""

import errno
import fcntl
import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rltrials.errors import UserError
from rltrials.storage.paths import RunPaths


def lock(path: Path) -> IO[bytes] | None:
    """An open file that holds the lock until it is closed, or None if someone else has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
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


def is_held(path: Path) -> bool:
    """Whether some process has a lock. Looking needs no right to write."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):  # Of someone else's results there is no telling.
        return True
    return False
