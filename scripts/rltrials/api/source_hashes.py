"""Hashes of a user's source files. The files are read, and never run."""

import ast
import codecs
import hashlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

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
from rltrials.storage.files import file_sha256

# Their code stands where Python itself does.
_LIBRARIES = {"gymnasium", *sys.stdlib_module_names}
_texts: dict[str, bytes] = {}  # By hash, the user's own Python files that have been hashed.


def source_hashes(folder: Path, *modules: str) -> dict[str, str]:
    """By module name: these modules, and all that they import from the same folder.

    `folder` is that of the plan that names them.
    """
    import_from(folder)
    hashes: dict[str, str] = {}
    for module in modules:
        root = None if plugins.is_bundled(module) else require_module(module)
        if root and module.partition(".")[0] not in _LIBRARIES:
            hashes |= _follow(module, root)
    return dict(sorted(hashes.items()))


def fingerprints(hashes: Mapping[str, str]) -> dict[str, str]:
    """By name, those of the user's own Python files among some hashes from this module.

    Any of the files may read the docstrings of another, and then they count in all.
    """
    texts = {
        name: _texts[it] for name, it in hashes.items() if isinstance(it, str) and it in _texts
    }
    read = max(map(reads, texts.values()), default=Reads.CODE)
    return {name: fingerprint(text, read) for name, text in texts.items()}


def _hash(source: bytes, file: Path) -> str:
    digest = hashlib.sha256(source).hexdigest()[:16]
    if not is_installed(file):  # Nobody edits those, and they may be many.
        _texts[digest] = source
    return digest


def _follow(first: str, root: Path) -> dict[str, str]:
    hashes, seen, queue = {}, set(), [first]
    while queue:
        module = queue.pop()
        if module in seen or not module:
            continue
        seen.add(module)
        queue.append(module.rpartition(".")[0])  # Its package's `__init__.py` runs too.
        if (file := _file(module, root)) is None or not _belongs(module, first, root):
            continue
        source = _source(file)
        hashes[module] = _hash(source, file)
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        queue += _imports(source, file, package)
    return hashes


def script_hashes(files: Iterable[Path], folder: Path) -> dict[str, str]:
    """By path from `folder`: these files, and what those in Python import from beside them.

    A script may be meant for another interpreter, so nothing that is installed here counts.
    """
    hashes: dict[str, str] = {}
    queue = [(file, file.parent, "") for file in files]
    while queue:
        file, home, package = queue.pop()
        name = Path(os.path.relpath(file, folder)).as_posix()
        if name in hashes:
            continue
        if file.suffix != ".py":
            hashes[name] = data_hash(file)
            continue
        hashes[name] = _hash(source := _source(file), file)
        for module in _script_imports(source, file, package):
            parts = module.split(".")
            for root, depth in itertools.product({home, folder}, range(1, len(parts) + 1)):
                if found := _file(".".join(parts[:depth]), root):
                    inside = parts[:depth] if found.stem == "__init__" else parts[: depth - 1]
                    queue.append((found, root, ".".join(inside)))
    return dict(sorted(hashes.items()))


def data_hash(file: Path) -> str:
    status = file.stat()
    return _data_hash(file.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _data_hash(file: Path, *stamp: int) -> str:
    """A data set may be large, and every arm and task asks for it."""
    return file_sha256(file)[:16]


def _script_imports(source: bytes, file: Path, package: str) -> Iterable[str]:
    try:
        return [name.removesuffix(".*") for name in _imports(source, file, package)]
    except UserError as error:
        warn_once(f"{error}. What it imports is not hashed, so list that under `sources`.")
        return []


def _source(file: Path) -> bytes:
    # Git may change line endings on checkout, and Python reads them all alike.
    return b"\n".join(file.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines())


def _file(module: str, root: Path) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((f for f in (stem / "__init__.py", stem.with_suffix(".py")) if f.is_file()), None)


def _belongs(module: str, first: str, root: Path) -> bool:
    """Installed packages share a folder too, but are no part of one another."""
    top = module.partition(".")[0]
    if is_installed(root):
        return top == first.partition(".")[0]
    return not plugins.is_bundled(top) and root_of(top) == root


@lru_cache(maxsize=1024)
def _imports(source: bytes, file: Path, package: str) -> tuple[str, ...]:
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
