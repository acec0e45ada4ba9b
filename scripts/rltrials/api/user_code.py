"""A user's own code: where it is found, and how its faults are told."""

import importlib
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar

from rltrials.api import plugins
from rltrials.api.settings.base import Settings
from rltrials.errors import UserError, suggest

NO_PLAN = Path()
"""The folder of what no plan made. Files are read from it, and no modules."""


class _Imports:
    """Python has one module of each name, so the modules beside several plans take turns."""

    def __init__(self) -> None:
        self.folder = NO_PLAN
        self.set_aside: dict[Path, dict[str, ModuleType]] = {}
        self.added: list[str] = []
        self._replaced: dict[str, Path] = {}
        self._earlier: set[str] = set()  # Imported before we added the folder.

    def switch_to(self, folder: Path) -> None:
        if self.added:
            back = {str(frozen): entry for entry, frozen in self._replaced.items()}
            sys.path[:] = [
                back.get(it, it) for it in sys.path if it in back or it not in self.added
            ]
            self.set_aside[self.folder] = self._take_modules()
        self.folder, self.added, self._replaced = folder, [], {}
        if folder != NO_PLAN and str(folder) not in sys.path:
            moved = _copies.get(folder, {folder: folder})
            places = {entry: Path(entry).resolve() for entry in sys.path if entry}
            self._replaced = {it: moved[place] for it, place in places.items() if place in moved}
            sys.path[:] = [str(self._replaced.get(entry, entry)) for entry in sys.path]
            self.added = list(map(str, moved.values()))
            # Last, so that it hides nothing. That is still before an editable install's finder.
            sys.path += [entry for entry in self.added if entry not in sys.path]
            self._earlier = set(sys.modules)
            sys.modules.update(self.set_aside.pop(folder, {}) | sys.modules)

    def _take_modules(self) -> dict[str, ModuleType]:
        tops = {name.partition(".")[0] for name in list(sys.modules)} - self._earlier
        specs = {top: getattr(sys.modules.get(top), "__spec__", None) for top in tops}
        own = {top for top, spec in specs.items() if str(_root(spec)) in self.added}
        names = [name for name in list(sys.modules) if name.partition(".")[0] in own]
        return {name: sys.modules.pop(name) for name in names}


_imports = _Imports()
_copies: dict[Path, dict[Path, Path]] = {}


def import_from(folder: Path) -> None:
    """Let `import` find the modules in a plan's folder, in place of those of any other plan.

    Call it before a user's code is loaded or run. Workers inherit `sys.path`.
    """
    if folder not in (NO_PLAN, _imports.folder):
        _imports.switch_to(folder)


def forget_modules() -> None:
    """Have the modules beside any plan read again when next imported, as in a new process."""
    _imports.switch_to(NO_PLAN)
    _imports.set_aside.clear()


class Located(Settings):
    """Settings that name files and modules in a plan's folder.

    The folder is in no hash, comparison or pickle, so that a study can be moved.
    """

    __slots__ = ("_plan_folder",)

    @property
    def plan_folder(self) -> Path:
        return getattr(self, "_plan_folder", NO_PLAN)

    def __copy__(self) -> Self:
        return _place(super().__copy__(), self.plan_folder)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return _place(super().__deepcopy__(memo), self.plan_folder)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        _place(self, _imports.folder)  # Where the user's classes in the same pickle are from.


L = TypeVar("L", bound=Located)


def located(settings: L, folder: Path) -> L:
    """A copy whose files and modules are those in a folder, which is given by its whole path."""
    return _place(settings.model_copy(), folder)


def _place(settings: L, folder: Path) -> L:
    object.__setattr__(settings, "_plan_folder", folder)
    return settings


def stand_in(frozen: Path, folder: Path, roots: Mapping[Path, Path]) -> None:
    """Make a frozen copy of a plan's folder known, and those of other folders on `sys.path`."""
    _copies[frozen] = {folder: frozen, **roots}


def origin(folder: Path) -> Path:
    """The plan's real folder, where this is the frozen copy that a job runs in."""
    return next(iter(_copies.get(folder, [folder])))


def given_path() -> list[str]:
    """`sys.path` without the folders that we have put there."""
    return [entry for entry in sys.path if entry and entry not in _imports.added]


def beside_plan(path: Path, folder: Path) -> Path:
    """A file that a plan names: the one in the plan's folder, or else that in the working one."""
    return next((it / path for it in (folder, origin(folder)) if (it / path).is_file()), path)


def required_file(name: str, folder: Path, key: str) -> Path:
    """`beside_plan`, for the file that the setting `key` names."""
    if not (path := beside_plan(Path(name).expanduser(), folder)).is_file():
        raise UserError(
            f"{key}: there is no file {name}. Put it beside the plan ({folder}), or give its whole "
            "path."
        )
    return path


def _root(spec: Any) -> Path | None:
    if spec is None:
        return None
    if spec.has_location:
        file = Path(spec.origin)
        return (file.parents[1] if file.stem == "__init__" else file.parent).resolve()
    places = list(spec.submodule_search_locations or ())
    return Path(places[0]).parent.resolve() if places else None


def root_of(module: str) -> Path | None:
    """The folder that a module's top-level package is imported from. Imports nothing."""
    top = module.partition(".")[0]
    try:
        root = _root(importlib.util.find_spec(top))
    except ValueError:  # It was made at run time, as `__main__` is.
        return None
    if (folder := _imports.folder) not in (NO_PLAN, root) and root != origin(folder):
        for file in (folder / f"{top}.py", folder / top / "__init__.py"):
            if file.is_file():
                place = root or "Python itself"
                raise UserError(
                    f"{file} cannot be imported, since another module is named {top!r} "
                    f"(in {place}). Rename yours, or uninstall that."
                )
    return root


def require_module(name: str) -> Path:
    """`root_of` a module that a plan names."""
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise UserError(
            f"{name!r} is not the name of a module. For the class MyEnv in a file my_env.py "
            "beside the plan, write `my_env:MyEnv`."
        )
    if (root := root_of(name)) is None:
        importlib.invalidate_caches()  # The file may be newer than Python's list of the folder.
        root = root_of(name)
    if root is None:
        folder = "" if _imports.folder == NO_PLAN else f" ({_imports.folder})"
        raise UserError(
            f"cannot import {name!r}. Put {name.replace('.', '/')}.py beside the plan{folder}, "
            "or install its package."
        )
    return root


def load_module(name: str) -> ModuleType:
    require_module(name)
    with user_code_errors(f"Importing {name}"):
        return importlib.import_module(name)


def load(path: str) -> Any:
    """What `module:name` stands for."""
    module_name, _, name = (part.strip() for part in path.partition(":"))
    module = load_module(module_name)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        defined = [
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", None) == module_name
        ]
        advice = suggest(name, defined) if defined else "It defines no class or function."
        raise UserError(f"{module.__file__ or module_name} has no {name!r}. {advice}") from None


@contextmanager
def user_code_errors(doing: str) -> Iterator[None]:
    """Turn a fault in a user's code into a UserError that gives its file and line."""
    try:
        yield
    except UserError:
        raise
    except SyntaxError as error:
        place = f"{error.filename}, line {error.lineno}"
        raise UserError(f"{doing} failed at {place}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:  # noqa: BLE001 (anything at all may be raised there)
        stack = traceback.extract_tb(error.__traceback__)
        frames = [f for f in stack if not _is_ours(f.filename) and f.filename[0] != "<"]
        own = [frame for frame in frames if not is_installed(Path(frame.filename))] or frames
        place = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise UserError(f"{doing} failed{place}: {type(error).__name__}: {error}") from None


def _is_ours(filename: str) -> bool:
    """Or Python's, which stands between our code and the user's."""
    file = Path(filename)
    standard = file.is_relative_to(sysconfig.get_path("stdlib")) and not is_installed(file)
    return standard or plugins.is_bundled_file(file)


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def defined_at(thing: Any) -> str:
    """A class or a function, by its name, file and line."""
    name = getattr(thing, "__qualname__", type(thing).__name__)
    try:
        return f"{name} ({inspect.getsourcefile(thing)}, line {inspect.getsourcelines(thing)[1]})"
    except (OSError, TypeError):
        return name
