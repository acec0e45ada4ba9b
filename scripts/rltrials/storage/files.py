"""Files that are either whole or absent, however the writer dies."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rltrials.errors import UserError


@contextmanager
def atomic(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of `path` once it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield scratch
        if sync:
            _sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def require_writable(*paths: Path) -> None:
    """For one that does not exist yet, that is the folder in which it would be made."""
    for path in paths:
        nearest = next(it for it in (path, *path.parents) if it.exists())
        if not os.access(nearest, os.W_OK):
            raise UserError(
                f"{nearest} is read-only, and the workflow must write there. Make it writable, or "
                "name other results with `--config results=DIR`."
            )


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(file: str | Path) -> list[int]:
    """What any write changes. Unlike the time of modification, that of change cannot be set."""
    status = os.stat(file)  # noqa: PTH116 (it runs for every file of a project)
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def is_settled(stamp: list[int]) -> bool:
    """Whether a later write must change it. Some file systems count whole seconds."""
    changed = stamp[-1]
    return time.time_ns() - changed > (0.02e9 if changed % 10**9 else 2e9)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rltrials")


def text_sha256(path: Path) -> str:
    """Whatever its line endings, which git may change on checkout."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def folder_hashes(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_sha256(path) for path in files}


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """`atomic` for a folder that only one process writes."""
    scratch = path.with_name(f".{path.name}.tmp")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for file in scratch.rglob("*"):
            if not file.is_symlink():  # It may lead nowhere.
                _sync(file)
        shutil.rmtree(path, ignore_errors=True)
        scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
