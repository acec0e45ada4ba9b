"""What a run saved, in a form that is equal for two runs if their weights are."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from rltrials.storage.files import file_sha256

TELLING_WORDS = 200
"""Different ones, of four bytes. Honest runs may share a table of zeros, or the best action."""
_HEAD = 2**20
_SUFFIXES = {".bin", ".ckpt", ".cleanrl_model", ".h5", ".msgpack", ".npy", ".npz", ".onnx", ".pkl"}
_SUFFIXES |= {".pt", ".pth", ".safetensors", ".zip"}


def is_weights(file: Path) -> bool:
    """Stable-Baselines3 keeps its scores in `evaluations.npz`."""
    return file.suffix in _SUFFIXES and file.name != "evaluations.npz"


def telling_weights(files: Mapping[Path, str | None]) -> list[str]:
    """Given the files' hashes where they are known. Nothing, if honest runs could share them."""
    read = {file: _examine(file) for file in files if file.is_file()}
    if not any(detailed for detailed, _ in read.values()):
        return []
    return sorted(sums or files[file] or file_sha256(file) for file, (_, sums) in read.items())


def _is_detailed(head: bytes) -> bool:
    return len(set(memoryview(head[: len(head) // 4 * 4]).cast("I"))) >= TELLING_WORDS


def _examine(file: Path) -> tuple[bool, str]:
    """Whether it is detailed, and an archive's checksums.

    Its hash will not do: torch's holds its own name, and Stable-Baselines3's the time of day.
    """
    try:
        with ZipFile(file) as archive:
            members = [it for it in archive.infolist() if "serialization_id" not in it.filename]
            members = [it for it in members if it.filename.endswith(".pth")] or members
            largest = sorted(members, key=lambda it: it.file_size)[-16:]
            head = b"".join(archive.open(it).read(_HEAD // 16) for it in largest)
            return _is_detailed(head), " ".join(f"{it.CRC}:{it.file_size}" for it in members)
    except BadZipFile:
        with file.open("rb") as stream:
            return _is_detailed(stream.read(_HEAD)), ""
