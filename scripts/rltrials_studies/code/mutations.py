"""Eight families of one-line edits, each applied at every place where it fits.

The families are those of DebugZero (github.com/Ray-0906/DebugZero). Here all but `dropped_return`
go both ways, so the edits of a buggy function usually include its repair.
"""

import ast
import copy
import keyword
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Lt: (ast.GtE, ast.LtE),
    ast.LtE: (ast.Gt, ast.Lt),
    ast.Gt: (ast.LtE, ast.GtE),
    ast.GtE: (ast.Lt, ast.Gt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.FloorDiv, ast.Div),
    ast.FloorDiv: (ast.Mult,),
    ast.Div: (ast.Mult,),
}
BUILTINS = {"min": "max", "max": "min", "any": "all", "all": "any", "sum": "len", "len": "sum"}


@dataclass(frozen=True)
class Edit:
    family: str
    line: int
    """The one line of the canonical code that changes, counted from 1."""
    text: str
    """What that line becomes, with its indentation."""

    def apply(self, code: str) -> str:
        lines = code.split("\n")
        lines[self.line - 1] = self.text
        return "\n".join(lines)


def canonical(code: str) -> str:
    """One layout for all code, without comments, so that an edited line does not stand out."""
    return ast.unparse(ast.parse(code))


def edits(code: str) -> list[Edit]:
    """Every distinct edit of `canonical(code)`, by line. Of two that agree, the outer is kept."""
    tree = ast.parse(code)
    lines = ast.unparse(tree).split("\n")
    found: dict[tuple[int, str], Edit] = {}
    for node, put in _places(tree):
        for family, mutate in FAMILIES.items():
            for replacement in mutate(node):
                put(replacement)
                pairs = enumerate(zip(lines, ast.unparse(tree).split("\n"), strict=True), 1)
                put(node)
                for line, (before, after) in pairs:
                    if before != after:
                        found.setdefault((line, after), Edit(family, line, after))
    return sorted(found.values(), key=lambda edit: edit.line)


def _places(parent: ast.AST) -> Iterator[tuple[ast.AST, Callable[[ast.AST], None]]]:
    """Each node outside signatures, with a function that puts another node in its place."""
    for field, value in ast.iter_fields(parent):
        if field in ("returns", "annotation") or isinstance(value, ast.arguments):
            continue
        holder: Any = value if isinstance(value, list) else vars(parent)
        for key in range(len(value)) if isinstance(value, list) else [field]:
            if isinstance(node := holder[key], ast.AST):
                yield node, partial(holder.__setitem__, key)
                yield from _places(node)


def loop_boundary(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Call(ast.Name("range"), bounds) if ast.Starred not in map(type, bounds):
            for index, bound in enumerate(bounds[:2]):
                for step in (1, -1):
                    yield _with(node, args=_swapped(bounds, index, _shifted(bound, step)))


def slice_boundary(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Slice):
        for side, inward in (("lower", 1), ("upper", -1)):
            if (bound := getattr(node, side)) is None:
                yield _with(node, **{side: _number(inward)})
                continue
            for step in (1, -1):
                opens = _integer(bound) == inward == -step
                yield _with(node, **{side: None if opens else _shifted(bound, step)})


def negated_condition(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.If(ast.UnaryOp(ast.Not(), test)):
            yield _with(node, test=test)
        case ast.If(test):
            yield _with(node, test=ast.UnaryOp(ast.Not(), test))


def wrong_operator(node: ast.AST) -> Iterator[ast.AST]:
    return (other() for other in OPERATORS.get(type(node), ()))


def off_by_one(node: ast.AST) -> Iterator[ast.AST]:
    # A literal is edited from its parent, where the 1 of -1 can be told from a 1 of its own.
    if _integer(node) is not None:
        return
    for field, value in ast.iter_fields(node):
        for index, child in enumerate(value if isinstance(value, list) else [value]):
            if (number := _integer(child)) is not None:
                for new in (_number(number + 1), _number(number - 1)):
                    edited = _swapped(value, index, new) if isinstance(value, list) else new
                    yield _with(node, **{field: edited})


def wrong_builtin(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Call(ast.Name(name)) if name in BUILTINS:
            yield _with(node, func=ast.Name(BUILTINS[name], ast.Load()))


def swapped_targets(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Tuple([first, second, *rest], ast.Store()):
            yield _with(node, elts=[second, first, *rest])


def dropped_return(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.If):
        for branch, statements in (("body", node.body), ("orelse", node.orelse)):
            for index, statement in enumerate(statements):
                if isinstance(statement, ast.Return):
                    yield _with(node, **{branch: _swapped(statements, index, ast.Pass())})


FAMILIES: dict[str, Callable[[ast.AST], Iterator[ast.AST]]] = {
    mutate.__name__: mutate
    for mutate in (
        loop_boundary,
        slice_boundary,
        negated_condition,
        wrong_operator,
        off_by_one,
        wrong_builtin,
        swapped_targets,
        dropped_return,
    )
}


def _shifted(node: ast.expr, step: int) -> ast.expr:
    """`node + step` as a person would write it: `n - 1` goes up to `n`, not to `n - 1 + 1`."""
    if (number := _integer(node)) is not None:
        return _number(number + step)
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right) if offset := _integer(right):
            node, step = left, step + (offset if isinstance(sign, ast.Add) else -offset)
    if step == 0:
        return node
    return ast.BinOp(node, ast.Add() if step > 0 else ast.Sub(), ast.Constant(abs(step)))


def _integer(node: object) -> int | None:
    match node:
        case ast.Constant(value) if type(value) is int:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value)) if type(value) is int:
            return -value
    return None


def _number(value: int) -> ast.expr:
    return ast.Constant(value) if value >= 0 else ast.UnaryOp(ast.USub(), ast.Constant(-value))


def _with(node: ast.AST, **fields: Any) -> ast.AST:
    edited = copy.copy(node)
    vars(edited).update(fields)
    return edited


def _swapped(items: list[Any], index: int, item: Any) -> list[Any]:
    return [*items[:index], item, *items[index + 1 :]]


class TokenChange(NamedTuple):
    """What an edit changes, in terms that carry over to other functions."""

    first: str
    """The token that the line starts with."""
    before: list[str]
    """The two tokens ahead of the change."""
    change: str
    """The tokens that go, and those that come."""

    @classmethod
    def of(cls, code: str, edit: Edit) -> Self:
        old, new = _tokens(code.split("\n")[edit.line - 1]), _tokens(edit.text)
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        change = f"{old[start : len(old) - end]} to {new[start : len(new) - end]}"
        return cls(old[0], old[:start][-2:], change)


def _shared(old: list[str], new: list[str]) -> int:
    """How many tokens both begin with."""
    return [*map(str.__eq__, old, new), False].index(False)


def _tokens(line: str) -> list[str]:
    """Names that an author chose all become `name`."""
    kept = {*keyword.kwlist, *BUILTINS, "range"}
    found = re.findall(r"\w+|[<>=!+\-*/]+|\S", line)
    return ["name" if token.isidentifier() and token not in kept else token for token in found]
