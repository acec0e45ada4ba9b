"""Follows what code imports and names, from file to file of a project."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from os.path import basename, dirname, join, normpath
from pathlib import Path

from rltrials.api import plugins
from rltrials.api.user_code import is_installed
from rltrials.provenance import mentions
from rltrials.provenance.layout import Kind, Layout, is_secret_file, is_within
from rltrials.provenance.mentions import (
    ABSOLUTE,
    DYNAMIC,
    END,
    FIRST,
    IMPORT,
    MODULE,
    READS,
    WRITES,
    Reader,
)

FINDS_REPOSITORY = {".git", "--show-toplevel"}


class Reach(Enum):
    """How a folder was come to, which decides what counts in it without being named."""

    HOME = auto()
    NAMED = auto()
    PASSED = auto()
    OUTPUTS = auto()


_UNNAMED = {
    Reach.HOME: {Kind.DATA},
    Reach.NAMED: {Kind.DATA, Kind.ASIDE},
    Reach.PASSED: set(),
    Reach.OUTPUTS: set(),
}


@dataclass
class Search:
    """All that one component reaches."""

    layout: Layout
    reader: Reader
    folder: str
    """The plan's."""
    folders: dict[str, Reach]
    roots: set[str]
    """Those that modules are imported from."""
    is_script: bool
    """Otherwise it runs in the user's working folder."""
    files: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    imports: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By the top-level package."""
    resolved: set[tuple[str, str]] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)
    """The roots that it adds to `sys.path` by their whole path, outside the repository."""
    unlocated: set[str] = field(default_factory=set)
    """The words of code that does not know where it lies, and so reads from the working folder."""
    homes: set[str] = field(default_factory=set)
    """The folders of its scripts."""
    named_folders: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    """The files of secrets that it names, or whose folder it names."""

    def come_from(self, script: str) -> None:
        """The folder of a script is a project too."""
        if script.endswith((".py", ".sh")):
            self.roots.add(folder := dirname(script))
            self.homes.add(folder)
            if not is_within(folder, self.folder):
                self.folders.setdefault(folder, Reach.HOME)

    def follow(self, queue: list[str]) -> None:
        """Until no file names another."""
        while True:
            while queue:
                fresh = sorted(set(queue) - self.files)
                self.files.update(fresh)
                queue = [module for file in fresh for module in self._read(file)]
                queue += self._imported(self.roots)
            self._widen()
            elsewhere: set[str] = set()
            endings = tuple(it for it in self.words if it[:1] in "._-" and "." in it[:-1])
            for folder, reach in list(self.folders.items()):
                queue += self._walk(folder, reach, endings, elsewhere)
                queue += self._matched(folder)
            queue += self._imported(self.roots)
            queue += self._imported(elsewhere, only_missing=True)
            if not (queue := [file for file in queue if file not in self.files]):
                return

    def _widen(self) -> None:
        """Follow whole paths and the working folder, which lead past the frozen copy."""
        top = self.layout.repository
        paths = [it for it in self.whole_paths if not _in_environment(it)]
        if mentions.SEARCHES in self.words:
            afar = (it for it in paths if not is_within(it, top) and os.path.isdir(it))
            self.libraries |= {
                it for it in afar if not (is_installed(Path(it)) or is_pythons(Path(it)))
            }
            self.roots |= self.libraries
        leads_there = (
            self.words & {*FINDS_REPOSITORY, mentions.CLIMBS}
            or any(is_within(it, top) and not is_within(it, self.folder) for it in paths)
            or (not self.is_script and self._opens_from(top))
        )
        if leads_there and Path(top) != Path.home():
            self.folders.setdefault(top, Reach.PASSED)
            self.roots.add(top)

    def _opens_from(self, folder: str) -> bool:
        """Whether a relative path of the code would lead somewhere from that working folder."""
        return any(
            FIRST + name in self.words or (kind is Kind.DATA and name in self.unlocated)
            for name, kind in self.layout.entries(folder).items()
            if name not in self.layout.entries(self.folder)
        )

    def _matched(self, folder: str) -> Iterator[str]:
        """What the code plainly reads or lists counts, whatever it is called.

        A listing would not miss a file that was left out. A script's working folder is its own.
        """
        for pattern in [it[len(READS) :] for it in self.words if it.startswith(READS)]:
            is_there = pattern[0] == "/" or not self.is_script
            is_input = is_there and WRITES + READS + pattern not in self.words
            if is_input and (folder, READS + pattern) not in self.resolved:
                self.resolved.add((folder, READS + pattern))
                yield from self.layout.matches(folder, pattern.lstrip("/"))

    def _read(self, file: str) -> Iterator[str]:
        """Take in its words. Yields the modules that it imports relative to itself."""
        words, up = self.reader.mentions(file)
        folder = dirname(file)
        self.learn(folder, words, up)
        if file.endswith(".py"):
            if mentions.LOCATES not in words:
                self.unlocated |= words
            if "__init__.py" not in self.layout.entries(folder):
                self.roots.add(folder)
        for name in (word[len(IMPORT) :] for word in words if word.startswith(f"{IMPORT}.")):
            package = normpath(join(folder, *[".."] * (len(name) - len(name.lstrip(".")) - 1)))
            yield from self._modules(package, "__init__")
            yield from self._modules(package, name.lstrip("."))

    def learn(self, folder: str, words: Collection[str], up: int) -> None:
        for word in set(words) - self.words:
            if word.startswith((IMPORT, MODULE)):
                self.imports[word.partition("/")[2].partition(".")[0]].add(word)
        self.words.update(words)
        for above in map(str, Path(folder).parents[:up]):
            if not is_within(above, self.folder) and is_within(self.folder, above):
                self.folders.setdefault(above, Reach.PASSED)
                self.roots.add(above)

    def _imported(self, roots: Collection[str], only_missing: bool = False) -> list[str]:
        """With `only_missing`, these are folders that only an edit of `sys.path` could add."""
        tops = {top for top in self.imports if top and not plugins.is_bundled(top)}
        if only_missing:
            tops -= sys.stdlib_module_names
            if mentions.SEARCHES not in self.words:
                tops = tops.difference(*map(self.layout.importable, self.roots))
        found: list[str] = []
        for root in list(roots):
            for top in tops & self.layout.importable(root):
                for word in self.imports[top]:
                    if (root, word) not in self.resolved:
                        self.resolved.add((root, word))
                        kind, _, name = word.partition("/")
                        found += self._modules(root, name, f"{kind}/" == MODULE)
        return found

    def _modules(self, root: str, name: str, guessed: bool = False) -> list[str]:
        """A module and its packages. A text like `eval.steps` names one only if that has it."""
        found, folder, parts = [], root, name.split(".")
        for part, inner in zip(parts, [*parts[1:], "__main__"], strict=True):
            entries = self.layout.entries(folder)
            package = entries.get(part) in (Kind.FOLDER, Kind.CLOSED, Kind.OUTPUTS)
            if package and "__init__.py" in self.layout.entries(join(folder, part)):
                found.append(join(folder, part, "__init__.py"))
            elif files := self.layout.modules(folder).get(part):
                found += files
                break
            if not package:
                inner = part
                break
            folder = join(folder, part)
        else:
            inner = "__main__"
        if guessed and found and inner != "__main__" and not _defines(found[-1], inner):
            return []
        if (
            found
            and basename(found[0]) == "__init__.py"
            and not is_within(self.folder, dirname(found[0]))
        ):
            self.folders.setdefault(dirname(found[0]), Reach.NAMED)  # Its data goes with it.
        return found

    def _walk(
        self, folder: str, reach: Reach, ends: tuple[str, ...], roots: set[str]
    ) -> Iterator[str]:
        """The files that count by the words so far. It adds possible `roots`."""
        words, entries = self.words, self.layout.entries(folder)
        if "__init__.py" not in entries:
            roots.add(folder)
        for name, kind in entries.items():
            if (path := f"{folder}/{name}") in self.files:
                continue
            named, is_open = name in words, bool(_UNNAMED[reach])
            has_plan = is_open and kind is Kind.FOLDER and self.layout.has_plan(path)
            if claimed := has_plan or path in self.layout.claimed:
                named = named or (kind is Kind.DATA and name.partition(".")[0] in words)
                kind = {Kind.DATA: Kind.ASIDE, Kind.FOLDER: Kind.CLOSED}.get(kind, kind)
            if kind in (Kind.FOLDER, Kind.CLOSED, Kind.OUTPUTS):
                self._keep_named(path, words)
                if is_within(self.folder, path) or self.folders.get(path) is Reach.NAMED:
                    continue
                if named:
                    # `logs/ppo` is written to, though `ppo` is a word of the code.
                    whole = reach is not Reach.OUTPUTS or f"{END}{basename(folder)}/{name}" in words
                    inner = Reach.NAMED if whole and kind is not Kind.OUTPUTS else Reach.OUTPUTS
                    yield from self._walk(path, inner, ends, roots)
                elif (kind, is_open) == (Kind.FOLDER, True) or (
                    reach is Reach.NAMED
                    and name[0] != "."
                    and (kind is Kind.CLOSED or not self.layout.modules(folder))  # `data/tests`
                ):
                    yield from self._walk(path, reach, ends, roots)
            elif kind is Kind.PYTHON:
                # A job has imported the modules of all arms, so no import would show there.
                claimed = claimed and (self.is_script or path not in self.layout.ours)
                loaded = DYNAMIC in words and (
                    name[:-3] in words or (is_open and not (claimed or self._stands_alone(path)))
                )
                if named or loaded:
                    yield path
            elif kind is not Kind.NEVER:
                by_ending = is_open and kind is Kind.ASIDE and name.endswith(ends)
                if named or by_ending or (kind in _UNNAMED[reach] and WRITES + name not in words):
                    yield path
            elif (named or reach is Reach.NAMED) and is_secret_file(path):
                self.secrets.add(path)

    def _keep_named(self, folder: str, words: set[str]) -> None:
        if words & {(name := basename(folder)), WRITES + name}:
            self.named_folders.add(folder)
            for name, kind in self.layout.entries(folder).items():
                if kind in (Kind.FOLDER, Kind.CLOSED, Kind.OUTPUTS):
                    self._keep_named(f"{folder}/{name}", words)

    def _stands_alone(self, file: str) -> bool:
        """Whether it is plainly a test or a script that draws results, which nothing loads."""
        if re.fullmatch(r"test_.*|.*_test\.py|conftest\.py|setup\.py", name := basename(file)):
            return True
        in_package = "__init__.py" in self.layout.entries(dirname(file))
        by_name = re.match(r"plot|analy[sz]|visuali[sz]", name)
        draws = bool(by_name) or mentions.PLOTS in self.reader.mentions(file).words
        return draws and not in_package

    def from_working_folder(self) -> set[str]:
        """With what those files name in turn, as a model does its includes."""
        relative = (it[len(READS) :] for it in self.words if re.match(f"{READS}[^/]", it))
        words = self.unlocated.union(*(it.split("/") for it in relative))
        rest, found = {file for file in self.files if not file.endswith(".py")}, set[str]()
        while fresh := {
            it for it in rest if words.intersection(it.removeprefix(self.folder).split("/")[1:])
        }:
            found, rest = found | fresh, rest - fresh
            words = words.union(*(self.reader.mentions(file).words for file in fresh))
        return found

    @property
    def whole_paths(self) -> set[str]:
        paths = (word[len(ABSOLUTE) :] for word in self.words if word.startswith(ABSOLUTE))
        return {normpath(os.path.expanduser(it)) for it in paths}


def _in_environment(path: str) -> bool:
    return path.endswith(("/python", "/python3", "/activate")) or "/site-packages" in path


def is_pythons(path: Path) -> bool:
    return (path / "os.py").exists() or path.name == "lib-dynload"


def _defines(file: str, name: str) -> bool:
    pattern = rf"(?m)(^|\b(def|class|import .*|as) *|^ +(?=\w+,$)){re.escape(name)}\b|import \*"
    return not file.endswith(".py") or bool(re.search(pattern.encode(), Path(file).read_bytes()))
