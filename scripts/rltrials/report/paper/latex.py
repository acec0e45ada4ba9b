"""Text as LaTeX that keeps to the line, in any font encoding and with the base fonts."""

import re
import string
import unicodedata
from collections.abc import Iterable

from rltrials.report.text_table import Numeral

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


def tex(text: str) -> str:
    if isinstance(text, Numeral):
        text = re.sub(r"(?<!e)-", r"\\ensuremath{-}", text.replace(",", "{,}").replace("%", r"\%"))
        return re.sub(r"e\+?(-?)0*(\d+)", r"\\ensuremath{{}\\times10^{\1\2}}", text)
    words = re.split(r"[ \t\r\n]+", unicodedata.normalize("NFC", text).strip())
    # A full stop before a small letter ends an abbreviation, which gets no wider space.
    return re.sub(r"\. (?=[a-z])", r".\\ ", " ".join(map(_word, words)))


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
    if negative := re.fullmatch(r"(\(?)(-[\d.,]*\d(?:e[-+]\d+)?)([,;).]*)", word):
        return negative[1] + tex(Numeral(negative[2])) + negative[3]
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
