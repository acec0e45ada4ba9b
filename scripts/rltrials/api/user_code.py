"""A user's own code: where it is found, and how its faults are told."""

import importlib
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from rltrials.errors import UserError, suggest

_PACKAGE = Path(__file__).parents[1]
_beside: Path | None = None
_added: Path | None = None  # The same folder, unless it was in `sys.path` without our doing.
_earlier: set[str] = set()  # The modules that were imported before it was added.


def search_beside(plan_file: Path) -> None:
    """Let the modules beside a plan be imported, in place of those beside an earlier one.

    The folder comes last in `sys.path`, so it hides nothing. Workers inherit `sys.path`.
    """
    global _beside, _added, _earlier
    folder = Path(plan_file).resolve().parent
    if _added and _added != folder:
        _forget(_added)
        _added = None
    _beside = folder
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _added, _earlier = folder, set(sys.modules)
    importlib.invalidate_caches()


def plan_folder() -> Path:
    """That of the plan that was last read, for code that has no grid to ask, as in a component."""
    return _beside or Path.cwd()


def beside_plan(path: Path, folder: Path) -> Path:
    """A file that a plan names: the one in the plan's folder, or else that in the working one."""
    return folder / path if (folder / path).is_file() else path


def _forget(folder: Path) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    tops = {name.partition(".")[0] for name in list(sys.modules)} - _earlier
    own = {top for top in tops if _root(getattr(sys.modules.get(top), "__spec__", None)) == folder}
    for name in [name for name in list(sys.modules) if name.partition(".")[0] in own]:
        del sys.modules[name]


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
    if _beside is not None and root != _beside:
        for file in (_beside / f"{top}.py", _beside / top / "__init__.py"):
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
        folder = f" ({_beside})" if _beside else ""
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
    return standard or file.is_relative_to(_PACKAGE)


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def defined_at(thing: Any) -> str:
    """A class or a function, by its name, file and line."""
    name = getattr(thing, "__qualname__", type(thing).__name__)
    try:
        return f"{name} ({inspect.getsourcefile(thing)}, line {inspect.getsourcelines(thing)[1]})"
    except (OSError, TypeError):
        return name
