"""A hash of what a Python file does, which its comments, docstrings and layout do not alter."""

import ast
import hashlib
import itertools
import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Any


class Reads(IntEnum):
    """How much of its own text a program may turn into data, such as a tool's part of a prompt."""

    CODE = 0
    DOCSTRINGS = 1
    TEXT = 2


_READERS = {
    **dict.fromkeys(("getsource", "getsourcelines", "getcomments", "findsource"), Reads.TEXT),
    **dict.fromkeys(
        (
            *("__doc__", "getdoc", "render_doc", "docopt", "docstring_parser"),
            *("get_json_schema", "model_json_schema", "json_schema", "schema_json"),
            *("apply_chat_template", "bind_tools", "tool", "function_tool", "from_function"),
            *("convert_to_openai_tool", "pydantic_function_tool", "environment_factory", "tools"),
        ),
        Reads.DOCSTRINGS,
    ),
}
# A `__doc__` that these are given is only shown to a person.
_HELP = {"ArgumentParser", "OptionParser", "add_parser", "add_argument_group", "cli", "print"}
# Comments that choose a script's interpreter and its packages (PEP 723).
_DIRECTIVES = re.compile(rb"(?m)\A#!.*|^# /// \S+\n(?:#.*\n)+?# ///$")


@lru_cache(maxsize=1024)
def reads(source: bytes) -> Reads:
    """By the names that it uses. A file that this Python cannot parse counts as plain text."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return Reads.TEXT
    calls = (node for node in nodes if isinstance(node, ast.Call) and name_of(node.func) in _HELP)
    shown = {node for call in calls for text in _help_texts(call) for node in _docstrings(text)}
    used = (_READERS.get(name_of(node), Reads.CODE) for node in nodes if node not in shown)
    return max(used, default=Reads.CODE)


@lru_cache(maxsize=1024)
def fingerprint(source: bytes, read: Reads) -> str:
    """Of the syntax tree. Unlike `ast.dump`, it is the same under every version of Python."""
    if read is Reads.TEXT:
        text = source
    else:
        text = ascii([_DIRECTIVES.findall(source), *_nodes(ast.parse(source), read)]).encode()
    return hashlib.sha256(bytes([read]) + text).hexdigest()[:16]


def _help_texts(call: ast.Call) -> list[ast.expr]:
    if name_of(call.func) == "cli":  # Any program may have a function of this name.
        return [given.value for given in call.keywords if given.arg == "description"]
    return [*call.args, *(given.value for given in call.keywords)]


def _docstrings(node: ast.AST) -> Iterator[ast.AST]:
    """The uses of `__doc__` in an expression, except those that are passed to a function."""
    if name_of(node) == "__doc__":
        yield node
    for child in [node.func] if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        yield from _docstrings(child)


def name_of(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
            return name
        case ast.keyword(arg=str(name)) | ast.Constant(value="__doc__" as name):
            return str(name)
    return ""


def _nodes(tree: ast.AST, read: Reads) -> Iterator[list[Any]]:
    """Breadth first, each with its fields. A later Python's new fields are empty, so left out."""
    queue = [tree]

    def plain(value: Any) -> Any:
        if isinstance(value, ast.AST):
            queue.append(value)
            return ...
        return [plain(item) for item in value] if isinstance(value, list) else value

    for node in queue:
        fields = []
        for name, value in sorted(ast.iter_fields(node)):
            if isinstance(node, ast.JoinedStr):
                value = _joined(node.values)
            elif isinstance(value, list):
                value = [item for item in value if not _is_idle(item, read)]
            if value not in (None, []) and name not in ("ctx", "kind"):
                fields.append((name, plain(value)))
        yield [type(node).__name__, fields]


def _is_idle(node: Any, read: Reads) -> bool:
    match node:
        case ast.Expr(ast.Constant(str())):
            return read is Reads.CODE
    return isinstance(node, ast.Pass)  # It stands in for a docstring that was taken out.


def _joined(parts: list[ast.expr]) -> list[Any]:
    """Versions of Python split the text of an f-string differently."""
    joined: list[Any] = []
    for is_text, group in itertools.groupby(parts, lambda part: isinstance(part, ast.Constant)):
        nodes = list(group)
        joined += ["".join(map(ast.literal_eval, nodes))] if is_text else nodes
    return [part for part in joined if part != ""]
