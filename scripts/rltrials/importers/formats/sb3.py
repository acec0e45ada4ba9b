"""Stable-Baselines3's `monitor.csv`. Its `progress.csv` is a plain table."""

import json
import re

import numpy as np

from rltrials.errors import UserError, abridged
from rltrials.importers.curve import Array, Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.formats import delimited
from rltrials.importers.source import LogSource
from rltrials.importers.tables.selection import refuse_table_options


def is_monitor(file: LogFile) -> bool:
    """A monitor that is told to append writes no header, even to a new file."""
    head = file.head().replace(b"\0", b"")
    bare = file.name.endswith("monitor.csv") and re.match(rb"[-\d.e]+,\d+,[\d.e-]+[,\r\n]", head)
    return bool(bare or re.search(rb"#\{.*t_start", head))


def read_monitors(files: list[LogFile], source: LogSource) -> list[Curve]:
    """Each parallel environment has a file of episodes, whose lengths `l` add up to the step."""
    timed = len(files) > 1 and any(b"#{" in file.head().replace(b"\0", b"") for file in files)
    parts = [_episodes(file, source, timed) for file in files]
    values, lengths, times, places = map(np.concatenate, zip(*parts, strict=True))
    if not len(values):
        raise MissingKey(str(files[0].path), source.key, [])
    refuse_table_options(files[0], source, takes_header=True)
    folder = files[0].path.parent
    if len({re.sub(r"\d+", "0", file.name) for file in files}) > 1:
        raise UserError(
            f"The monitor files in {folder} are not numbered as parallel environments are "
            f"({abridged([file.path.name for file in files], 3, ', ')}). End the path with the "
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
    table = delimited.parse(file, text, "r", source, example="r,l,t")
    score, length, time = (table.find(name) for name in (source.key, "l", "t"))
    if score is None:
        advice = "An episode's return is r."
        raise MissingKey(table.where, source.key, table.others().values(), advice)
    if length is None or time is None:
        raise UserError(f"{table.where}: a monitor file needs the columns l and t. Restore them.")
    scores, lengths, times = table.numbers([score, length, time], source)
    return scores, lengths, times + (_start(file, text) if timed else 0), table.places


def _start(file: LogFile, text: str) -> float:
    try:
        return float(json.JSONDecoder().raw_decode(text, text.index("#{") + 1)[0]["t_start"])
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{file.path}, line 1: t_start cannot be read, and it orders the episodes of parallel "
            "environments. Use the file as Stable-Baselines3 wrote it."
        ) from None
