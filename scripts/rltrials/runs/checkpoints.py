"""Resume points, and where snapshots lie.

A resume point is a line of JSON, a line with the SHA-256 of all the rest, and the learner's state.
"""

import hashlib
import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from rltrials.runs.curves import curve_file
from rltrials.runs.files import FORMAT, atomic, check_format

KEPT = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    curve_position: int
    state: bytes


def snapshot_folder(run: Path, steps: int) -> Path:
    return run / "snapshots" / str(steps)


def save_checkpoint(run: Path, checkpoint: Checkpoint) -> None:
    header = json.dumps(
        {"format": FORMAT, "steps": checkpoint.steps, "curve_position": checkpoint.curve_position}
    ).encode()
    path = run / "checkpoints" / f"{checkpoint.steps}.ckpt"
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines([header, b"\n", _checksum(header, checkpoint.state), b"\n"])
        file.write(checkpoint.state)
    # Any later one was found damaged when this attempt resumed.
    kept = [old for old in _newest_first(run) if int(old.stem) <= checkpoint.steps][:KEPT]
    for old in path.parent.iterdir():
        if old not in kept:
            old.unlink()


def load_checkpoint(run: Path) -> Checkpoint | None:
    """The newest resume point that is whole."""
    paths = _newest_first(run)
    for path in paths:
        if checkpoint := _read(run, path):
            return checkpoint
        fallback = "the one before" if path != paths[-1] else "the start of the run"
        log.warning("The checkpoint %s is damaged. Going back to %s.", path.name, fallback)
    return None


def checkpoint_steps(run: Path) -> int:
    """The step that the run would go on from."""
    return max((int(path.stem) for path in _newest_first(run)), default=0)


def remove_checkpoints(run: Path) -> None:
    shutil.rmtree(run / "checkpoints", ignore_errors=True)


def _newest_first(run: Path) -> list[Path]:
    return sorted((run / "checkpoints").glob("*.ckpt"), key=lambda path: -int(path.stem))


def _checksum(header: bytes, state: bytes) -> bytes:
    checksum = hashlib.sha256(header)
    checksum.update(state)
    return checksum.hexdigest().encode()


def _read(run: Path, path: Path) -> Checkpoint | None:
    with path.open("rb") as file:
        header, checksum, state = file.readline()[:-1], file.readline()[:-1], file.read()
    if checksum != _checksum(header, state):
        return None
    facts = json.loads(header)
    check_format(facts, path)
    curve = curve_file(run)
    if not curve.exists() or curve.stat().st_size < facts["curve_position"]:
        return None
    return Checkpoint(facts["steps"], facts["curve_position"], state)
