"""A table in a Markdown page."""

from collections.abc import Iterator

from rltrials.errors import UserError
from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile
from rltrials.importers.formats import delimited
from rltrials.importers.source import LogSource
from rltrials.importers.tables.layouts import read_table
from rltrials.importers.tables.table import LogTable


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    text = file.read_text()
    # Without a line of dashes under its header, a table is just cells between delimiters.
    tables = list(_tables(file, text)) or [delimited.parse(file, text, source)]
    wanted = [table for table in tables if source.wide or table.find(source.key) is not None]
    if len(wanted) > 1:
        raise UserError(
            f"{wanted[0].where} and {wanted[1].where} each begin a table of scores. "
            "Join them into one table, or give each a file of its own."
        )
    return read_table((wanted or tables)[0], source)


def _tables(file: LogFile, text: str) -> Iterator[LogTable]:
    from markdown_it import MarkdownIt

    rows: list[tuple[str, list[str]]] = []
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    in_row = False
    for token in MarkdownIt().enable("table").parse(text):
        if token.type in ("tr_open", "tr_close"):
            in_row = token.type == "tr_open"
            if token.map:
                rows.append((f"{file.path}, line {token.map[0] + 1}", []))
                line = lines[token.map[0]]
            elif line.replace(r"\|", "").strip().strip("|").count("|") >= len(rows[-1][1]):
                # Markdown would hide the cells that are too many.
                raise UserError(f"{rows[-1][0]}: more cells than the header has. Fix the row.")
        elif token.type == "inline" and in_row:
            # The words alone, since the best score is often set in bold.
            words = [t.content for t in token.children or () if t.type in ("text", "code_inline")]
            rows[-1][1].append("".join(words).strip())
        elif token.type == "table_close":
            (where, header), *body = rows
            yield LogTable(file, where, header, [row for row in body if any(row[1])].__iter__, "|")
            rows = []
