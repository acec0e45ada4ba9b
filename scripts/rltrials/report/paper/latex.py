"""Text and tables as LaTeX that fits the page, in any font encoding and with the base fonts."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from rltrials.report.text_table import Cell, Numeral, TextTable

_ASCII = {
    **{char: f"\\{char}" for char in "&%#"},
    # LaTeX's default fonts lack these, draw them as rules, or take them from bitmaps.
    **{char: rf"\rlchar{{{ord(char)}}}" for char in '\\{}_^~$"<>|'},
    # These would start an argument of the command before, or end one.
    **{char: f"{{{char}}}" for char in "[]*"},
    "`": r"\`{}",
}
_ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"},
}
_LETTERS = "ßæÆœŒøØłŁ\u0131¡¿\u2013—\u2018\u2019“”…\xa0"
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
_MATHEMATICS = {
    **{chr(0x3B1 + index): rf"\{name}" for index, name in enumerate(_GREEK.split()) if name != "-"},
    **{"Γ": r"\Gamma", "Δ": r"\Delta", "Θ": r"\Theta", "Λ": r"\Lambda", "Ξ": r"\Xi"},
    **{"Π": r"\Pi", "Σ": r"\Sigma", "Φ": r"\Phi", "Ψ": r"\Psi", "Ω": r"\Omega"},
    **{"±": r"\pm", "\xd7": r"\times", "·": r"\cdot", "≤": r"\leq", "≥": r"\geq"},
    **{"≠": r"\neq", "≈": r"\approx", "→": r"\to", "∞": r"\infty", "\xb5": r"\mu"},
    **{"\u2212": "-", "°": r"^\circ", "²": "^2", "³": "^3"},
}
_WIDTHS = dict.fromkeys(string.ascii_uppercase + "mw%&#+=@\u2212", 1.6) | dict.fromkeys(
    " .,fijlrst", 0.75
)
LONGEST_WORD = 15
"""A wider word may break, should no line hold it."""

# In characters of the table's type, on the 345 by 550 points of LaTeX's narrowest page.
LINE, LINES = 82, 38
GAP = 2
WIDEST_CELL, NARROW_CELL = 24, 11

Rows = list[Sequence[Cell]]


def tex(text: str) -> str:
    if isinstance(text, Numeral):
        text = re.sub(r"(?<!e)-", r"\\ensuremath{-}", text.replace(",", "{,}").replace("%", r"\%"))
        return re.sub(r"e\+?(-?)0*(\d+)", r"\\ensuremath{{}\\times10^{\1\2}}", text)
    words = re.split(r"[ \t\r\n]+", unicodedata.normalize("NFC", text).strip())
    return " ".join(map(_word, words))


def tex_with_code(text: str) -> str:
    """What stands between two backticks is set in typewriter type, as in a figure's caption."""
    backtick = re.escape(_ASCII["`"])
    return re.sub(f"{backtick}(.*?){backtick}", r"\\texttt{\1}", tex(text))


def key(parts: Iterable[object]) -> str:
    """A name for `\\rlresult` or `\\label`. Different parts never give the same one."""
    return "/".join(
        re.sub(r"[^\w.+-]", lambda found: f"({ord(found[0]):X})", str(part)) for part in parts
    )


def width(text: str) -> float:
    """About how many digits wide it prints."""
    return sum(
        9 if "U+" in (code := _character(char)) or "rlglyph" in code else _WIDTHS.get(char, 1)
        for char in text
    )


def _word(word: str) -> str:
    if width(word) <= LONGEST_WORD:
        return _characters(word)
    parts = re.split(r"(?<=[_./+-])(?=\w)", word)
    return r"\rlbreak{}".join(
        r"\rlsplit{}".join(_characters(part[at : at + 6]) for at in range(0, len(part), 6))
        if width(part) > LONGEST_WORD
        else _characters(part)
        for part in parts
    )


def _characters(text: str) -> str:
    # A pair of these would merge into a dash or a quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_character, text)))


def _character(char: str) -> str:
    if (char.isascii() and char.isprintable()) or char in _LETTERS:
        return _ASCII.get(char, char)
    if char in _MATHEMATICS:
        return rf"\ensuremath{{{_MATHEMATICS[char]}}}"
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        base = f"\\{letter}" if letter in "ij" else letter  # Without its dot.
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    if not char.isprintable():
        return f"{{[}}U+{ord(char):04X}{{]}}"
    return rf"\rlglyph{{{ord(char):04X}}}{{{char.encode('utf-16-be').hex()}}}"


def latex_table(table: TextTable, label: str) -> str:
    """Nothing, if it has no rows."""
    if not table.rows:
        return ""
    # Text wraps more tightly if that keeps each row in one piece.
    helps = sum(_needs(table, NARROW_CELL)) <= LINE < sum(_needs(table, WIDEST_CELL))
    widest = NARROW_CELL if helps else WIDEST_CELL
    head = rf"\caption{{{tex(table.caption)}}}\label{{{label}}}"
    continued = f"{table.caption.partition('. ')[0].removesuffix('.')} (continued)."
    floats = []
    for part in table.split(_needs(table, widest), LINE):
        widths = _widths(part, widest)
        for rows in _pages(part, widths):
            floats.append(_float(head, part, widths, rows))
            head = rf"\caption{{{tex(continued)}}}"
    return "\n".join(floats)


def _needs(table: TextTable, widest: int) -> list[float]:
    """The width at which each column reads well. A heading may wrap between its words."""
    needs = []
    for heading, cells in table.columns():
        words = [min(width(word), LONGEST_WORD) for word in heading.line.split()]
        values = (_need(cell.line, widest) for cell in cells)
        needs.append(max(max(words, default=0) + 1, *values) + GAP)
    return needs


def _need(text: str, widest: int) -> float:
    if isinstance(text, Numeral):  # A minus sign is wide, and an exponent becomes a power of ten.
        return width(text) + 0.5 + text.count("-") + 3 * len(re.findall(r"\de", text))
    return min(width(text) + 1, widest)


def _widths(table: TextTable, widest: int) -> list[float]:
    """What the line has to spare goes to the columns that would wrap."""
    needs = _needs(table, widest)
    more = [
        max(max(width(cell.line) for cell in cells) + 1 + GAP - need, 0)
        for (_, cells), need in zip(table.columns(), needs, strict=True)
    ]
    share = min(max(LINE - sum(needs), 0) / max(sum(more), 1), 1)
    return [need + share * wanted for need, wanted in zip(needs, more, strict=True)]


def _pages(table: TextTable, widths: Sequence[float]) -> Iterator[Rows]:
    def height(row: Sequence[Cell]) -> float:
        lines = max(width(cell.line) / (room - GAP) for cell, room in zip(row, widths, strict=True))
        return 1 if lines <= 1 else 1.2 * lines + 1

    page: Rows = []
    for row in table.rows:
        if page and sum(map(height, [table.header, *page, row])) > LINES:
            yield page
            page = []
        page.append(row)
    yield page


def _float(head: str, table: TextTable, widths: Sequence[float], rows: Rows) -> str:
    line = max(LINE, sum(widths)) + 0.1
    columns = ""
    for (_, cells), room in zip(table.columns(), widths, strict=True):
        side = "right" if any(isinstance(cell.text, Numeral) for cell in cells) else "left"
        columns += rf"\rl{side}{{{room / line:.4f}}}"
    header, *body = (
        " & ".join(tex(cell.line) for cell in row) + r" \\" for row in [table.header, *rows]
    )
    lines = [
        *(r"\begin{table*}[!htbp]", r"\centering", head, r"\smallskip"),
        r"\footnotesize\setlength{\tabcolsep}{4pt}",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"),
        *(*body, r"\bottomrule", r"\end{tabular}", r"\end{table*}"),
    ]
    return "\n".join(lines) + "\n"
