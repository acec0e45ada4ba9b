"""From a source's paths and patterns to the files that will be read, each with its format."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from rltrials.errors import UserError
from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile, readable
from rltrials.importers.formats import (
    delimited,
    json_records,
    lm_eval,
    numpy_files,
    sb3,
    study,
    tensorboard_events,
)
from rltrials.importers.patterns import match_paths
from rltrials.importers.source import LogSource
from rltrials.importers.tables.selection import is_selected
from rltrials.importers.tables.table import plain_number

MAX_FILES = 50_000


class Format(NamedTuple):
    accepts: Callable[[LogFile], bool]
    read: Callable[[list[LogFile], LogSource], list[Curve]]
    joins: bool = False
    """A run may write several such files to its folder. Otherwise `read` is given one file."""
    has_tables: bool = True
    """Otherwise the options that name and select columns do not apply to it."""


def _named(*patterns: str) -> Callable[[LogFile], bool]:
    return lambda file: any(fnmatchcase(file.name, pattern) for pattern in patterns)


STUDY = Format(study.accepts, study.read, joins=True, has_tables=False)
STUDY_TABLE = Format(_named("scores.csv"), study.read_table)
RESULT = Format(_named("*.json"), json_records.read_result, has_tables=False)
"""One run's scores, in a folder of `ARM/SEED.json`."""
# The first format that accepts a file reads it.
FORMATS = [
    STUDY,
    Format(lm_eval.accepts, lm_eval.read),
    Format(lambda file: file.name.endswith(json_records.SUFFIXES), json_records.read),
    Format(lambda file: file.name.endswith(delimited.MARKDOWN), delimited.read_markdown),
    Format(_named("*.npy", "*.npz"), numpy_files.read),
    Format(tensorboard_events.accepts, tensorboard_events.read, joins=True, has_tables=False),
    Format(sb3.is_monitor, sb3.read_monitors, joins=True),
    Format(_named("*"), delimited.read),
]
# A folder stands for the files in it that loggers write, or for its tables if it has none of those.
IN_FOLDERS = [
    lm_eval.accepts,
    _named("*tfevents*", "*monitor.csv", "evaluations.npz", "progress.csv", "progress.json"),
    _named("*.csv", "*.tsv", "*.json", "*.jsonl", "*.ndjson"),
    _named("*.npy", "*.npz"),
]


class Log(NamedTuple):
    """Files that are read together."""

    format: Format
    files: list[LogFile]
    owner: Hashable
    """The run, or else the path that was matched. One of an owner's logs must hold the key."""


def list_files(source: LogSource, folder: Path = Path()) -> list[Path]:
    """Every file that reading the source opens. Relative paths start from `folder`."""
    return sorted(file.path for log in find_logs(source, folder, []) for file in log.files)


def find_logs(
    source: LogSource,
    folder: Path,
    warnings: list[str],
    names: Mapping[str, str] | None = None,
    growing: bool = False,
    resumed: bool = False,
) -> list[Log]:
    """The logs of a source. `names` holds the arm, seed or task that all of them have, if any."""
    files: dict[Path, tuple[LogFile, Format, Hashable]] = {}
    for given in source.files:
        for path, found in match_paths(given, folder, warnings).items():
            known = {role: readable(name) for role, name in found.items()}
            if "seed" in known:
                known["seed"] = plain_number(known["seed"])
            if not is_selected(known, source):
                continue
            match = LogFile(path, {**known, **(names or {})}, warnings, growing, resumed)
            run = frozenset(match.names.items()) if match.is_one_run else None
            for file, form in _files(match):
                files.setdefault(file.path.absolute(), (file, form, run or path))
                if len(files) > MAX_FILES:
                    raise UserError(
                        f"{given} is over the limit of {MAX_FILES:,} files. Use a CSV file."
                    )
    logs: dict[Hashable, Log] = {}
    for file, form, owner in files.values():
        place = owner if form is STUDY else file.path.parent if form.joins else file.path
        key = (form, place, frozenset(file.names.items()))
        logs.setdefault(key, Log(form, [], owner)).files.append(file)
    return list(logs.values())


def _files(match: LogFile) -> list[tuple[LogFile, Format]]:
    if not match.path.is_dir():
        return [_with_format(match)]
    if not match.names:
        if table := study.table_with_imports(match):
            return [(table, STUDY_TABLE)]
        if paths := study.evaluations(match.path):
            return [(replace(match, path=path), STUDY) for path in paths]
        if not any(match.path.glob("*/samples_*.jsonl")) and (results := _results(match)):
            return [(file, RESULT) for file in results]
    files = [
        replace(match, path=path)
        for path in sorted(match.path.rglob("*"))
        if not any(part.startswith(".") for part in path.relative_to(match.path).parts)
    ]
    for accepts in IN_FOLDERS:
        if logs := [file for file in files if accepts(file) and file.path.is_file()]:
            return list(map(_with_format, logs))
    raise UserError(
        f"{match.path} holds no evaluation JSON, event file or table. If it is a run, finish it "
        "or move it away. If its log has another kind of name, end the path with that name."
    )


def _with_format(file: LogFile) -> tuple[LogFile, Format]:
    return file, next(form for form in FORMATS if form.accepts(file))


def _results(folder: LogFile) -> list[LogFile]:
    """The files of a folder of `ARM/SEED.json`."""
    paths = sorted(folder.path.glob("[!.]*/[!.]*.[jJ][sS][oO][nN]"))
    arms = {path.parent for path in paths}
    for other in sorted(folder.path.glob("[!.]*")):
        if arms and other.is_dir() and other not in arms:
            folder.warnings.append(
                f"The folder {other.name} holds no JSON file, so it is not an arm."
            )
    return [
        replace(
            folder,
            path=path,
            names={"arm": readable(path.parent.name), "seed": readable(path.stem)},
        )
        for path in paths
    ]
