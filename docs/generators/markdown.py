"""Markdown that renders alike on GitHub and on the site."""

from collections.abc import Iterable


def bullet(name: str, meaning: str) -> str:
    if not meaning:
        raise ValueError(f"{name} has no description. Give it a docstring or a help text.")
    return f"- {name}: {' '.join(meaning.split())}"


def bullets(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(bullet(*row) for row in rows)


def code(text: object) -> str:
    return f"`{text}`"


def series(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last
