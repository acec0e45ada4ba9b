"""A Python interpreter, ours or a script's, and the packages that are installed for it."""

import ast
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import psutil

from rltrials.api.settings.base import digest
from rltrials.storage.files import is_settled, stamp

STARTUP = str(Path(__file__).parents[1] / "provenance" / "startup")
"""On `PYTHONPATH`, it has an interpreter report its imports to the job that started it."""
_LAUNCHERS = ("conda", "mamba", "micromamba", "uv", "poetry", "pixi", "pdm", "pipenv", "hatch")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_CHOOSING = re.compile(r"PATH=|PYTHON(PATH|HOME|USERBASE|NOUSERSITE)|VIRTUAL_ENV|(UV|CONDA|MAMBA)_")
_QUESTION = (
    "import sys; print('\\nrltrials ' + "
    "ascii([sys.executable, sys.prefix, sys.version.split()[0], list(map(str, sys.path))]))"
)
_versions: dict[Path, tuple[list[list[int]], str]] = {}


@dataclass(frozen=True)
class Package:
    info: Path
    """Its `.dist-info` or `.egg-info`."""

    @cached_property
    def name(self) -> str:
        return canonical(self.info.stem.partition("-")[0])

    @property
    def version(self) -> str:
        """Many commits share a number, so one that is from no index has its commit or a hash."""
        try:
            now = [stamp(f"{self.info}/{name}") for name in ("METADATA", "")]
        except OSError:
            return self._read_version()
        # A job asks several times for each of some hundred packages.
        if self.info not in _versions or _versions[self.info][0] != now:
            _versions[self.info] = now if all(map(is_settled, now)) else [], self._read_version()
        return _versions[self.info][1]

    def _read_version(self) -> str:
        text = self._read("METADATA") or self._read("PKG-INFO")
        found = re.search(r"^Version: *(\S+)", text, re.MULTILINE)
        # The folder is gone if the package has been upgraded since.
        version = found[1] if found else self.info.stem.partition("-")[2] or "unknown"
        origin = self._origin()
        if commit := origin.get("vcs_info", {}).get("commit_id"):
            return f"{version}@{commit[:12]}"
        # All of conda's packages name the folder that they were built in.
        if not origin or self.editable or self._read("INSTALLER").startswith("conda"):
            return version
        files = re.findall(
            r"^(?!\.\./|[^/\n]*\.dist-info/).*,sha256=.*", self._read("RECORD"), re.M
        )
        return f"{version}@{digest(sorted(it for it in files if '__pycache__' not in it))}"

    @property
    def editable(self) -> Path | None:
        """The project that it runs from, if it was installed with `pip install -e`."""
        origin = self._origin()
        if origin.get("dir_info", {}).get("editable"):
            return Path(unquote(urlparse(origin["url"]).path))
        return None

    @cache  # noqa: B019 (an environment has few, and they are small)
    def modules(self) -> frozenset[str]:
        """Those at the top level."""
        files = self._read("top_level.txt") or self._read("RECORD")
        found = re.findall(r"^\w+(?=[/.]|$)", files, re.MULTILINE)
        return frozenset([self.name.replace("-", "_"), *found]) - {"__pycache__"}

    @cache  # noqa: B019
    def requires(self, extras: bool = False) -> frozenset[str]:
        found = re.findall(r"^Requires-Dist: *([\w.-]+)(.*)", self._read("METADATA"), re.MULTILINE)
        return frozenset(
            canonical(name) for name, rest in found if extras or "extra ==" not in rest
        )

    def _origin(self) -> dict[str, Any]:
        with suppress(ValueError):
            return json.loads(self._read("direct_url.json"))
        return {}

    def _read(self, name: str) -> str:
        with suppress(OSError):
            return (self.info / name).read_text(encoding="utf-8", errors="replace")
        return ""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    prefix: str
    version: str
    path: tuple[str, ...]
    """Its `sys.path`, without the folder of the script."""

    @property
    def key(self) -> str:
        """Tells its environment from others, even if that is made again with another Python."""
        return digest(str(Path(self.prefix).resolve()))

    def packages(self) -> dict[str, Package]:
        """By name, as they are on disk now."""
        return by_name(info for folder in self.path for info in infos_in(folder))

    def editable(self) -> dict[str, Path]:
        """The folders of its editable installs, by name. Older ones are only in `path`."""
        return {name: folder for name, it in self.packages().items() if (folder := it.editable)}

    def versions(self) -> dict[str, str]:
        return {"python": self.version} | {name: it.version for name, it in self.packages().items()}


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def infos_in(folder: str | Path) -> list[str]:
    """The `.dist-info` and `.egg-info` of each package there."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (it takes a tenth of the time)
    except OSError:
        return []
    return [f"{folder}/{name}" for name in names if name.endswith("-info") and "." in name]


def by_name(infos: Iterable[str]) -> dict[str, Package]:
    """The first of a name hides the others, as it does from `import`."""
    return {package.name: package for package in reversed(list(map(_package, infos)))}


@cache
def _package(info: str) -> Package:
    return Package(Path(info))


def own_interpreter() -> Interpreter:
    path = tuple(filter(None, sys.path))
    return Interpreter(sys.executable, sys.prefix, platform.python_version(), path)


@contextmanager
def for_children(variables: Mapping[str, str], import_path: Sequence[str] = ()) -> Iterator[None]:
    """Sets variables meanwhile. `STARTUP` leads `PYTHONPATH`, so that no folder can hide it."""
    path = os.pathsep.join([STARTUP, *import_path, *_python_path()])
    ours = {**variables, "PYTHONPATH": path}
    before = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            os.environ.pop(name, None)
        os.environ.update(before)


def _python_path() -> list[str]:
    """As the user has set it."""
    given = os.environ.get("PYTHONPATH")
    return [folder for folder in given.split(os.pathsep) if folder != STARTUP] if given else []


def search_path() -> str:
    """For a script, `python` is the one that runs rltrials, activated or not."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])


def interpreter_of(words: Sequence[str], plan_folder: Path) -> Interpreter | None:
    """That of a command line, which is not run. None unless it is Python, and is on this machine.

    `{plan}` is filled in. A process starts each interpreter once.
    """
    start = launcher(words, plan_folder)
    program = start and shutil.which(start[0], path=search_path())
    # A script runs in an empty folder, where a relative path finds nothing. But uv and its like
    # go up from there to the project.
    folder = str(plan_folder) if "run" in start else "/"
    path = os.pathsep.join(_python_path())
    return _ask((program, *start[1:]), folder, path) if program else None


def descendants() -> list[psutil.Process]:
    """Of this process. To find them, psutil looks at every process of the machine."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []
    return psutil.Process().children(recursive=True)


def unreporting() -> Iterator[Interpreter]:
    """Those that run below this process now, with a `PYTHONPATH` that drops or hides `STARTUP`."""
    for process in descendants():
        with suppress(psutil.Error, OSError):
            program, first, *_ = *process.cmdline(), "", ""
            if not _PYTHON.fullmatch(Path(program).name) or Path(first).name in _LAUNCHERS:
                continue
            variables, folder = process.environ(), Path(process.cwd())
            before, ours, _ = variables.get("PYTHONPATH", "").partition(STARTUP)
            hiding = (folder / it / "sitecustomize.py" for it in before.split(os.pathsep)[:-1])
            if "RLTRIALS_IMPORTS" not in variables or (ours and not any(map(Path.exists, hiding))):
                continue
            if "/" not in program:
                program = shutil.which(program, path=variables.get("PATH")) or program
            # In a container, the same path leads to another program.
            is_ours = (path := folder / program).samefile(f"/proc/{process.pid}/exe")
            if is_ours and (found := _ask((str(path),), "/", None)):
                yield found


def missing_program(words: Sequence[str], plan_folder: Path) -> str | None:
    """The first word of a command line, or a program in the plan's folder, that cannot be run."""
    own = (word for word in words if re.fullmatch(r"\{plan\}/.+/bin/python[\d.]*", word))
    programs = (word.replace("{plan}", str(plan_folder)) for word in (*words[:1], *own))
    missing = (it for it in programs if "{" not in it and not shutil.which(it, path=search_path()))
    return next(missing, None)


def launcher(words: Sequence[str], plan_folder: Path) -> tuple[str, ...]:
    """The words that start a command's interpreter without its script, if they can be told."""
    start = _starting_python([word.replace("{plan}", str(plan_folder)) for word in words]) or ()
    return () if any("{" in word for word in start) else tuple(start)


def reporting(words: Sequence[str]) -> list[str]:
    """A command line that sets `PYTHONPATH`, as `env` does, must leave `STARTUP` on it."""
    if Path(words[0]).name != "env" or "RLTRIALS_IMPORTS" not in os.environ:
        return list(words)
    return [re.sub("^PYTHONPATH=", lambda it: it[0] + STARTUP + os.pathsep, word) for word in words]


def _starting_python(words: list[str]) -> list[str] | None:
    if not words:
        return None
    name = Path(words[0]).name
    if _PYTHON.fullmatch(name):
        return [words[0], *takewhile(re.compile(r"-[BEIOPSsu]+").fullmatch, words[1:])]
    if name == "env":
        variables = list(takewhile(re.compile(r"\w+=").match, words[1:]))
        rest = _starting_python(words[1 + len(variables) :])
        choosing = list(filter(_CHOOSING.match, variables))
        return rest and ([words[0], *choosing, *rest] if choosing else rest)
    if name in _LAUNCHERS and "run" in words:
        for index in range(after := words.index("run") + 1, len(words)):
            is_python = _PYTHON.fullmatch(Path(words[index]).name)
            if words[index - 1] not in ("-p", "--python") and (
                is_python or words[index].endswith(".py") or words[index] == "-m"
            ):
                unchanged = ["--no-sync"] if name == "uv" else []  # To ask must install nothing.
                python = words[index] if is_python else "python"
                return [*words[:after], *unchanged, *words[after:index], python]
        return None
    return _starting_python(_shebang(words[0]))


def _shebang(program: str) -> list[str]:
    with suppress(OSError, ValueError):
        with Path(shutil.which(program, path=search_path()) or program).open("rb") as file:
            first, second, *_ = [*file.read(2048).decode(errors="replace").splitlines(), "", ""]
        if second.startswith("'''exec' "):  # As pip writes a path that is long or has a space.
            return shlex.split(second)[1:2]
        if first.startswith("#!"):
            return [word for word in first[2:].split() if word != "-S"]
    return []


@cache
def _ask(start: tuple[str, ...], folder: str, python_path: str | None) -> Interpreter | None:
    with suppress(OSError, subprocess.SubprocessError, SyntaxError, ValueError):
        output = subprocess.run(
            [*start, "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=True,
            cwd=folder,
            env=os.environ
            | {"PATH": search_path(), "PYTHONDONTWRITEBYTECODE": "1", "RLTRIALS_IMPORTS": ""},
        ).stdout
        if answer := re.search(r"^rltrials (.+)", output, re.MULTILINE):
            executable, prefix, version, path = ast.literal_eval(answer[1])
            return Interpreter(executable, prefix, version, tuple(it for it in path if it[1:]))
    return None
