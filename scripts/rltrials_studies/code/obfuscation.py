"""Take from a function the words that tell a language model what it is meant to do."""

import ast
import random
import string
from dataclasses import replace
from itertools import count, islice

from rltrials_studies.code.tasks import Task

FUNCTION = "func"


def obfuscated(task: Task) -> Task:
    """The same behaviour, with no docstrings and with letters for the names that the code binds."""
    tree = ast.parse(task.code)
    nodes = list(ast.walk(tree))
    bound = sorted({name for node in nodes if (name := _bound_name(node))} - {task.function})
    free = {node.id for node in nodes if isinstance(node, ast.Name)} - set(bound)
    unused = (
        name
        for lap in count()
        for letter in string.ascii_lowercase
        if (name := f"{letter}{lap or ''}") not in free
    )
    letters = list(islice(unused, max(len(bound), len(string.ascii_lowercase))))
    # Shuffled, since letters in order would give away two swapped variables.
    random.Random(task.name).shuffle(letters)
    names = dict(zip(bound, letters, strict=False)) | {task.function: FUNCTION}
    for node in nodes:
        _rename(node, names)
        if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return replace(task, function=FUNCTION, code=ast.unparse(tree))


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
            return name
    return None


def _rename(node: ast.AST, names: dict[str, str]) -> None:
    match node:
        case ast.Name(name):
            node.id = names.get(name, name)
        case ast.arg(name):
            node.arg = names[name]
        case ast.FunctionDef(name):
            node.name = names[name]
        case ast.Nonlocal(declared) | ast.Global(declared):
            node.names = [names.get(name, name) for name in declared]
        case ast.Call(ast.Name(called), _, keywords) if called in names:
            for keyword in keywords:
                keyword.arg = names.get(keyword.arg or "", keyword.arg)
