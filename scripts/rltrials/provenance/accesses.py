"""The paths that Python code plainly reads, lists or writes, as patterns for `glob`."""

import ast
import re
from collections.abc import Iterator
from glob import escape

from rltrials.api.fingerprints import name_of

PATH_MAKERS = {"Path", "join", "joinpath", "with_name", "str", "abspath", "realpath", "resolve"}
_SAVERS = re.compile(
    r"save\w*|imsave|imwrite|mimsave|to_(csv|json|parquet|pickle)|makedirs|SummaryWriter"
)
_LOADERS = re.compile(r"open|(read|load)\w*|\w+_load|from_(pretrained|\w*(file|path))|imread")
_LISTERS = {"walk": "**", **dict.fromkeys(("glob", "iglob", "rglob"), "")}
_LISTERS |= dict.fromkeys(("iterdir", "listdir", "scandir"), "*")
"""What each adds to the path that it is given."""
_ANCHOR = "\0"
"""Stands for a folder that the code finds from its own place."""


def written_by(call: ast.Call) -> list[ast.expr]:
    """The parts of a call that say where it writes."""
    name = name_of(call.func)
    given = [*call.args, *(it.value for it in call.keywords)]
    modes = {it.value for it in given if isinstance(it, ast.Constant)}
    if name in ("write_text", "write_bytes", "touch", "mkdir"):
        return [call.func, *call.args[: name == "mkdir"]]
    if name == "open" and modes & {"w", "wb", "a", "ab"}:
        return [call.func, *call.args[:1]]
    return call.args if _SAVERS.fullmatch(name) else []


def output_names(module: ast.Module) -> set[str]:
    """Variables that are written to, and never read. Another module may read a constant."""
    written: set[ast.Name] = set()
    idle: set[ast.Name] = set()
    for call in (it for it in ast.walk(module) if isinstance(it, ast.Call)):
        name = name_of(call.func)
        parts = call.args if name == "print" else written_by(call)
        uses = idle if name in ("print", "mkdir", "makedirs") else written
        uses.update(it for part in parts for it in _variables(part))
    loads = {it for it in ast.walk(module) if isinstance(it, ast.Name) and type(it.ctx) is ast.Load}
    others = {it.id for it in loads - written - idle}
    return {it.id for it in written if it.id not in others and not it.id.isupper()}


def _variables(node: ast.AST) -> Iterator[ast.Name]:
    """Those that make up a path, and so not `x` in `load(x)`."""
    if isinstance(node, ast.Name):
        yield node
    elif not isinstance(node, ast.Call) or name_of(node.func) in PATH_MAKERS:
        for child in ast.iter_child_nodes(node):
            yield from _variables(child)


def _tails(patterns: set[str]) -> Iterator[str]:
    for pattern in patterns:
        tail = re.sub(rf"^({_ANCHOR}|\./|\.\./|/)+", "", pattern)
        if re.match(rf"[^*/{_ANCHOR}]+/[^{_ANCHOR}]+$", tail) and pattern[0] != "/":
            yield f"/{tail}" if pattern[0] == _ANCHOR else tail


class Accesses:
    """It is shown the assignments and calls of a file in their order."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {"__file__": _ANCHOR}
        self._read: set[str] = set()
        self._written: set[str] = set()

    @property
    def read(self) -> set[str]:
        """Each has a folder, and begins with a slash if it does not start from the working one."""
        return set(_tails(self._read))

    @property
    def written(self) -> set[str]:
        return set(_tails(self._written))

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        if name := name_of(target):
            self._values[name] = self._pattern(value)[:300]

    def call(self, call: ast.Call) -> None:
        name = name_of(call.func)
        if written := written_by(call):
            self._written |= {self._pattern(it) for it in self._subjects(written)}
        elif name in _LISTERS:
            given = (self._pattern(it, wild=True) for it in call.args[:1])
            parts = [*self._receiver(call), *given]
            if name == "rglob":
                parts.insert(-1, "**")
            self._read.add("/".join([*parts, _LISTERS[name]]).rstrip("/"))
        elif _LOADERS.fullmatch(name):
            self._read |= {self._pattern(it) for it in self._subjects([call.func, *call.args[:1]])}

    @staticmethod
    def _subjects(parts: list[ast.expr]) -> list[ast.expr]:
        """Of `path.read_text`, the path."""
        return parts + [it.value for it in parts if isinstance(it, ast.Attribute)]

    def _receiver(self, call: ast.Call) -> list[str]:
        """None for a function of a module, such as `os.listdir`."""
        match call.func:
            case ast.Attribute(value) if name_of(value) not in ("os", "path", "glob", "pathlib"):
                return [self._pattern(value)]
            case ast.Attribute(ast.Name("path") as value) if "path" in self._values:
                return [self._pattern(value)]
        return []

    def _pattern(self, node: ast.expr, wild: bool = False) -> str:
        """With `wild`, the code's own texts are patterns."""
        match node:
            case ast.Constant(str(text)):
                return text if wild or "*" in text else escape(text)
            case ast.JoinedStr(values):
                return "".join(self._pattern(it, wild) for it in values)
            case ast.FormattedValue(value):
                return self._pattern(value, wild)
            case ast.BinOp(left, ast.Div() | ast.Add() as sign, right):
                between = "/" if isinstance(sign, ast.Div) else ""
                return self._pattern(left, wild) + between + self._pattern(right, wild)
            case ast.Subscript(value) | ast.Attribute(value, "parent" | "parents"):
                return _ANCHOR if self._pattern(value) == _ANCHOR else "*"
            case ast.Name(name) | ast.Attribute(_, name):
                is_root = re.fullmatch(r"[A-Z_]*(ROOT|BASE|PROJECT|REPO)[A-Z_]*", name)
                return self._values.get(name, _ANCHOR if is_root else "*")
            case ast.Call(function, [inner]) if name_of(function) == "dirname":
                return _ANCHOR if self._pattern(inner) == _ANCHOR else "*"
            case ast.Call(function, given) if name_of(function) in PATH_MAKERS - {"with_name"}:
                parts = [*self._receiver(node), *(self._pattern(it, wild) for it in given)]
                return "/".join(parts) or "*"
            case ast.Call(ast.Attribute(value, "with_name"), [name]):
                return (
                    f"{_ANCHOR}/{self._pattern(name)}" if self._pattern(value) == _ANCHOR else "*"
                )
        return "*"
