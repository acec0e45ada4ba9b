"""Brings a study's folder up to date: in place to run it, or as a copy to read it.

Each step replaces whole files, leaves today's alone, and can be repeated. The folder's format is
written last, so after a kill the next call finishes the work.
"""

import re
import sys
import tempfile
from itertools import chain
from pathlib import Path

from rltrials.errors import UserError
from rltrials.migration.releases import old_attempts
from rltrials.migration.runs import migrate_runs
from rltrials.migration.summaries import migrate_summaries, old_protocols
from rltrials.storage.attempts import read_attempts
from rltrials.storage.locks import lock
from rltrials.storage.paths import StudyPaths, glob
from rltrials.storage.plans import FolderFormat

_copies: list[tempfile.TemporaryDirectory[str]] = []
"""They last as long as the process, since tables and policies are read when first used."""
_WRITTEN = re.compile(
    r"exploratory|stages(/[^/]+)?|(runs|baselines|trials)(/[^/]+(/[^/]+(/checkpoints(/[^/]+)?)?)?)?"
)
"""The folders in which a step may write."""


def migrate(paths: StudyPaths) -> None:
    """For a command that is about to write in the folder."""
    if not is_old(paths):
        return
    held = lock(paths.controller_lock)
    if not held or any(attempt.status == "running" for attempt in read_attempts(paths)):
        raise UserError(
            f"{paths.folder} must be brought to this release's format, but another process is at "
            "work in it. Let that finish, or stop it."
        )
    with held:
        print(f"Bringing {paths.folder} to this release's format.", file=sys.stderr)
        _migrate(paths)


def readable(paths: StudyPaths) -> StudyPaths:
    """The folder, or else a migrated copy of it. The folder itself stays exactly as it is."""
    if not is_old(paths):
        return paths
    _copies.append(scratch := tempfile.TemporaryDirectory(prefix="rltrials-"))
    copy = StudyPaths(Path(scratch.name, paths.folder.resolve().name))
    _link_files(paths.folder.absolute(), copy.folder)
    try:
        _migrate(copy)
    except UserError as error:
        raise UserError(str(error).replace(str(copy.folder), str(paths.folder))) from None
    return copy


def is_old(paths: StudyPaths) -> bool:
    """Whether it holds files of an earlier release. A folder of a later one is refused."""
    marked = FolderFormat.of(paths)
    if any(old_protocols(paths)):  # An earlier release knows no mark, and may have run since.
        return True
    if not marked:
        return any(old_attempts(chain(paths.attempt_files(), paths.own_attempt_files())))
    # A run that was copied in by itself is not in the ledger yet, and may be of any age.
    strays = (run for run in paths.run_folders() if not run.attempts.exists())
    return any(any(old_attempts(glob(run.own_attempt("*", "*")))) for run in strays)


def mark(paths: StudyPaths) -> None:
    """Record the format of a folder that needed no migration."""
    if not paths.format.exists():
        FolderFormat().write(paths.format)


def was_migrated(paths: StudyPaths) -> bool:
    stored = FolderFormat.of(paths)
    return stored is not None and stored.migrated


def _migrate(paths: StudyPaths) -> None:
    # The summaries come first, since their hashes are of the runs' files as they were.
    migrate_summaries(paths)
    migrate_runs(paths)
    FolderFormat(migrated=True).write(paths.format)


def _link_files(source: Path, target: Path, within: str = "") -> None:
    """A step replaces or deletes a link, and never writes through it."""
    target.mkdir()
    for path in source.iterdir():
        if path.is_dir() and _WRITTEN.fullmatch(name := within + path.name):
            _link_files(path, target / path.name, f"{name}/")
        else:
            (target / path.name).symlink_to(path)
