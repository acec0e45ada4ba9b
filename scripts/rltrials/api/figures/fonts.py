"""System fonts for the characters that the figures' own font lacks, such as Chinese."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from rltrials.api.figures.style_sheets import FONT


def fallback_style(text: str, font: str = FONT) -> dict[str, Any]:
    """The settings that draw this text. They are empty if no system font is needed, or helps."""
    own = font_manager.get_font(font_manager.findfont(FONT))
    missing = {c for c in text if c.isprintable() and not own.get_char_index(ord(c))}
    if not missing:
        return {}
    fonts = {font: {c for c in missing if font.get_char_index(ord(c))} for font in _system_fonts()}
    chosen = []
    while fonts := {font: drawn & missing for font, drawn in fonts.items() if drawn & missing}:
        chosen.append(best := max(fonts, key=lambda font: (len(fonts[font]), *_merits(font))))
        font_manager.fontManager.addfont(os.fsdecode(best.fname))
        missing -= fonts[best]
    if not chosen:
        return {}
    # Matplotlib would embed PostScript outlines as if they were TrueType, which spoils the PDF.
    outlines = {} if all(map(_is_truetype, chosen)) else {"pdf.fonttype": 3}
    families = dict.fromkeys([font, FONT, *(it.family_name for it in chosen)])
    return {"font.family": list(families), **outlines}


def _system_fonts() -> Iterator[FT2Font]:
    """Matplotlib's own list would miss a font that was installed after it was cached."""
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # FreeType cannot read every file.
            font = FT2Font(path)
            # The Last Resort font has a placeholder for every character.
            if font.scalable and "LastResort" not in font.family_name.replace(" ", ""):
                yield font


def _merits(font: FT2Font) -> tuple[bool, ...]:
    return _is_truetype(font), "Serif" not in font.family_name, font.style_name == "Regular"


def _is_truetype(font: FT2Font) -> bool:
    return bool((table := font.get_sfnt_table("maxp")) and table["version"][0] == 1)
