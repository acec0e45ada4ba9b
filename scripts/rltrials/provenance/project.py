"""Which files of a user's project a run depends on. This is decided before it runs.

Jobs see only those files (frozen_code.py), so one that is wrongly left out is missed, and never
read unnoticed.
"""

import os
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property
from itertools import pairwise
from os.path import basename, dirname, join, normpath
from pathlib import Path
from typing import Any, NamedTuple

from rltrials.api import plugins
from rltrials.api.component import Component
from rltrials.api.fingerprints import Reads
from rltrials.api.interpreters import Interpreter, interpreter_of, own_interpreter, search_path
from rltrials.api.settings.base import digest
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.api.source_hashes import Code, Source, as_one_program
from rltrials.api.user_code import given_path, is_installed
from rltrials.errors import UserError
from rltrials.plan.model import Plan
from rltrials.provenance import mentions
from rltrials.provenance.layout import Kind, Layout, is_environment, is_within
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
from rltrials.storage.secrets import holds_secret, texts

MAX_NAMED = 200
"""In an identity. Beyond it, the largest folders stand for their files."""
_FINDS_REPOSITORY = {".git", "--show-toplevel"}
_LOADS_VARIABLES = {".env", "--env-file", "dotenv", "decouple", "environs", "pydantic_settings"}
_LOADS_VARIABLES |= {"rootutils", "pyrootutils", "pipenv"}
_OF_TOOLS = re.compile(r"(WANDB|HF|MLFLOW|COMET|NEPTUNE|AWS|SLACK|CUDA_VISIBLE)_")
Hashes = dict[str, str]


class _Reach(Enum):
    """How a folder was come to, which decides what counts in it without being named."""

    HOME = auto()
    NAMED = auto()
    PASSED = auto()
    OUTPUTS = auto()


_UNNAMED = {
    _Reach.HOME: {Kind.DATA},
    _Reach.NAMED: {Kind.DATA, Kind.ASIDE},
    _Reach.PASSED: set(),
    _Reach.OUTPUTS: set(),
}


class Start(NamedTuple):
    """What is known of a component without reading the project."""

    sources: dict[str, Source]
    texts: tuple[str, ...]
    """Those in its settings."""
    command: tuple[str, ...]

    @classmethod
    def of(cls, component: Component, loaders: Collection[str] = ()) -> "Start | None":
        """None if it has no code of the user's. `loaders` are sources to leave out."""
        sources = {
            name: it
            for name, it in as_one_program(component.sources()).items()
            if isinstance(it, Source) and name not in loaders and not is_installed(it.file)
        }
        command = tuple(getattr(component, "words", ())) if component.is_external() else ()
        if not (command or any(isinstance(it, Code) for it in sources.values())):
            return None
        given = (text for text, _ in texts(component.identity()["settings"]))
        return cls(sources, command or tuple(sorted(given)), command)

    @property
    def key(self) -> str:
        return digest([sorted(self.sources), self.texts])


@dataclass
class _Search:
    """All that one component reaches."""

    folders: dict[str, _Reach]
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


class Project:
    """It reads nothing until it is asked about a component that has code of the user's."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.folder = plan, str(plan.plan_folder.resolve())
        self.selections: dict[str, Hashes] = {}
        """By the key of a `Start`."""
        self.files: set[str] = set()
        """All that counts for any component, and the `sources` of each."""
        self.unfrozen: set[str] = set()
        """Those of them that a job may read where they are."""
        self.linked: set[str] = set()
        """Scripts that are links, and have to stay so."""
        self.variable_files: set[str] = set()
        """Those like `.env` in which a setting counts. They are never copied."""
        self.import_roots: set[str] = set()
        self.settings = texts(plan.model_dump(mode="json", exclude_unset=True))
        self.homes = {self.folder}
        """The folders of the plan and its scripts, and those that it names."""
        self.folders: set[str] = set()
        """Those that the code names, and so may write to."""
        self.environments: set[str] = set()
        """Those of Python that a command names."""
        self._found: dict[Any, list[tuple[set[str], Hashes]]] = {}

    @cached_property
    def reader(self) -> Reader:
        return Reader(Path(self.folder))

    @cached_property
    def layout(self) -> Layout:
        layout = Layout(self._plan, self.reader)
        layout.claim(self.folder, self._plan.model_dump(mode="json", exclude_unset=True))
        for file in layout.plans():
            with suppress(UserError):
                layout.claim(dirname(file), read_yaml(Path(file)))
        for name in layout.entries(self.folder):
            if name == "Snakefile" or name.endswith(".smk"):  # It may build on the study.
                rules = Path(self.folder, name).read_text(errors="replace")
                outputs = re.findall(r"(?m)^\s+(?:output|log):([^:]*)", rules)
                layout.claim(self.folder, re.findall(r"""["']([^"'\n]+)["']""", "".join(outputs)))
        return layout

    def hashes(self, start: Start) -> Hashes:
        """By path from the plan, what counts for a component besides its `sources`."""
        if start.key not in self.selections:
            try:
                self.selections[start.key] = self._select(start)
            except OSError as error:
                raise UserError(
                    f"{error.filename} cannot be read ({error.strerror}). If no run needs it, "
                    "list it under `ignore_files`."
                ) from None
        return self.selections[start.key]

    def _select(self, start: Start) -> Hashes:
        own = {normpath(it.file.absolute()): it for it in start.sources.values()}
        told = [mentions.in_text(self._untold(text), bare=" " not in text) for text in start.texts]
        words = {word for it in told for word in it.words}
        words |= self._launched(start.command)
        words |= set() if start.command else mentions.paths_in("\n".join(start.texts))
        above_plan = re.findall(r"\{plan\}((?:/\.\.)+)/?(?![^\s:,;\"'])", " ".join(start.command))
        up = max([0, *(it.up for it in told), *(it.count("..") for it in above_plan)])
        named = {path for text in start.texts for path in self.layout.named(self.folder, text)}
        folders = {it for it in named if os.path.isdir(it)}
        self.homes |= folders
        for name in re.findall(r"\{plan\}/([^\s:,;\"']+)", " ".join(start.command)):
            path = Path(normpath(join(self.folder, name)))
            above = (it for it in map(str, (path, *path.parents)) if not is_within(self.folder, it))
            self.environments.update(filter(is_environment, above))
        roots = self._interpreters_roots(start.command)
        if any("PYTHONPATH={plan}" in word for word in start.command):  # That leads to no library.
            reached = {*folders, *map(str, Path(self.folder).parents[:up])}
            roots -= {it for it in reached if not is_within(it, self.layout.repository)}
        code = [file for file, it in own.items() if start.command or isinstance(it, Code)]
        if start.command:  # Python looks for a linked script's modules beside the original.
            linked = {it for it in code if it.endswith(".py") and os.path.islink(it)}
            self.linked |= linked
            code += map(os.path.realpath, sorted(linked))
        key = (*map(frozenset, (own.items(), folders, roots)), bool(start.command), up)
        # Arms and tasks mostly differ in words that name nothing, and then share one search.
        found = self._found.setdefault(key, [])
        if not any(self._mean_the_same(words, earlier) for earlier, _ in found):
            search = _Search({self.folder: _Reach.HOME}, {self.folder, *roots}, bool(start.command))
            search.folders |= dict.fromkeys(folders, _Reach.NAMED)
            for file in code if start.command else ():
                self._come_from(file, search)
            self._learn(self.folder, words, up, search)
            search.unlocated |= words
            self._follow(code, search)
            self._note(search, own, roots, start.command)
            found.append((words, _folded(self._hashes(search, own))))
            self.reader.save()
        return next(hashes for earlier, hashes in found if self._mean_the_same(words, earlier))

    def _mean_the_same(self, words: set[str], others: set[str]) -> bool:
        """`others` have been followed, so every folder in which a word could count is listed."""

        def is_idle(word: str) -> bool:
            name = re.sub(f"^({MODULE}|{IMPORT}|{FIRST}|{END}.*/)", "", word).partition(".")[0]
            return "/" not in name and bool(name) and name not in self.layout.stems

        return all(map(is_idle, words ^ others))

    def _launched(self, command: tuple[str, ...]) -> set[str]:
        """The modules of `python -m`, and those that an installed program starts."""
        words = {f"{MODULE}{name}.__main__" for flag, name in pairwise(command) if flag == "-m"}
        for word in command[:1]:
            program = shutil.which(word.replace("{plan}", self.folder), path=search_path())
            if program and is_environment(dirname(dirname(program))):
                words |= {it for it in self.reader.mentions(program).words if it.startswith(IMPORT)}
        return words

    def _untold(self, text: str) -> str:
        """A path after `{plan}/` names what is there, and nothing else on the way to it."""
        return re.sub(r"\{plan\}/[^\s:,;\"']*|\{\w+\}", " ", text).strip()

    def _interpreters_roots(self, command: tuple[str, ...]) -> set[str]:
        """Editable installs and PYTHONPATH."""
        own = replace(own_interpreter(), path=tuple(given_path()))
        python = (command and interpreter_of(command, Path(self.folder))) or own
        projects = _editable(python)
        paths = [*map(Path, python.path), *projects, *(it / "src" for it in projects)]
        return {
            str(path.resolve())
            for path in paths
            if path.is_dir() and not is_installed(path) and not _is_pythons(path)
        }

    def _come_from(self, script: str, search: _Search) -> None:
        """The folder of a script is a project too."""
        if script.endswith((".py", ".sh")):
            search.roots.add(folder := dirname(script))
            self.homes.add(folder)
            if not is_within(folder, self.folder):
                search.folders.setdefault(folder, _Reach.HOME)

    def _follow(self, queue: list[str], search: _Search) -> None:
        """Until no file names another."""
        while True:
            while queue:
                fresh = sorted(set(queue) - search.files)
                search.files.update(fresh)
                queue = [module for file in fresh for module in self._read(file, search)]
                queue += self._imported(search.roots, search)
            self._widen(search)
            elsewhere: set[str] = set()
            endings = tuple(it for it in search.words if it[:1] in "._-" and "." in it[:-1])
            for folder, reach in list(search.folders.items()):
                queue += self._walk(folder, reach, search, endings, elsewhere)
                queue += self._matched(folder, search)
            queue += self._imported(search.roots, search)
            queue += self._imported(elsewhere, search, only_missing=True)
            if not (queue := [file for file in queue if file not in search.files]):
                return

    def _widen(self, search: _Search) -> None:
        """Follow whole paths and the working folder, which lead past the frozen copy."""
        top = self.layout.repository
        paths = [it for it in _whole_paths(search) if not _in_environment(it)]
        if mentions.SEARCHES in search.words:
            afar = (it for it in paths if not is_within(it, top) and os.path.isdir(it))
            search.libraries |= {
                it for it in afar if not (is_installed(Path(it)) or _is_pythons(Path(it)))
            }
            search.roots |= search.libraries
        leads_there = (
            search.words & {*_FINDS_REPOSITORY, mentions.CLIMBS}
            or any(is_within(it, top) and not is_within(it, self.folder) for it in paths)
            or (not search.is_script and self._opens_from(top, search))
        )
        if leads_there and Path(top) != Path.home():
            search.folders.setdefault(top, _Reach.PASSED)
            search.roots.add(top)

    def _opens_from(self, folder: str, search: _Search) -> bool:
        """Whether a relative path of the code would lead somewhere from that working folder."""
        return any(
            FIRST + name in search.words or (kind is Kind.DATA and name in search.unlocated)
            for name, kind in self.layout.entries(folder).items()
            if name not in self.layout.entries(self.folder)
        )

    def _matched(self, folder: str, search: _Search) -> Iterator[str]:
        """What the code plainly reads or lists counts, whatever it is called.

        A listing would not miss a file that was left out. A script's working folder is its own.
        """
        for pattern in [it[len(READS) :] for it in search.words if it.startswith(READS)]:
            is_there = pattern[0] == "/" or not search.is_script
            is_input = is_there and WRITES + READS + pattern not in search.words
            if is_input and (folder, READS + pattern) not in search.resolved:
                search.resolved.add((folder, READS + pattern))
                yield from self.layout.matches(folder, pattern.lstrip("/"))

    def _read(self, file: str, search: _Search) -> Iterator[str]:
        """Take in its words. Yields the modules that it imports relative to itself."""
        words, up = self.reader.mentions(file)
        folder = dirname(file)
        self._learn(folder, words, up, search)
        if file.endswith(".py"):
            if mentions.LOCATES not in words:
                search.unlocated |= words
            if "__init__.py" not in self.layout.entries(folder):
                search.roots.add(folder)
        for name in (word[len(IMPORT) :] for word in words if word.startswith(f"{IMPORT}.")):
            package = normpath(join(folder, *[".."] * (len(name) - len(name.lstrip(".")) - 1)))
            yield from self._modules(package, "__init__", search)
            yield from self._modules(package, name.lstrip("."), search)

    def _learn(self, folder: str, words: Collection[str], up: int, search: _Search) -> None:
        for word in set(words) - search.words:
            if word.startswith((IMPORT, MODULE)):
                search.imports[word.partition("/")[2].partition(".")[0]].add(word)
        search.words.update(words)
        for above in map(str, Path(folder).parents[:up]):
            if not is_within(above, self.folder) and is_within(self.folder, above):
                search.folders.setdefault(above, _Reach.PASSED)
                search.roots.add(above)

    def _imported(
        self, roots: Collection[str], search: _Search, only_missing: bool = False
    ) -> list[str]:
        """With `only_missing`, these are folders that only an edit of `sys.path` could add."""
        tops = {top for top in search.imports if top and not plugins.is_bundled(top)}
        if only_missing:
            tops -= sys.stdlib_module_names
            if mentions.SEARCHES not in search.words:
                tops = tops.difference(*map(self.layout.importable, search.roots))
        found: list[str] = []
        for root in list(roots):
            for top in tops & self.layout.importable(root):
                for word in search.imports[top]:
                    if (root, word) not in search.resolved:
                        search.resolved.add((root, word))
                        kind, _, name = word.partition("/")
                        found += self._modules(root, name, search, f"{kind}/" == MODULE)
        return found

    def _modules(self, root: str, name: str, search: _Search, guessed: bool = False) -> list[str]:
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
            search.folders.setdefault(dirname(found[0]), _Reach.NAMED)  # Its data goes with it.
        return found

    def _walk(
        self, folder: str, reach: _Reach, search: _Search, ends: tuple[str, ...], roots: set[str]
    ) -> Iterator[str]:
        """The files that count by the words so far. It adds possible `roots`."""
        words, entries = search.words, self.layout.entries(folder)
        if "__init__.py" not in entries:
            roots.add(folder)
        for name, kind in entries.items():
            if (path := f"{folder}/{name}") in search.files:
                continue
            named, is_open = name in words, bool(_UNNAMED[reach])
            has_plan = is_open and kind is Kind.FOLDER and self.layout.has_plan(path)
            if claimed := has_plan or path in self.layout.claimed:
                named = named or (kind is Kind.DATA and name.partition(".")[0] in words)
                kind = {Kind.DATA: Kind.ASIDE, Kind.FOLDER: Kind.CLOSED}.get(kind, kind)
            if kind in (Kind.FOLDER, Kind.CLOSED, Kind.OUTPUTS):
                self._keep_named(path, words)
                if is_within(self.folder, path) or search.folders.get(path) is _Reach.NAMED:
                    continue
                if named:
                    # `logs/ppo` is written to, though `ppo` is a word of the code.
                    whole = (
                        reach is not _Reach.OUTPUTS or f"{END}{basename(folder)}/{name}" in words
                    )
                    inner = _Reach.NAMED if whole and kind is not Kind.OUTPUTS else _Reach.OUTPUTS
                    yield from self._walk(path, inner, search, ends, roots)
                elif (kind, is_open) == (Kind.FOLDER, True) or (
                    reach is _Reach.NAMED
                    and name[0] != "."
                    and (kind is Kind.CLOSED or not self.layout.modules(folder))  # `data/tests`
                ):
                    yield from self._walk(path, reach, search, ends, roots)
            elif kind is Kind.PYTHON:
                loaded = DYNAMIC in words and (
                    name[:-3] in words or (is_open and not (claimed or self._stands_alone(path)))
                )
                if named or loaded:
                    yield path
            elif kind is not Kind.NEVER:
                by_ending = is_open and kind is Kind.ASIDE and name.endswith(ends)
                if named or by_ending or (kind in _UNNAMED[reach] and WRITES + name not in words):
                    yield path

    def _keep_named(self, folder: str, words: set[str]) -> None:
        if words & {(name := basename(folder)), WRITES + name}:
            self.folders.add(folder)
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

    def _note(
        self, search: _Search, own: Collection[str], roots: set[str], command: tuple[str, ...]
    ) -> None:
        self.files |= search.files | set(own)
        used = {root for root, word in search.resolved if not word.startswith(READS)}
        self.import_roots |= (roots | search.libraries) & used
        self.homes |= {it for it, reach in search.folders.items() if reach is not _Reach.NAMED}
        starts = tuple(it for it in _whole_paths(search) if is_within(it, self.layout.repository))
        direct = {file for file in search.files if file.startswith(starts)}
        direct |= {file for file in own if any(file in word for word in command)}
        direct |= self.linked & search.files
        # What is opened by its whole path finds its neighbours there too.
        if any(it.endswith((".py", ".sh")) for it in direct) or search.words & _FINDS_REPOSITORY:
            self.unfrozen |= search.files
        elif folders := tuple({f"{dirname(file)}/" for file in direct}):
            near = (file for file in search.files if file.startswith(folders))
            self.unfrozen |= {file for file in near if not file.endswith(".py")}
        if not command:  # A job keeps the working folder, from which C code may read.
            self.unfrozen |= self._from_working_folder(search)

    def _from_working_folder(self, search: _Search) -> set[str]:
        """With what those files name in turn, as a model does its includes."""
        relative = (it[len(READS) :] for it in search.words if re.match(f"{READS}[^/]", it))
        words = search.unlocated.union(*(it.split("/") for it in relative))
        rest, found = {file for file in search.files if not file.endswith(".py")}, set[str]()
        while fresh := {
            it for it in rest if words.intersection(it.removeprefix(self.folder).split("/")[1:])
        }:
            found, rest = found | fresh, rest - fresh
            words = words.union(*(self.reader.mentions(file).words for file in fresh))
        return found

    def _variables(self, search: _Search) -> Hashes:
        """The settings in a `.env` file that the code may load. Secrets are in no hash."""
        if not (_LOADS_VARIABLES & {*search.words, *search.imports}):
            return {}
        hashes = {}
        for folder in (it for it, reach in search.folders.items() if reach is not _Reach.NAMED):
            for name in self.layout.entries(folder):
                is_loaded = name == ".env" or (name in search.words and ".env" in name)
                if is_loaded and (settings := _settings_in(Path(folder, name))):
                    self.variable_files.add(file := f"{folder}/{name}")
                    hashes[os.path.relpath(file, self.folder)] = digest(settings, length=16)
        return hashes

    def library_of(self, file: str) -> str | None:
        """The folder that it is imported from, if that is no part of the project."""
        if is_within(file, self.layout.repository):
            return None
        return max((it for it in self.import_roots if is_within(file, it)), key=len, default=None)

    def _hashes(self, search: _Search, own: dict[str, Source]) -> Hashes:
        python = {file for file in search.files if file.endswith(".py")}
        read = max(map(self.reader.reads, python), default=Reads.CODE)
        hashes = self._variables(search)
        for file in search.files:
            if re.search("[\udc80-\udcff]", file):
                raise UserError(
                    f"The name of {os.fsencode(file).decode(errors='replace')} is not in UTF-8. "
                    "Rename it, or list it under `ignore_files` if no run needs it."
                )
            hash = self.reader.fingerprint(file, read) if file in python else self.reader.hash(file)
            if hash == own.get(file) or (file in own and file not in python):
                continue
            if file.startswith(f"{self.folder}/"):
                hashes[file[len(self.folder) + 1 :]] = hash
            elif library := self.library_of(file):  # It lies elsewhere on another machine.
                hashes[f"(library){file[len(library) :]}"] = hash
            else:
                hashes[os.path.relpath(file, self.folder)] = hash
        return hashes


def _whole_paths(search: _Search) -> set[str]:
    paths = (word[len(ABSOLUTE) :] for word in search.words if word.startswith(ABSOLUTE))
    return {normpath(os.path.expanduser(it)) for it in paths}


def _settings_in(file: Path) -> dict[str, str]:
    text = file.read_text(errors="replace") if file.is_file() else ""
    pairs = re.findall(r"(?m)^\s*(?:export +)?(\w+) *= *(.*?)(?: +#.*)?\s*?$", text)
    return {
        name: value
        for name, value in pairs
        if value and not (_OF_TOOLS.match(name) or holds_secret(f"{name}={value}", is_code=False))
    }


def _in_environment(path: str) -> bool:
    return path.endswith(("/python", "/python3", "/activate")) or "/site-packages" in path


@cache
def _editable(python: Interpreter) -> list[Path]:
    return [folder for name, folder in python.editable().items() if name != "rltrials"]


def _is_pythons(path: Path) -> bool:
    return (path / "os.py").exists() or path.name == "lib-dynload"


def _defines(file: str, name: str) -> bool:
    pattern = rf"(?m)(^|\b(def|class|import .*|as) *|^ +(?=\w+,$)){re.escape(name)}\b|import \*"
    return not file.endswith(".py") or bool(re.search(pattern.encode(), Path(file).read_bytes()))


def _folded(hashes: Hashes) -> Hashes:
    """A record stays small, and still names the folder of a change."""

    def top(name: str) -> str:
        return match[0] if (match := re.match(r"(\.\./)*[^/]+/", name)) else "./"

    for folder, _ in sorted(Counter(map(top, hashes)).items(), key=lambda it: (-it[1], it[0])):
        if len(hashes) > MAX_NAMED:
            inner = {name: it for name, it in hashes.items() if top(name) == folder}
            hashes = {name: it for name, it in hashes.items() if name not in inner}
            hashes[folder] = digest(inner, length=16)
    return dict(sorted(hashes.items()))


def merged(selections: Iterable[Hashes]) -> Hashes:
    """Two components may count a file differently, as by its docstrings."""
    found = defaultdict(set)
    for hashes in selections:
        for name, hash in hashes.items():
            found[name].add(hash)
    return {name: "+".join(sorted(found[name])) for name in sorted(found)}
