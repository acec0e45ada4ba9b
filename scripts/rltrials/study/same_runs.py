"""Which runs are one and the same, as when a script ignores its seed."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from hashlib import sha256
from itertools import groupby, pairwise
from pathlib import Path
from struct import pack, unpack
from typing import TypeVar
from zipfile import BadZipFile, ZipFile

from rltrials.storage.curves import read_curve
from rltrials.storage.files import file_sha256
from rltrials.storage.paths import RunPaths
from rltrials.storage.runs import EvaluationRecord, SharedProcess

TELLING_BITS = 20
"""Honest runs agree on this much about once in a million pairs."""
LEAST_BITS = 4
TELLING_WORDS = 200
"""Different ones, of four bytes. Honest runs may share a table of zeros, or the best action."""
_HEAD = 2**20
_SUFFIXES = {".bin", ".ckpt", ".cleanrl_model", ".h5", ".msgpack", ".npy", ".npz", ".onnx", ".pkl"}
_SUFFIXES |= {".pt", ".pth", ".safetensors", ".zip"}

K = TypeVar("K")


def is_telling(*curves: Iterable[float]) -> bool:
    """Whether two runs would hardly share these by chance, as they may share 500 or 2/3."""
    bits = 0.0
    counted: set[float] = set()
    for curve in curves:
        # Means of equal scores may differ in their last digit.
        runs = groupby(filter(math.isfinite, curve), key="{:.12g}".format)
        stays = [(next(own), 1 + len([*own])) for _, own in runs]
        values = {value for value, _ in stays}
        bits += 2 * (len(stays) - len(values))  # Even a curve of 0 and 1 tells by its turns.
        # A score on which a run comes to rest is one that others reach too, whatever its digits.
        rests = {value for value, points in stays if points > 1 and len(values) > 1}
        for value in values - counted:
            if (
                bits := bits + (LEAST_BITS if value in rests else _bits(abs(value)))
            ) >= TELLING_BITS:
                return True
        counted |= values
    return bits >= TELLING_BITS


def _bits(number: float) -> float:
    """A score is often a count over a total, and the count's leading bits are no surprise."""
    single = number < 1e38 and unpack("f", pack("f", number))[0] == number
    for digits in range(10):
        simple = Fraction(number).limit_denominator(10**digits)
        if abs(simple - number) <= (1e-7 if single else 1e-13) * number:
            if simple.numerator * simple.denominator < 2**32:
                return max(LEAST_BITS, math.log2(simple.numerator or 1) - 2)
            break
    return TELLING_BITS


def same_runs(runs: Mapping[K, tuple[RunPaths, EvaluationRecord]]) -> list[list[K]]:
    """The groups of runs that have the same scores, and also the same curve or the same weights."""
    alike = shared({key: [_scores(record)] for key, (_, record) in runs.items()})
    return [same for keys in alike for same in shared({key: _marks(*runs[key]) for key in keys})]


def shared(marks: Mapping[K, Iterable[Hashable]]) -> list[list[K]]:
    """The groups of two or more keys that are linked by a common mark."""
    first: dict[Hashable, K] = {}
    parent = {key: key for key in marks}

    def root(key: K) -> K:
        while parent[key] != key:
            key = parent[key]
        return key

    for key, own in marks.items():
        for mark in own:
            parent[root(key)] = root(first.setdefault(mark, key))
    groups = defaultdict(list)
    for key in marks:
        groups[root(key)].append(key)
    return [group for group in groups.values() if len(group) > 1]


def _scores(record: EvaluationRecord) -> str:
    entries = sorted(record.evaluations, key=lambda entry: entry.step)
    failed_at = record.failure and record.failure.step
    return _digest(failed_at, [(entry.step, sorted(entry.scores.items())) for entry in entries])


def _marks(paths: RunPaths, record: EvaluationRecord) -> Iterator[str]:
    """Each is the same for two runs only if they are the same run."""
    scores = defaultdict(list)
    for entry in sorted(record.evaluations, key=lambda entry: entry.step):
        for metric, score in entry.scores.items():
            scores[entry.task, metric].append(math.nan if score is None else score)
    curves = _curves(paths)
    logged = {name: [value for _, value in curve] for name, curve in curves.items()}
    # Its folder then holds the weights of other seeds, which tell nothing of this one.
    has_weights = not SharedProcess.of(paths.work)
    if record.self_reported:
        written = paths.work.rglob("*") if has_weights else ()
        if is_telling(*(logged or scores).values()):
            yield _digest(curves)
        elif weights := telling_weights(dict.fromkeys(filter(is_weights, written))):
            yield _digest(weights, curves)
        return
    files = {paths.folder / name: sha for name, sha in record.files.items() if has_weights}
    files = {file: sha for file, sha in files.items() if is_weights(file)} or files
    if weights := telling_weights(files):
        yield _digest(weights)
    elif (files or not curves or not has_weights) and is_telling(*scores.values()):
        yield _digest([*files.values()], curves)
    for name, values in logged.items():
        # Not by its turns, as a count of episodes may take the same ones in every run.
        if _wanders(values) and is_telling(set(values)):
            yield _digest(name, curves[name])


def _curves(paths: RunPaths) -> dict[str, list[tuple[float, float]]]:
    curves = defaultdict(list)
    for row in read_curve(paths.curve) if paths.curve.exists() else ():
        for name in sorted(row.keys() - {"step"}):
            if isinstance(row[name], int | float):
                curves[name].append((row["step"], row[name]))
    return dict(curves)


def _wanders(values: list[float]) -> bool:
    """A schedule is the same for every seed, and seldom turns more than twice."""
    rises = [after > before for before, after in pairwise(values) if after != before]
    return sum(first != second for first, second in pairwise(rises)) > 2


def _digest(*content: object) -> str:
    return sha256(repr(content).encode()).hexdigest()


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
