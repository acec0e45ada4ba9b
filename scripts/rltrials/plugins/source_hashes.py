"""Hashes of a user's source files. The files are read, and never run."""

import ast
import codecs
import hashlib
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from rltrials.plugins.imports import is_installed, require_module, root_of, user_code_errors

# Their code is ours to version, or stands where Python itself does.
_LIBRARIES = {"rltrials", "gymnasium", *sys.stdlib_module_names}


def source_hashes(*modules: str) -> dict[str, str]:
    """By module name: these modules, and all that they import from the same folder."""
    hashes: dict[str, str] = {}
    for module in modules:
        root = require_module(module) if module.partition(".")[0] != "rltrials" else None
        if root and module.partition(".")[0] not in _LIBRARIES:
            hashes |= _follow(module, root)
    return dict(sorted(hashes.items()))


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
        # Git may change line endings on checkout, and Python reads them all alike.
        source = b"\n".join(file.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines())
        hashes[module] = hashlib.sha256(source).hexdigest()[:16]
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        queue += _imports(source, file, package)
    return hashes


def _file(module: str, root: Path) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((f for f in (stem / "__init__.py", stem.with_suffix(".py")) if f.is_file()), None)


def _belongs(module: str, first: str, root: Path) -> bool:
    """Installed packages share a folder too, but are no part of one another."""
    top = module.partition(".")[0]
    if is_installed(root):
        return top == first.partition(".")[0]
    return top != "rltrials" and root_of(top) == root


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
