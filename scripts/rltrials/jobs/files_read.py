"""Which data files beside the plan a job has opened, whether or not the plan names them."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

from rltrials.api import plugins
from rltrials.api.user_code import is_installed
from rltrials.storage.files import file_sha256

MAX_FILES = 100
MAX_BYTES = 64 * 2**20
_folder: Path
_read: set[str] = set()
_written: set[str] = set()
_opened_by_user: set[str] = set()


def watch_files(plan_folder: Path) -> None:
    """From now on. Python reports what it opens itself, but not what C code or a child does."""
    global _folder
    _folder = plan_folder
    _add_hook()


@cache
def _add_hook() -> None:
    sys.addaudithook(_note)  # It can never be removed.


def files_read(apart_from: Iterable[Path]) -> dict[str, str]:
    """Hashes by path from the plan, of what was opened since the last call and never written."""
    folder, paths = _folder, sorted(map(Path, _read - _written))
    skipped = [path.resolve() for path in apart_from]
    hashes: dict[str, str] = {}
    for path in paths:
        if not path.is_relative_to(folder) or is_installed(path) or plugins.is_bundled_file(path):
            continue
        name = path.relative_to(folder).as_posix()
        if "/." in f"/{name}" or any(map(path.resolve().is_relative_to, skipped)):
            continue
        with suppress(OSError):  # The attempt to open it is reported, even if that failed.
            if len(hashes) < MAX_FILES and path.is_file() and path.stat().st_size <= MAX_BYTES:
                hashes[name] = file_sha256(path)[:16]
    _read.clear()
    _written.clear()
    return hashes


def opened_by_user(name: str) -> bool:
    """Whether code beside the plan had it opened. What rltrials reads for itself is hashed."""
    return str(_folder / name) in _opened_by_user


def _is_users(file: str) -> bool:
    path = Path(file)
    ours = plugins.is_bundled_file(path) or is_installed(path)
    return path.suffix == ".py" and path.is_relative_to(_folder) and not ours


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        name, _, flags = arguments
        with suppress(OSError):  # The working folder may be gone.
            path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 (it runs for every file)
            if path.startswith(str(_folder)) and not path.endswith((".py", ".pyc")):
                (_written if flags & (os.O_WRONLY | os.O_RDWR) else _read).add(path)
                callers = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
                if path not in _opened_by_user and any(map(_is_users, callers)):
                    _opened_by_user.add(path)
