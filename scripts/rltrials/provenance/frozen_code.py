"""The code of a study as it was when its workflow started.

`code/KEY/` in the study's folder holds what may be sent, and nothing runs there. Jobs run in a tree
beside that folder, which also has the ignored files, links to large data, and what scripts write.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from os.path import basename, dirname
from pathlib import Path
from typing import Any

from rltrials.api.settings.base import digest
from rltrials.api.source_hashes import Source, data_hash
from rltrials.api.user_code import is_installed, stand_in
from rltrials.errors import UserError
from rltrials.provenance.layout import (
    PACKAGING,
    SECRET_FILES,
    is_environment,
    is_secret_file,
    is_within,
)
from rltrials.provenance.project import Project
from rltrials.provenance.startup.rltrials_guard import EVENTS, Guard
from rltrials.storage.files import atomic, file_sha256, stamp, text_sha256, write_text
from rltrials.storage.paths import StudyPaths
from rltrials.storage.plans import CodeRecord, FrozenCode
from rltrials.storage.secrets import holds_secret

MAX_FILE = 2 * 2**20
MAX_FOLDER = 10 * 2**20
MAX_TOTAL = 50 * 2**20
"""In bytes. What is larger is data, and stays where it is."""
_SMALL = 2**14
_BUILT = re.compile(r"setup\.py|(README|LICEN[CS]E)(\.(md|rst|txt))?")
_FROZEN_TIME = 10**9
"""Of every file in a tree, so that a write to one shows."""
guards: list[Guard] = []
"""Those that hold this process to its run's files."""
_originals: set[str] = set()
_opened: dict[str, list[int]] = {}
"""The stamps of the originals that this process has opened in place of their frozen copies."""


class Freezer:
    """What a project is now. Only `store` writes."""

    def __init__(self, project: Project, sources: Iterable[str], data_files: list[str]) -> None:
        """`sources` are the hashes of all components, which a job computes again."""
        self._project, layout = project, project.layout
        named = (it.file for it in sources if isinstance(it, Source) and not is_installed(it.file))
        others = {*map(os.path.abspath, named), *data_files}
        counted = others | {file for file in project.files if not layout.is_signal(file)}
        # What a plan names by its whole path, a job finds by that too.
        whole = tuple(text for text, _ in project.settings if text.startswith(("/", "~/")))
        whole = tuple(re.split(r"[*?[]", str(Path(text).expanduser()))[0] for text in whole)
        afar = {
            file
            for file in others
            if file.startswith(whole) and not is_within(file, project.folder)
        }
        self._own = {file for file in counted - afar if not project.library_of(file)}
        self._of_some = (self._own & project.files) - set(data_files)
        beside = [f"{home}/{name}" for home in project.homes for name in layout.entries(home)]
        near = [it for it in beside if is_within(it, layout.repository)]
        # These are for launchers such as `uv run`, and for a reviewer.
        self._own |= {it for it in near if PACKAGING.fullmatch(basename(it)) and Path(it).is_file()}
        links = [it for it in near if is_secret_file(it) or is_environment(it)]
        links += project.environments | project.secrets
        for folder in set(map(dirname, self._own)) - project.homes:  # As `conf/secrets.yaml`.
            links += filter(is_secret_file, (f"{folder}/{it}" for it in layout.entries(folder)))
        self._root = os.path.commonpath([*project.homes, *map(dirname, (*self._own, *links))])
        large = _large(self._own) | (project.linked & self._own)
        hashes = {file: project.reader.hash(file) for file in sorted(counted | self._own)}
        unfrozen = (project.unfrozen & counted) | large | (counted - self._own)
        # Nothing shows by which path a user's code reaches these.
        unfrozen |= {file for file in data_files if not is_within(file, layout.repository)}
        self.record = CodeRecord(
            files=self._named(hashes, self._own - large),
            in_place={self._place(it): hashes[it] for it in hashes if it in unfrozen}
            | {self._name(it): project.reader.hash(it) for it in sorted(project.variable_files)},
            links=sorted(map(self._name, {*large, *links} - (self._own - large))),
        )
        project.reader.save()

    def _name(self, path: str) -> str:
        return path[len(self._root) :].lstrip("/") or "."

    def _named(self, hashes: dict[str, str], files: set[str]) -> dict[str, str]:
        return {self._name(file): hash for file, hash in hashes.items() if file in files}

    def _place(self, file: str) -> str:
        return self._name(file) if file in self._own else file

    @cached_property
    def frozen(self) -> FrozenCode:
        project = self._project
        roots = (it for it in project.import_roots if not project.library_of(it))
        return FrozenCode(
            key=digest(self.record.model_dump(include={"files", "in_place", "links"})),
            plan_folder=self._name(project.folder),
            homes=sorted(map(self._name, project.homes)),
            folders=sorted(self._name(it) for it in project.folders if is_within(it, self._root)),
            import_roots=sorted(self._name(it) for it in roots if is_within(it, self._root)),
            selections=project.selections,
            foreign={
                key: sorted(map(self._name, self._of_some - files))
                for key, files in project.reached.items()
            },
        )

    def store(self, paths: StudyPaths, plans: Iterable[Path]) -> None:
        """`plans` are the plan's file, its overlays and its registration."""
        key, record = self.frozen.key, self.record
        Tree(self.frozen, record, paths, Path(self._project.folder)).restore()
        if not paths.code_record(key).exists():
            files = {name: f"{self._root}/{name}" for name in record.files}
            ignored = _ignored_by_git(self._root, files)
            for name, file in files.items():
                source = paths.tree(key) / name
                hidden = name in ignored or self._project.layout.is_ignored(file)
                if hidden or _is_secret(source):
                    record.withheld.append(name)
                else:
                    _copy(source, paths.code(key) / name)
            record.write(paths.code_record(key))
        for plan in (it.resolve() for it in (*plans, *self._for_installing()) if it.is_file()):
            name = self._name(str(plan)) if plan.is_relative_to(self._root) else plan.name
            if name not in record.files and not _is_secret(plan):
                _copy(plan, paths.code(key) / name)

    def _for_installing(self) -> list[Path]:
        """What `pip install -e` reads. No run does, so an edit of it makes no new key."""
        layout = self._project.layout
        if not (self.frozen.import_roots and is_within(top := layout.repository, self._root)):
            return []
        names = (
            it for it in layout.entries(top) if PACKAGING.fullmatch(it) or _BUILT.fullmatch(it)
        )
        files = {name: f"{top}/{name}" for name in names}
        ignored = _ignored_by_git(top, files)
        return [
            Path(it) for name, it in files.items() if not (name in ignored or layout.is_ignored(it))
        ]


class Tree:
    """Where the jobs of one version of the code run."""

    def __init__(self, code: FrozenCode, record: CodeRecord, paths: StudyPaths, live: Path) -> None:
        """`live` is the plan's real folder."""
        self.code, self.record, self._stored = code, record, paths.code(code.key)
        self.root, self._live_folder = paths.tree(code.key).resolve(), live
        depth = len(Path(code.plan_folder).parts)
        self.live = [live, *live.parents][min(depth, len(live.parents))]
        nearest = next(it for it in (self.root, *self.root.parents) if it.exists())
        if not os.access(nearest, os.W_OK):  # A study that is only read.
            self._scratch = tempfile.TemporaryDirectory(prefix="rltrials-")
            self.root = Path(self._scratch.name, code.key).resolve()

    @classmethod
    def of(cls, code: FrozenCode, paths: StudyPaths, live: Path) -> "Tree | None":
        """None if the study was sent without its code."""
        file = paths.code_record(code.key)
        return cls(code, CodeRecord.read(file), paths, live) if file.exists() else None

    @property
    def plan_folder(self) -> Path:
        return self.root / self.code.plan_folder

    def enter(self) -> None:
        """From now on, a plan with this `plan_folder` imports the project from here."""
        self.restore()
        _originals.update(f"{self.live}/{name}" for name in self.record.files)
        watch_files()
        self.opened()  # Those of this process so far are no job's.
        roots = {self.live / root: self.root / root for root in self.code.import_roots}
        stand_in(self.plan_folder, self._live_folder, roots)

    @property
    def import_path(self) -> list[str]:
        return [str(self.root / root) for root in self.code.import_roots]

    def restore(self) -> None:
        """Make the tree, or put back what a script has changed. What it has added stays."""
        if not (marker := self.root.parent / ".gitignore").exists():
            write_text(marker, "*\n")
        for folder in (*self.code.homes, *self.code.folders):
            if not any(is_within(folder, link) for link in self.record.links):
                (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, hash in self.record.files.items():
            with suppress(OSError):
                if os.stat(f"{self.root}/{name}").st_mtime == _FROZEN_TIME:
                    continue
            if not any(
                _copy(it / name, self.root / name, hash) for it in (self._stored, self.live)
            ):
                raise UserError(
                    f"{self.live / name} has changed since the workflow started, and the study has "
                    "no copy of it. Restore it, or start the workflow again."
                )
        for name in self.record.links:
            link, target = f"{self.root}/{name}", f"{self.live}/{name}"
            with suppress(OSError):
                if os.readlink(link) == target:
                    continue
            Path(link).parent.mkdir(parents=True, exist_ok=True)
            scratch = Path(f"{link}.{os.getpid()}.tmp")
            scratch.symlink_to(target)
            scratch.replace(link)

    def opened(self) -> dict[str, list[int]]:
        """By name."""
        files = ((name, f"{self.live}/{name}") for name in self.record.files)
        return {name: _opened.pop(file) for name, file in files if file in _opened}

    def changed_in_place(self) -> Iterator[Path]:
        for name, hash in self.record.in_place.items():
            if not (file := self.live / name).is_file() or data_hash(file) != hash:
                yield file


def check_stored(paths: StudyPaths, key: str) -> None:
    """A copy of a study may lack files, and git may have changed their line endings."""
    for name, hash in CodeRecord.read(paths.code_record(key)).files.items():
        file = paths.code(key) / name
        if file.is_file() and hash not in (file_sha256(file)[:16], text_sha256(file)[:16]):
            raise UserError(f"{file} was changed after the study stored it.")


@cache
def watch_files() -> None:
    """From now on, the originals that this process opens are noted, and the `guards` are asked."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in EVENTS:
            if event == "open" and not isinstance(arguments[0], int):
                _note_opening(arguments[0])
            for guard in guards:
                guard(event, arguments)

    sys.addaudithook(hook)  # It can never be removed.


def _note_opening(file: str | bytes) -> None:
    """A job keeps the user's working folder, so a relative path leads past the tree."""
    with suppress(OSError):  # The working folder may be gone.
        path = os.path.abspath(os.fsdecode(file))
        if path in _originals and path not in _opened:
            _opened[path] = stamp(path)


def _large(files: set[str]) -> set[str]:
    sizes = {file: os.path.getsize(file) for file in files if not file.endswith(".py")}
    folders: Counter[str] = Counter()
    for file, size in sizes.items():
        folders[dirname(file)] += size if size <= MAX_FILE else 0
    large, total = set(), 0
    for file, size in sorted(sizes.items(), key=lambda it: (it[1], it[0])):
        is_shard = size > _SMALL and folders[dirname(file)] > MAX_FOLDER
        if size > MAX_FILE or is_shard or (total := total + size) > MAX_TOTAL:
            large.add(file)
    return large


def _copy(source: Path, target: Path, hash: str | None = None) -> bool:
    """With a `hash`, only if the content has it, and then as a file of a tree."""
    with suppress(FileNotFoundError):
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic(target, sync=False) as scratch:
            shutil.copy(source, scratch)
            if hash and not file_sha256(scratch).startswith(hash):
                raise FileNotFoundError
            if hash:
                os.utime(scratch, (_FROZEN_TIME, _FROZEN_TIME))
        return True
    return False


def _is_secret(file: Path) -> bool:
    text = file.read_bytes().decode(errors="replace")
    is_code = bool(re.fullmatch(r"\.(py|js|lua|jl|r|c|cc|cpp|h|rs)", file.suffix.lower()))
    return bool(SECRET_FILES.fullmatch(file.name)) or holds_secret(text, is_code)


def _ignored_by_git(root: str, names: Iterable[str]) -> set[str]:
    """Git also knows the rules of this clone and this user."""
    with suppress(OSError, subprocess.SubprocessError):
        asked = subprocess.run(
            ["git", "-C", root, "check-ignore", "-z", "--stdin"],
            input=os.fsencode("\0".join([".", *names])),
            capture_output=True,
            timeout=60,
            check=True,
        )
        ignored = set(os.fsdecode(asked.stdout).split("\0"))
        return set() if "." in ignored else ignored  # Then the repository is not this project's.
    return set()
