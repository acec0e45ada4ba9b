"""A run's state as bytes. Imports no torch."""

import pickle
from pathlib import Path
from typing import Any

from rltrials.storage.records import check_format

FORMAT = 2


def dumps(state: dict[str, Any]) -> bytes:
    return pickle.dumps({"format": FORMAT, **state}, protocol=5)


def loads(state: bytes) -> dict[str, Any]:
    saved = pickle.loads(state)  # A run reads only its own checkpoints.
    check_format(saved, Path("The checkpoint"), FORMAT)
    return saved
