"""Which files of a user's project a run depends on. This is decided before it runs.

Jobs see only those files (frozen_code.py), so one that is wrongly left out is missed, and never
read unnoticed.
"""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from os.path import dirname, join, normpath
from pathlib import Path
from typing import Any, NamedTuple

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
from rltrials.provenance.layout import Layout, is_environment, is_within
from rltrials.provenance.mentions import (
    END,
    FIRST,
    IMPORT,
    MODULE,
    READS,
    Reader,
)
from rltrials.provenance.reach import FINDS_REPOSITORY, Reach, Search, is_pythons
from rltrials.storage.secrets import holds_secret, texts

MAX_NAMED = 200
"""In an identity. Beyond it, the largest folders stand for their files."""
_LOADS_VARIABLES = {".env", "--env-file", "dotenv", "decouple", "environs", "pydantic_settings"}
_LOADS_VARIABLES |= {"rootutils", "pyrootutils", "pipenv"}
_OF_TOOLS = re.compile(r"(WANDB|HF|MLFLOW|COMET|NEPTUNE|AWS|SLACK|CUDA_VISIBLE)_")
Hashes = dict[str, str]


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


class Project:
    """It reads nothing until it is asked about a component that has code of the user's."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.folder = plan, str(plan.plan_folder.resolve())
        self.selections: dict[str, Hashes] = {}
        """By the key of a `Start`."""
        self.reached: dict[str, set[str]] = {}
        """By the same key, the whole paths of those files and of its `sources`."""
        self.files: set[str] = set()
        """All that counts for any component, and the `sources` of each."""
        self.unfrozen: set[str] = set()
        """Those of them that a job may read where they are."""
        self.linked: set[str] = set()
        """Scripts that are links, and have to stay so."""
        self.variable_files: set[str] = set()
        """Those like `.env` in which a setting counts. They are never copied."""
        self.secrets: set[str] = set()
        """Files of secrets that a job finds through a link."""
        self.import_roots: set[str] = set()
        self.settings = texts(plan.model_dump(mode="json", exclude_unset=True))
        self.homes = {self.folder}
        """The folders of the plan and its scripts, and those that it names."""
        self.folders: set[str] = set()
        """Those that the code names, and so may write to."""
        self.environments: set[str] = set()
        """Those of Python that a command names."""
        self._found: dict[Any, list[tuple[set[str], Hashes, set[str]]]] = {}

    @cached_property
    def reader(self) -> Reader:
        return Reader(Path(self.folder))

    @cached_property
    def layout(self) -> Layout:
        layout = Layout(self._plan, self.reader)
        layout.claim(self.folder, self._plan.model_dump(mode="json", exclude_unset=True))
        layout.ours = set(layout.claimed)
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
        if not any(self._mean_the_same(words, earlier) for earlier, *_ in found):
            search = Search(
                self.layout,
                self.reader,
                self.folder,
                {self.folder: Reach.HOME},
                {self.folder, *roots},
                bool(start.command),
            )
            search.folders |= dict.fromkeys(folders, Reach.NAMED)
            for file in code if start.command else ():
                search.come_from(file)
            search.learn(self.folder, words, up)
            search.unlocated |= words
            search.follow(code)
            self._note(search, own, roots, start.command)
            found.append((words, _folded(self._hashes(search, own)), search.files | set(own)))
            self.reader.save()
        _, hashes, files = next(it for it in found if self._mean_the_same(words, it[0]))
        self.reached[start.key] = files
        return hashes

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
            if path.is_dir() and not is_installed(path) and not is_pythons(path)
        }

    def _note(
        self, search: Search, own: Collection[str], roots: set[str], command: tuple[str, ...]
    ) -> None:
        self.files |= search.files | set(own)
        self.folders |= search.named_folders
        self.homes |= search.homes
        used = {root for root, word in search.resolved if not word.startswith(READS)}
        self.import_roots |= (roots | search.libraries) & used
        self.secrets |= {it for it in search.secrets if not self.library_of(it)}
        self.homes |= {it for it, reach in search.folders.items() if reach is not Reach.NAMED}
        starts = tuple(it for it in search.whole_paths if is_within(it, self.layout.repository))
        direct = {file for file in search.files if file.startswith(starts)}
        direct |= {file for file in own if any(file in word for word in command)}
        direct |= self.linked & search.files
        # What is opened by its whole path finds its neighbours there too.
        if any(it.endswith((".py", ".sh")) for it in direct) or search.words & FINDS_REPOSITORY:
            self.unfrozen |= search.files
        elif folders := tuple({f"{dirname(file)}/" for file in direct}):
            near = (file for file in search.files if file.startswith(folders))
            self.unfrozen |= {file for file in near if not file.endswith(".py")}
        if not command:  # A job keeps the working folder, from which C code may read.
            self.unfrozen |= search.from_working_folder()

    def _variables(self, search: Search) -> Hashes:
        """The settings in a `.env` file that the code may load. Secrets are in no hash."""
        files = {it for it in search.secrets if ".env" in os.path.basename(it)}
        if _LOADS_VARIABLES & {*search.words, *search.imports}:
            files |= {f"{it}/.env" for it, how in search.folders.items() if how is not Reach.NAMED}
        hashes = {}
        for file in files:
            if not self.library_of(file) and (settings := _settings_in(Path(file))):
                self.variable_files.add(file)
                hashes[os.path.relpath(file, self.folder)] = digest(settings, length=16)
        return hashes

    def library_of(self, file: str) -> str | None:
        """The folder that it is imported from, if that is no part of the project."""
        if is_within(file, self.layout.repository):
            return None
        return max((it for it in self.import_roots if is_within(file, it)), key=len, default=None)

    def _hashes(self, search: Search, own: dict[str, Source]) -> Hashes:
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


def _settings_in(file: Path) -> dict[str, str]:
    text = file.read_text(errors="replace") if file.is_file() else ""
    pairs = re.findall(r"(?m)^\s*(?:export +)?(\w+) *= *(.*?)(?: +#.*)?\s*?$", text)
    return {
        name: value
        for name, value in pairs
        if value and not (_OF_TOOLS.match(name) or holds_secret(f"{name}={value}", is_code=False))
    }


@cache
def _editable(python: Interpreter) -> list[Path]:
    return [folder for name, folder in python.editable().items() if name != "rltrials"]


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
