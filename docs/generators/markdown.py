"""Markdown that renders alike on GitHub and on the site."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first cell of a row is a name, and the last says what it means."""
    top, *body = (
        "| " + " | ".join(cell.replace("|", "\\|") for cell in _described(row)) + " |"
        for row in (header, *rows)
    )
    return "\n".join([top, "|" + "---|" * len(header), *body])


def bullets(rows: Iterable[Sequence[str]]) -> str:
    """Each row is a name and what it means."""
    return "\n".join(f"- {': '.join(_described(row))}" for row in rows)


def code(text: object) -> str:
    return f"`{text}`"


def _described(row: Sequence[str]) -> list[str]:
    if not row[-1]:
        raise ValueError(f"{row[0]} has no description. Give it a docstring or a help text.")
    return [" ".join(cell.split()) for cell in row]
