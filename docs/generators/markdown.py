"""Markdown that renders alike on GitHub and on the site."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first cell of a row is a name, and the last says what it means."""
    lines = [_line(header), "|" + "---|" * len(header)]
    for name, *cells in rows:
        if not cells[-1]:
            raise ValueError(f"{name} has no description. Give it a docstring or a help text.")
        lines.append(_line([name, *cells]))
    return "\n".join(lines)


def code(text: object) -> str:
    return f"`{text}`"


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
