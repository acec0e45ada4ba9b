"""From a source's paths and patterns to the files that will be read."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rltrials.errors import UserError
from rltrials.importers.files import LogFile, readable
from rltrials.importers.formats.evaluation_json import find_evaluations
from rltrials.importers.patterns import match_paths
from rltrials.importers.registry import EVALUATIONS, FORMATS, IN_FOLDERS, Format
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import plain_number

MAX_FILES = 50_000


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
            match = LogFile(path, {**known, **(names or {})}, warnings, growing, resumed)
            run = frozenset(match.names.items()) if "seed" in match.names else None
            for file, form in _files(match):
                files.setdefault(file.path.absolute(), (file, form, run or path))
                if len(files) > MAX_FILES:
                    raise UserError(
                        f"{given} is over the limit of {MAX_FILES:,} files. Use a CSV file."
                    )
    logs: dict[Hashable, Log] = {}
    for file, form, owner in files.values():
        place = owner if form is EVALUATIONS else file.path.parent if form.joins else file.path
        key = (form, place, frozenset(file.names.items()))
        logs.setdefault(key, Log(form, [], owner)).files.append(file)
    return list(logs.values())


def _files(match: LogFile) -> Iterator[tuple[LogFile, Format]]:
    if not match.path.is_dir():
        files = [match]
    elif not match.names and (paths := find_evaluations(match.path, match.warnings)):
        yield from ((replace(match, path=path), EVALUATIONS) for path in paths)
        return
    else:
        files = _in_folder(match)
    for file in files:
        yield file, next(form for form in FORMATS if form.accepts(file))


def _in_folder(match: LogFile) -> list[LogFile]:
    files = [
        replace(match, path=path)
        for path in sorted(match.path.rglob("*"))
        if not any(part.startswith(".") for part in path.relative_to(match.path).parts)
    ]
    for accepts in IN_FOLDERS:
        if logs := [file for file in files if accepts(file) and file.path.is_file()]:
            return logs
    raise UserError(
        f"{match.path} holds no evaluation JSON, event file or table. If it is a run, finish it "
        "or move it away. If its log has another kind of name, end the path with that name."
    )
