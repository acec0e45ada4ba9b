"""The packages that a job's result depends on: those that it, or its script, really imports."""

import ast
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import rltrials
from rltrials.api import plugins
from rltrials.api.interpreters import (
    Interpreter,
    Package,
    by_name,
    canonical,
    for_children,
    infos_in,
    own_interpreter,
    unreporting,
)
from rltrials.api.user_code import is_installed
from rltrials.storage.attempts import UNKNOWN, Attempt, Installation

# Of all that rltrials brings, these compute results. The rest reads plans, runs jobs or draws.
_LIBRARIES = {
    *("numpy", "scipy", "torch", "triton", "stable-baselines3", "sb3-contrib"),
    *("sbx-rl", "jax", "jaxlib", "flax", "optax"),
    *("gymnasium", "mujoco", "box2d", "box2d-py", "ale-py", "minigrid"),
    *("opencv-python", "opencv-python-headless", "transformers", "tokenizers", "peft"),
    *("bitsandbytes", "trl", "accelerate", "deepspeed", "vllm"),
}
_REPORT = "RLTRIALS_IMPORTS"


def libraries() -> set[str]:
    """Those that the bundled environments and learners compute with."""
    asked = (name for plugin in plugins.plugins().values() for name in plugin.libraries)
    return _LIBRARIES | set(map(canonical, asked))


class _Start(NamedTuple):
    """An interpreter as it was when it began."""

    key: str
    packages: dict[str, Package]
    versions: dict[str, str]

    @classmethod
    def of(cls, interpreter: Interpreter) -> Self:
        return cls(interpreter.key, interpreter.packages(), interpreter.versions())

    def providing(self, modules: Collection[str]) -> set[str]:
        return {name for name, it in self.packages.items() if not it.modules().isdisjoint(modules)}

    def required(self, names: Iterable[str], apart_from: Collection[str] = ()) -> set[str]:
        """With these themselves. What those that are left apart require is not looked at."""
        found, queue = set(), list(names)
        while queue:
            if (name := queue.pop()) in self.packages and name not in found:
                found.add(name)
                queue += [] if name in apart_from else self.packages[name].requires()
        return found


_preloaded: list[_Start] = []


def before_preloading() -> None:
    """A job that is forked from this process runs these versions, even after an upgrade."""
    _preloaded[:] = [_Start.of(own_interpreter())]
    _own_packages(_preloaded[0], (), ())  # Each job would read the same files.


def after_preloading() -> None:
    """Each job would ask of every module whether it is a user's."""
    _imported_by_users()


class Imports:
    """Keeps an attempt's `packages` up to date. `place` stands for the machine and the study."""

    def __init__(self, attempt: Attempt, report: Path, place: str) -> None:
        self._attempt, self._report, self._place = attempt, report.absolute(), place
        self._own: _Start | None = None
        self._named: Collection[str] = ()
        self._expected: _Start | None = None
        self._children: dict[str, _Start] = {}
        self._silent: dict[str, _Start] = {}
        self._size: tuple[int, ...] | None = None
        self.inherited: set[str] = set()
        """The packages that made the stored answers which the job uses."""

    def of_job(self, modules: Collection[str]) -> None:
        """The work is done in this process. `modules` are those of the classes in the plan."""
        self._own = _preloaded[0] if _preloaded else _Start.of(own_interpreter())
        self._named = [module.partition(".")[0] for module in modules]
        # This reads other arms' modules too, which a guard would later take for the run's doing.
        _imported_by_users()

    def of_script(self, expected: Interpreter | None) -> None:
        """If the script tells nothing, as under `python -I`, all packages of this one count."""
        self._expected = _Start.of(expected) if expected else None
        self._attempt.script = True

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._report.write_bytes(b"")
        try:
            with for_children({_REPORT: str(self._report)}):
                yield
        finally:
            self.update(last=True)
            self._report.unlink(missing_ok=True)

    def update(self, last: bool = False) -> None:
        for interpreter in unreporting() if self._attempt.script else ():
            if interpreter.key not in self._silent:
                self._silent[interpreter.key] = _Start.of(interpreter)
        try:
            size: tuple[int, ...] = self._report.stat().st_size, len(sys.modules), len(self._silent)
            size = (*size, len(self.inherited))
        except OSError:  # It is not watching.
            return
        if size == self._size and not last:
            return
        self._size, attempt = size, self._attempt
        used = list(self._used(ended=last and (attempt.steps > 0)))
        versions = {"python": used[0][0].versions["python"] if used else UNKNOWN}
        folders = defaultdict(list)
        for start, names in used:
            for name in sorted(names - versions.keys() - {"rltrials"}):
                versions[name] = start.versions[name]
                folders[str(start.packages[name].info.parent.resolve())].append(name)
        if not (used or self._own or attempt.script):
            return
        attempt.packages = versions | {"rltrials": rltrials.__version__}
        if used:
            main, named = used[0][0].key, self._own or self._expected
            attempt.installation = Installation(
                place=self._place,
                interpreter=main if named and named.key == main else None,
                folders=folders,
            )
            if last:
                now = installed_now(attempt.installation)
                upgraded = {name: it for name, it in now.items() if it != versions[name]}
                attempt.upgraded = upgraded | attempt.upgraded

    def _used(self, ended: bool) -> Iterator[tuple[_Start, set[str]]]:
        """Each interpreter with the packages that count. The main one comes first."""
        imported = self._read_report()
        if self._own:
            own = _own_packages(self._own, imported.pop(sys.prefix, ()), self._named)
            yield self._own, own | (self.inherited & self._own.packages.keys())
        others = [
            (self._children[it], self._children[it].providing(imported[it])) for it in imported
        ]
        others += [(start, set(start.packages)) for start in self._silent.values()]
        yield from sorted(others, key=lambda pair: -len(pair[1]))
        if self._expected and ended and not others:
            yield self._expected, set(self._expected.packages)

    def _read_report(self) -> dict[str, set[str]]:
        """By the prefix of each interpreter, the modules that it has imported."""
        imported: dict[str, set[str]] = {}
        for line in os.fsdecode(self._report.read_bytes()).split("\n")[:-1]:
            prefix, word, *infos = [*line.split("\t"), ""]
            if word[:1].isdigit():
                imported.setdefault(prefix, set())
                if prefix not in self._children:
                    packages = by_name(infos[:-1])
                    versions = {name: it.version for name, it in packages.items()}
                    key = Interpreter("", prefix, word, ()).key
                    self._children[prefix] = _Start(key, packages, versions | {"python": word})
            elif prefix in imported:
                imported[prefix].add(word)
        return imported


def installed_now(installation: Installation) -> dict[str, str]:
    """The versions that its folders hold today, as far as they are on this machine."""
    return {
        name: package.version
        for folder, names in installation.folders.items()
        for name, package in by_name(infos_in(_today(folder))).items()
        if name in names
    }


def _today(folder: str) -> Path:
    """An environment that is made again with another Python has another folder in its place."""
    path = Path(folder)
    if path.exists() or not path.match("lib/python3*/site-packages"):
        return path
    return max(path.parents[1].glob("python3*/site-packages"), default=path)


def _own_packages(start: _Start, in_workers: Iterable[str], named: Iterable[str]) -> set[str]:
    """All that is imported counts, but for what only rltrials itself has a use for."""
    imported = start.providing({*sys.modules.copy(), *in_workers})
    adding = [canonical(package.name) for package in plugins.providers().values()]
    own = start.packages.get("rltrials")
    tools = start.required([*adding, *(own.requires(extras=True) if own else ())])
    wanted = start.providing({*named, *_imported_by_users()})
    computing = libraries()
    needed = start.required(wanted | (imported - tools), apart_from={*computing, "rltrials"})
    return imported & (needed | computing)


def _imported_by_users() -> set[str]:
    """What the user's modules that this process has loaded name in their imports."""
    files = (getattr(it, "__dict__", {}).get("__file__") for it in sys.modules.copy().values())
    return {name for file in filter(None, files) for name in _imports_of_user(file)}


@cache
def _imports_of_user(file: str) -> frozenset[str]:
    """Nothing, if the file is no user's."""
    names: list[str] = []
    if "site-packages" in file or file.startswith(os.path.dirname(os.__file__)):  # noqa: PTH120
        return frozenset()
    if not (is_installed(path := Path(file)) or plugins.is_bundled_file(path)):
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)
