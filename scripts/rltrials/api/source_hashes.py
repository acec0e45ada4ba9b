"""Hashes of a user's source files. The files are read, and never run."""

import ast
import codecs
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from rltrials.api import plugins
from rltrials.api.fingerprints import Reads, fingerprint, reads
from rltrials.api.user_code import (
    import_from,
    is_installed,
    require_module,
    root_of,
    user_code_errors,
)
from rltrials.errors import UserError, warn_once
from rltrials.storage.files import cache_folder, file_sha256, is_settled, stamp, write_text

# Their code stands where Python itself does.
_LIBRARIES = {"gymnasium", *sys.stdlib_module_names}
_WORTH_STORING = 2**18


class Source(str):
    """The hash of a `file`."""

    file: Path


class Code(Source):
    """The fingerprint of a user's Python file. It holds on to the `text` that it is of."""

    text: bytes

    @classmethod
    def of(cls, file: Path, text: bytes, read: Reads) -> Self:
        code = cls(fingerprint(text, read))
        code.file, code.text = file, text
        return code


class _Module(NamedTuple):
    name: str
    """Empty for a script."""
    file: Path
    root: Path
    """The folder that it is imported from."""


def source_hashes(folder: Path, *modules: str) -> dict[str, str]:
    """By module name: these modules, and all that they import from the same folder.

    `folder` is that of the plan that names them.
    """
    import_from(folder)
    hashes: dict[str, str] = {}
    for module in modules:
        root = None if plugins.is_bundled(module) else require_module(module)
        if root and module.partition(".")[0] not in _LIBRARIES:
            hashes |= _module_hashes(module, root)
    return dict(sorted(hashes.items()))


@cache
def class_hashes(kind: type) -> dict[str, str]:
    """`source_hashes` of the module that an imported class is from, and its package's version."""
    module = kind.__module__
    root = None if plugins.is_bundled(module) else root_of(module)
    return _module_hashes(module, root) | plugins.release(module) if root else {}


def _module_hashes(first: str, root: Path) -> dict[str, str]:
    def imported(module: _Module, source: bytes) -> Iterator[_Module]:
        found = (it for name in _imports(source, module) for it in _modules(name, root))
        return (it for it in found if _belongs(it.name, first, root))

    return {module.name: it for module, it in _walk(_modules(first, root), imported)}


def script_hashes(files: Iterable[Path], folder: Path) -> dict[str, str]:
    """By path from `folder`: these files, and what those in Python import from beside them.

    A script may be meant for another interpreter, so nothing that is installed here counts.
    """

    def imported(module: _Module, source: bytes) -> Iterator[_Module]:
        try:
            names = _imports(source, module)
        except UserError as error:
            warn_once(f"{error}. So all Python files of the project count for its runs.")
            return
        for name in names:
            for root in dict.fromkeys([module.root, folder]):
                yield from _modules(name, root)

    found = _walk((_Module("", file, file.parent) for file in files), imported)
    return dict(sorted((Path(os.path.relpath(m.file, folder)).as_posix(), it) for m, it in found))


def as_one_program(hashes: Mapping[str, str]) -> dict[str, str]:
    """Any of its files may read the docstrings of another, and then they count in all."""
    codes = {name: it for name, it in hashes.items() if isinstance(it, Code)}
    read = max((reads(it.text) for it in codes.values()), default=Reads.CODE)
    return {**hashes, **{name: Code.of(it.file, it.text, read) for name, it in codes.items()}}


def verbatim(hashes: Mapping[str, str]) -> dict[str, str]:
    """With Python files as data, in which every character counts."""
    return {name: _sha(it.text) if isinstance(it, Code) else it for name, it in hashes.items()}


def _sha(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


def _walk(
    first: Iterable[_Module], imported: Callable[[_Module, bytes], Iterable[_Module]]
) -> Iterator[tuple[_Module, str]]:
    """Each file that is reached, with its hash."""
    seen, queue = set(), list(first)
    while queue:
        if (module := queue.pop()).file in seen:
            continue
        seen.add(file := module.file)
        if file.suffix != ".py":
            yield module, data_hash(file)
            continue
        source = python_text(file)
        # Nobody edits an installed package, and its files may be many.
        yield module, _sha(source) if is_installed(file) else Code.of(file, source, reads(source))
        queue += imported(module, source)


def data_hash(file: Path) -> Source:
    file, now = file.absolute(), stamp(file)
    hash = Source(_remembered(file, *now) if is_settled(now) else file_sha256(file)[:16])
    hash.file = file
    return hash


@lru_cache(maxsize=4096)
def _remembered(file: Path, size: int, *stamp: int) -> str:
    """A data set may be large, and every arm, task and job asks for it."""
    if size < _WORTH_STORING:
        return file_sha256(file)[:16]
    stored = cache_folder() / "hashes" / _sha(repr((size, stamp)).encode())
    with suppress(OSError):
        return stored.read_text()
    hash = file_sha256(file)[:16]
    with suppress(OSError):  # A home folder may be full or read-only.
        write_text(stored, hash)
    return hash


def python_text(file: Path) -> bytes:
    # Git may change line endings on checkout, and Python reads them all alike.
    return b"\n".join(file.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines())


def _modules(name: str, root: Path) -> Iterator[_Module]:
    """A module and the packages that it lies in, whose `__init__.py` runs too."""
    parts = name.split(".")
    # Most imports are of libraries, and each arm asks about each of them on every task.
    if not any(os.path.lexists(f"{root}/{parts[0]}{end}") for end in ("", ".py")):
        return
    for depth in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:depth])
        if file := next(
            filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None
        ):
            yield _Module(".".join(parts[:depth]), file, root)


def _belongs(module: str, first: str, root: Path) -> bool:
    """Installed packages share a folder too, but are no part of one another."""
    top = module.partition(".")[0]
    if is_installed(root):
        return top == first.partition(".")[0]
    return not plugins.is_bundled(top) and root_of(top) == root


@lru_cache(maxsize=1024)
def _imports(source: bytes, module: _Module) -> tuple[str, ...]:
    file = module.file
    package = module.name if file.stem == "__init__" else module.name.rpartition(".")[0]
    with user_code_errors(f"Reading {file.name}"):
        tree = ast.parse(source, str(file))
    return tuple(name for node in ast.walk(tree) for name in _names(node, package))


def _names(node: ast.AST, package: str) -> Iterator[str]:
    """The modules that a statement may import: in `from a import b`, `b` could be one."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parents = package.rsplit(".", node.level - 1)[0] if node.level else ""
        for alias in node.names:
            yield ".".join(filter(None, (parents, node.module, alias.name)))
