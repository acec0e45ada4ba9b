"""The formats of logs. A new one is a module in `formats/` and a row below."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile
from rltrials.importers.formats import (
    delimited,
    evaluation_json,
    json_records,
    markdown,
    sb3_evaluations,
    sb3_monitor,
    tensorboard_events,
)
from rltrials.importers.source import LogSource


class Format(NamedTuple):
    accepts: Callable[[LogFile], bool]
    read: Callable[[list[LogFile], LogSource], list[Curve]]
    joins: bool = False
    """A run may write several such files to its folder. Otherwise `read` is given one file."""


def named(*patterns: str) -> Callable[[LogFile], bool]:
    return lambda file: any(fnmatchcase(file.name, pattern) for pattern in patterns)


# The first format that accepts a file reads it.
FORMATS = [
    Format(named("*.json", "*.jsonl", "*.ndjson"), json_records.read),
    Format(named("*.md", "*.markdown"), markdown.read),
    Format(named("*.npz"), sb3_evaluations.read),
    Format(tensorboard_events.accepts, tensorboard_events.read, joins=True),
    Format(sb3_monitor.accepts, sb3_monitor.read, joins=True),
    Format(lambda file: True, delimited.read),
]
# A study's folder, or a folder for each arm, is known by its layout and is read as a whole.
EVALUATIONS = Format(lambda file: False, evaluation_json.read, joins=True)
# A folder stands for the files in it that loggers write, or for its tables if it has none of those.
IN_FOLDERS = [
    named("*tfevents*", "*monitor.csv", "evaluations.npz", "progress.csv", "progress.json"),
    named("*.csv", "*.tsv", "*.json", "*.jsonl", "*.ndjson"),
]
