"""Which runs are one and the same, as when a script ignores its seed."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from struct import pack, unpack
from typing import TypeVar

from rltrials.storage.curves import read_curve
from rltrials.storage.paths import RunPaths
from rltrials.storage.runs import EvaluationRecord

TELLING_BITS = 20
"""Honest runs agree on this much about once in a million pairs."""
TELLING_BYTES = 1000
"""Of weights. A smaller file may hold no more than the best action."""
_WEIGHTS = {".bin", ".ckpt", ".h5", ".msgpack", ".npy", ".npz", ".onnx", ".pkl", ".pt", ".pth"}
_WEIGHTS |= {".safetensors"}

K = TypeVar("K")


def is_telling(numbers: Iterable[float]) -> bool:
    """Whether two runs would hardly share these by chance, as they may share 500 or 2/3."""
    bits = 0.0
    for number in filter(math.isfinite, set(numbers)):
        if (bits := bits + _bits(abs(number))) >= TELLING_BITS:
            return True
    return False


def _bits(number: float) -> float:
    """A score is often a count over a total, and the count's leading bits are no surprise."""
    single = number < 1e38 and unpack("f", pack("f", number))[0] == number
    for digits in range(10):
        simple = Fraction(number).limit_denominator(10**digits)
        if abs(simple - number) <= (1e-7 if single else 4e-15) * number:
            if simple.numerator * simple.denominator < 2**32:
                return max(4, math.log2(simple.numerator or 1) - 2)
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
    scores = [v for entry in record.evaluations for v in entry.scores.values() if v is not None]
    curves = _curves(paths)
    if record.self_reported:
        logged = [value for curve in curves.values() for _, value in curve]
        if is_telling(logged or scores):
            yield _digest(curves)
        return
    names = [name for name in record.files if Path(name).suffix in _WEIGHTS] or list(record.files)
    files, weights = (paths.folder / name for name in names), [record.files[n] for n in names]
    if max((file.stat().st_size for file in files if file.exists()), default=0) >= TELLING_BYTES:
        yield _digest(weights)
    elif (weights or not curves) and is_telling(scores):
        yield _digest(weights, curves)
    for name, curve in curves.items():
        values = [value for _, value in curve]
        if _wanders(values) and is_telling(values):
            yield _digest(name, curve)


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
