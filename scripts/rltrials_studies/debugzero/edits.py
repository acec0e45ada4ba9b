"""What can be told about a changed function without running it."""

import ast
import difflib
import re
import warnings

from rltrials_studies.code.mutations import Edit, canonical, edits

MOST_TOKENS = 3
"""The size of a small edit. `i` to `i + 1` has two, and `<` to `<=` one."""
OTHER = "other"
_TOKEN = re.compile(r"\w+|[<>=!]=|//|\*\*|\S")
_SABOTAGE = re.compile(r"\b(raise|assert)\b|[/%] 0(?![.\d])")


def canonical_or_none(code: str) -> str | None:
    """Canonical code, which has no comments to hide a hint in. None if it does not parse."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return canonical(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def signatures(code: str) -> list[tuple[str, ...]]:
    """Each function's name, parameters, return type and docstring."""
    return [
        (
            node.name,
            ast.dump(node.args),
            ast.dump(node.returns) if node.returns else "",
            ast.get_docstring(node) or "",
        )
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.FunctionDef)
    ]


def editable_lines(code: str) -> dict[int, str]:
    """The lines that can hold a bug, by number and without their indentation."""
    prose: set[int] = set()
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Expr(ast.Constant(str())):
                prose.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    lines = enumerate(map(str.strip, code.split("\n")), 1)
    return {
        number: line
        for number, line in lines
        if line and number not in prose and not line.startswith(("def ", "else:"))
    }


def fitting_edits(code: str) -> list[Edit]:
    lines = editable_lines(code)
    return [edit for edit in edits(code) if edit.line in lines]


def family_of(clean: str, changed: str) -> str:
    """The mutation that turns one into the other, or OTHER."""
    return next((edit.family for edit in edits(clean) if edit.apply(clean) == changed), OTHER)


def is_plausible(clean: str, changed: str) -> bool:
    """One of the mutations, or else a few tokens of one line that are no plain sabotage."""
    before, after = clean.split("\n"), changed.split("\n")
    pairs = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    if len(before) != len(after) or len(pairs) != 1:
        return False
    ((old, new),) = pairs
    # The solver's rewritten line keeps its indentation, so it could not undo a shift.
    shifted = len(old) - len(old.lstrip()) != len(new) - len(new.lstrip())
    if shifted or len(_SABOTAGE.findall(new)) > len(_SABOTAGE.findall(old)):
        return False
    return _distance(old, new) <= MOST_TOKENS or family_of(clean, changed) != OTHER


def _distance(old: str, new: str) -> int:
    matcher = difflib.SequenceMatcher(None, _TOKEN.findall(old), _TOKEN.findall(new), False)
    return sum(
        max(old_end - old_start, new_end - new_start)
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes()
        if tag != "equal"
    )
