"""Stable-Baselines3's `monitor.csv`: a row for each episode, with its return `r` and length `l`."""

import json
import re

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Array, Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.formats import delimited
from rltrials.importers.source import LogSource


def accepts(file: LogFile) -> bool:
    return bool(re.search(rb"#\{.*t_start", file.head().replace(b"\0", b"")))


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    """Parallel environments write a file each. An episode's step is the sum of lengths so far."""
    parts = [_episodes(file, source, timed=len(files) > 1) for file in files]
    values, lengths, times, places = map(np.concatenate, zip(*parts, strict=True))
    if not len(values):
        raise MissingKey(str(files[0].path), source.key, [])
    if len(files) > 1 and not all(file.name[0].isdigit() for file in files):
        files[0].warnings.append(
            f"The monitor files in {files[0].path.parent} were read as parallel environments of "
            "one run. If they are not, end the path with the name of the right one."
        )
    # One file is in order already, even if a resumed run has started its clock again.
    order = np.argsort(times, kind="stable") if len(files) > 1 else np.arange(len(values))
    return [Curve.of({}, lengths[order].cumsum(), values[order], places[order])]


def _episodes(file: LogFile, source: LogSource, timed: bool) -> tuple[Array, Array, Array, Array]:
    text = file.read_text()
    table = delimited.parse(file, text, source.model_copy(update={"key": "r", "wide": False}))
    score, length, time = (table.find(name) for name in (source.key, "l", "t"))
    if score is None:
        advice = "An episode's return is r."
        raise MissingKey(table.where, source.key, table.others(()).values(), advice)
    if length is None or time is None:
        raise UserError(f"{table.where}: a monitor file needs the columns l and t. Restore them.")
    places, cells = table.read({score, length, time})
    numbers = table.numbers(places, cells, source)
    times = numbers[time] + (_start(file, text) if timed else 0)
    return numbers[score], numbers[length], times, np.array(places, dtype=object)


def _start(file: LogFile, text: str) -> float:
    try:
        return float(json.JSONDecoder().raw_decode(text, text.index("#{") + 1)[0]["t_start"])
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{file.path}, line 1: t_start cannot be read, and it orders the episodes of parallel "
            "environments. Use the file as Stable-Baselines3 wrote it."
        ) from None
