"""Text that spreadsheets and Markdown show as it is, and never as a formula or markup."""

import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from types import SimpleNamespace

# Apostrophes count as well, so that a name that begins with its own is told from an escaped one.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
# An underscore within a word means nothing to Markdown, nor does a dash within a line.
_MARKUP = re.compile(r"[\\`*\[\]#|$~{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d.])")


def escape_markdown(value: object) -> str:
    """One line without markup."""
    return _escaped(str(value))


@lru_cache(maxsize=4096)  # A ledger and the cards repeat most of their cells thousands of times.
def _escaped(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(rows: Iterable[Iterable[object]]) -> str:
    """The first row is the header. None is an empty cell."""
    top, *body = (["" if cell is None else escape_markdown(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [top, ["---"] * len(top), *body])


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would compute gets an apostrophe before it. Numbers stay numbers."""
    lines: list[str] = []
    # With its usual ending, csv also quotes a carriage return, after which a formula could begin.
    csv.writer(SimpleNamespace(write=lines.append)).writerows(map(_escape_cell, it) for it in rows)
    return "".join(f"{line[:-2]}\n" for line in lines)


def unescape_cell(cell: str) -> str:
    """The name that `csv_text` was given."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _escape_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
