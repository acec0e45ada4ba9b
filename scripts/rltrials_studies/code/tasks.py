"""A task: a function that is taken to be right, and the cases that say what right means."""

import ast
from dataclasses import dataclass
from typing import Any, Self

from rltrials_studies.code.values import literal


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
