"""Checkpoints: a folder `STEP` that the learner fills, and `STEP.ckpt`, which vouches for it.

The file is a line of JSON with the hashes of the folder's files, and a line with its own SHA-256.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from rltrials.storage.files import atomic_folder, folder_hashes, write_bytes
from rltrials.storage.paths import RunPaths
from rltrials.storage.records import Record, check_format

FORMAT = 2
KEPT = 2
STATE = "state"
"""The one file in the checkpoint of a `Trainer`."""

log = logging.getLogger(__name__)


class _Header(Record):
    format: int = FORMAT
    steps: int
    curve_position: int
    files: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    curve_position: int
    folder: Path

    def trainer_state(self) -> bytes:
        return (self.folder / STATE).read_bytes()


@contextmanager
def save_checkpoint(run: RunPaths, steps: int, curve_position: int) -> Iterator[Path]:
    """An empty folder to fill."""
    path = run.checkpoint(steps)
    with atomic_folder(path.with_suffix("")) as folder:
        yield folder
        files = folder_hashes(folder)
    header = _Header(steps=steps, curve_position=curve_position, files=files)
    line = header.model_dump_json().encode()
    write_bytes(path, line + b"\n" + _checksum(line))


@contextmanager
def new_checkpoint(run: RunPaths, steps: int, curve_position: int) -> Iterator[Path]:
    """The same, and once it is safe, all but the newest checkpoints go."""
    with save_checkpoint(run, steps, curve_position) as folder:
        yield folder
    # Any later one was found damaged when this attempt resumed.
    _remove_others(run, [old for old in _newest_first(run) if old <= steps][:KEPT])


def load_checkpoint(run: RunPaths) -> Checkpoint | None:
    """The newest checkpoint that is whole."""
    stored = _newest_first(run)
    for steps in stored:
        if checkpoint := _read(run, path := run.checkpoint(steps)):
            return checkpoint
        fallback = "the one before" if steps != stored[-1] else "the start of the run"
        log.warning("The checkpoint %s is damaged. Going back to %s.", path.name, fallback)
    return None


def checkpoint_steps(run: RunPaths) -> int:
    """The step that the run would go on from."""
    return max(_newest_first(run), default=0)


def remove_checkpoints(run: RunPaths) -> None:
    with suppress(OSError):  # There is no such folder, or a user keeps something in it.
        _remove_others(run, [])
        run.checkpoints.rmdir()


def keep_last_checkpoint(run: RunPaths, budget: int) -> None:
    """Of a finished run, leave only a checkpoint from its very end."""
    if (steps := checkpoint_steps(run)) >= budget:
        _remove_others(run, [steps])
    else:
        remove_checkpoints(run)


def take_over(run: RunPaths, other: RunPaths, checkpoint: Checkpoint, snapshots: list[int]) -> None:
    """Leave a run as if it had stopped at another's checkpoint, with these of its snapshots."""
    remove_checkpoints(run)
    for step in snapshots:
        with atomic_folder(run.snapshot(step)) as folder:
            _share(other.snapshot(step), folder)
    if other.work.exists():
        with atomic_folder(run.work) as folder:
            shutil.copytree(other.work, folder, symlinks=True, dirs_exist_ok=True)
    write_bytes(run.curve, other.curve.read_bytes()[: checkpoint.curve_position])
    with new_checkpoint(run, checkpoint.steps, checkpoint.curve_position) as folder:
        _share(checkpoint.folder, folder)


def _share(source: Path, target: Path) -> None:
    """Files that never change take no more space, where the file system has hard links."""

    def link(file: str, copy: str) -> None:
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    shutil.copytree(source, target, copy_function=link, dirs_exist_ok=True)


def _remove_others(run: RunPaths, kept: list[int]) -> None:
    for old in sorted(run.checkpoints.iterdir(), key=Path.is_dir):
        is_ours = re.fullmatch(r"\d+(\.ckpt)?|\.\d+\..*tmp", old.name)
        if is_ours and old.stem not in map(str, kept):
            shutil.rmtree(old) if old.is_dir() else old.unlink()


def _newest_first(run: RunPaths) -> list[int]:
    names = (path.stem for path in run.checkpoints.glob("*.ckpt"))
    return sorted(map(int, filter(str.isdecimal, names)), reverse=True)


def _checksum(header: bytes) -> bytes:
    return hashlib.sha256(header).hexdigest().encode() + b"\n"


def _read(run: RunPaths, path: Path) -> Checkpoint | None:
    line, _, checksum = path.read_bytes().partition(b"\n")
    if checksum != _checksum(line):
        return None
    check_format(json.loads(line), path, FORMAT)
    header, folder = _Header.model_validate_json(line), path.with_suffix("")
    if not run.curve.exists() or run.curve.stat().st_size < header.curve_position:
        return None
    whole = header.files.items() <= folder_hashes(folder).items()
    return Checkpoint(header.steps, header.curve_position, folder) if whole else None
