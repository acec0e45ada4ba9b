"""Stable-Baselines3's `monitor.csv`: a row for each episode, with its return `r` and length `l`."""

import json
import re

import numpy as np

from rltrials.errors import UserError, listing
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
    folder = files[0].path.parent
    if len({re.sub(r"\d+", "0", file.name) for file in files}) > 1:
        raise UserError(
            f"The monitor files in {folder} are not numbered as parallel environments are "
            f"({listing([file.path.name for file in files], 3, ', ')}). End the path with the "
            "name of the right one, or with a pattern for the right ones."
        )
    # A resumed run appends to its files, and starts their clocks again.
    attempts = [np.cumsum(np.diff(own, prepend=own[:1]) < 0) for _, _, own, _ in parts]
    if len({own[-1] for own in attempts if len(own)}) > 1:
        raise UserError(
            f"The clock t starts again more often in some monitor files of {folder} than in "
            "others, so their episodes cannot be put in order. Let t go on where it starts again."
        )
    order = np.lexsort((times, np.concatenate(attempts)))
    return [Curve.of({}, lengths[order].cumsum(), values[order], places[order])]


def _episodes(file: LogFile, source: LogSource, timed: bool) -> tuple[Array, Array, Array, Array]:
    text = file.read_text()
    as_monitor = source.model_copy(update={"key": "r", "wide": False})
    table = delimited.parse(file, text, as_monitor, "r,l,t")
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
