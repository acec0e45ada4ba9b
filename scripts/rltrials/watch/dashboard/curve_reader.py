"""Reads training curves as they grow."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from rltrials.storage.curves import FORMAT
from rltrials.storage.records import check_format
from rltrials.watch.jsonl_reader import JsonlReader


@dataclass(frozen=True)
class RecordedCurve:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    """By rising step, with NaN where a row has no finite number for a column."""
    damaged: int = 0
    """The lines that were left out."""


_cache: dict[Path, tuple[JsonlReader, RecordedCurve]] = {}

_lock = threading.Lock()  # Each browser tab has a thread, and one reading serves them all.


def cached_curve(path: Path) -> RecordedCurve:
    """The whole lines of a curve's file so far. Only the new ones are read."""
    with _lock:
        reader, curve = _cache.get(path) or (JsonlReader(path, FORMAT), RecordedCurve())
        with reader.new_lines() as lines:
            if reader.position == 0:
                curve = RecordedCurve()
                if lines:
                    check_format(_parse(lines.pop(0)), path, FORMAT)
            if lines:
                curve = _extended(curve, lines)
        _cache[path] = reader, curve
    return curve


def _extended(curve: RecordedCurve, lines: list[bytes]) -> RecordedCurve:
    rows = _frame([_parse(line) for line in lines])
    parts = [frame for frame in (curve.frame, rows) if len(frame)]
    frame = pd.concat(parts or [rows]).sort_index(kind="stable")
    return RecordedCurve(frame, curve.damaged + len(lines) - len(rows))


def _parse(line: bytes) -> dict[str, Any]:
    try:
        row = from_json(line)
    except ValueError:
        return {}
    return row if isinstance(row, dict) else {}


def _frame(lines: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(lines)
    if "step" not in frame:
        return pd.DataFrame()
    frame = frame.apply(pd.to_numeric, errors="coerce").astype(float)
    frame = frame.where(np.isfinite(frame))
    return frame[frame["step"] >= 0].set_index("step").dropna(axis="columns", how="all")
