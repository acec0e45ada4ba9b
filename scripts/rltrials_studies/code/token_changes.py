"""What an edit changes, in terms that carry over to other functions."""

import keyword
import re
from typing import NamedTuple, Self

from rltrials_studies.code.mutations import BUILTINS, Edit


class TokenChange(NamedTuple):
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
