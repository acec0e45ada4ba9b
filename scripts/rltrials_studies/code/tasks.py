"""A task: a function that is taken to be right, and the cases that say what right means.

Cases hold plain values: None, bool, int, float, str, and lists, tuples, sets and dicts of them.
"""

import ast
import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

CONTAINERS = {"list": list, "tuple": tuple, "set": set, "dict": dict}
TOLERANCE = 1e-9


def decode(encoded: Any) -> Any:
    """The value that the sandbox encoded. Raises ValueError or TypeError on anything else."""
    match encoded:
        case None | bool() | int() | float() | str():
            return encoded
        case [str(kind), *items] if kind in CONTAINERS:
            return CONTAINERS[kind](map(decode, items))
    raise ValueError("not an encoded value")


def same(found: Any, expected: Any) -> bool:
    """Equal, with the same type at every depth: 1, 1.0 and True all differ."""
    if type(found) is not type(expected):
        return False
    if isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    if isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(same, found, expected))
    if isinstance(expected, set):
        return same(sorted(found, key=repr), sorted(expected, key=repr))
    if isinstance(expected, dict):
        return (
            found.keys() == expected.keys()
            and same(set(found), set(expected))
            and all(same(found[key], value) for key, value in expected.items())
        )
    return bool(found == expected)


def literal(value: Any) -> str:
    """Python text for a value, the same in every process. Raises ValueError if there is none."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, set):
        return "{" + ", ".join(sorted(map(literal, value))) + "}" if value else "set()"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, int | str | None) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    raise ValueError(f"{value!r} is not a plain, finite value")


@dataclass(frozen=True)
class Case:
    arguments: tuple[Any, ...]
    expected: Any

    def call(self, function: str) -> str:
        return f"{function}({', '.join(map(literal, self.arguments))})"

    def text(self, function: str) -> str:
        return f"{self.call(function)} == {literal(self.expected)}"

    @classmethod
    def parse(cls, text: str, function: str) -> Self:
        """Read `function(1, 2) == 3`, with or without `assert`. Raises ValueError otherwise."""
        try:
            match ast.parse(text.strip().removeprefix("assert ").strip(), mode="eval").body:
                case ast.Compare(ast.Call(ast.Name(name), given, []), [ast.Eq()], [expected]) if (
                    name == function
                ):
                    return cls(tuple(map(ast.literal_eval, given)), ast.literal_eval(expected))
        except (SyntaxError, ValueError, TypeError):
            pass  # One message serves every way of not having the form.
        raise ValueError(
            f"the case {text!r:.80} must read like `{function}(1, 'a') == [2]`, "
            "with literal values and no keywords"
        )


@dataclass(frozen=True)
class Task:
    name: str
    function: str
    """The name that the cases call. The code may define helpers too."""
    code: str
    visible: tuple[Case, ...]
    """Cases that a prompt or an observation may show."""
    hidden: tuple[Case, ...]
    cpu_seconds: float = 0.1
    """What any version of the code may spend on all the cases together."""

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.visible + self.hidden

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            key: [case.text(self.function) for case in getattr(self, key)]
            for key in ("visible", "hidden")
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        cases: dict[str, Any] = {
            key: tuple(Case.parse(text, stored["function"]) for text in stored[key])
            for key in ("visible", "hidden")
        }
        return cls(**(stored | cases))


VISIBLE = 2


@cache
def read_bundled() -> tuple[Task, ...]:
    """The package's own functions. Each is followed by its cases."""
    tasks = []
    for file in sorted(Path(__file__).with_name("functions").glob("*.txt")):
        for block in re.split(r"(?m)^(?=def )", file.read_text(encoding="utf-8"))[1:]:
            code, lines = block.strip().split("\n\n")
            name = code.removeprefix("def ").partition("(")[0]
            cases = tuple(Case.parse(line, name) for line in lines.splitlines())
            tasks.append(Task(name, name, code, cases[:VISIBLE], cases[VISIBLE:]))
    return tuple(tasks)
