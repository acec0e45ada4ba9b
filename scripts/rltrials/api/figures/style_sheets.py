"""Matplotlib's settings for a figure: our own, and those of a plan's style laid over them."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from rltrials.api.user_code import required_file
from rltrials.errors import UserError, suggest

FONT = "DejaVu Sans"  # Ships with matplotlib, so every machine draws the same.
STYLE = {
    "font.family": FONT,
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.titlepad": 3,
    "figure.labelsize": "medium",
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "legend.fontsize": "small",
    "legend.frameon": False,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.35,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.8,
    "pdf.fonttype": 42,
    "svg.fonttype": "path",
    "svg.hashsalt": "rltrials",
    "savefig.dpi": 300,
}
COLOURS_KEY = "axes.prop_cycle"
"""Matplotlib would evaluate it as Python, so only its colours are kept, as words."""
# Common in style files. A figure's size, layout and files are ours, and its labels are plain text.
_OURS = re.compile(
    r"figure\.(figsize|dpi|autolayout|subplot\..*|constrained_layout\..*|hooks|max_open.*|raise.*)"
    r"|savefig\.(bbox|pad_inches|format|directory)|text\.(parse_math|latex\..*)|svg\.hashsalt"
    r"|axes\.formatter\.use_mathtext|(backend|interactive|toolbar|timezone|docstring).*"
    r"|(webagg|tk|macosx|keymap|animation|pgf|ps|date)\..*|svg\.image_inline"
)


def read_style(name: str | None, folder: Path) -> dict[str, str]:
    """The checked settings of a file in `folder`, or of one of matplotlib's styles."""
    if name is None:
        return {}
    import matplotlib

    if name.endswith(".mplstyle"):
        file = required_file(name, folder, "figures.style")
    else:
        own = Path(matplotlib.get_data_path(), "stylelib").glob("[!_]*.mplstyle")
        styles = {path.stem: path for path in sorted(own)}
        if name not in styles:
            raise UserError(
                f"figures.style: {name!r} neither ends in .mplstyle nor is one of matplotlib's "
                f"styles. {suggest(name, styles)}"
            )
        file = styles[name]
    style: dict[str, str] = {}
    for number, line in enumerate(_text(file).splitlines(), 1):
        if line := re.sub(r'("[^"]*")|#.*', lambda match: match[1] or "", line).strip():
            try:
                style |= _setting(line)
            except (ValueError, TypeError) as error:
                raise UserError(f"figures.style: {file.name}, line {number}: {error}") from None
    return _with_font(style, file)


def _text(file: Path) -> str:
    content = file.read_bytes()
    wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def _setting(line: str) -> dict[str, str]:
    from matplotlib import RcParams

    key, colon, value = (part.strip() for part in line.partition(":"))
    key, value = key.lower(), re.sub(r'^"(.*)"$', r"\1", value)
    if not colon:
        raise ValueError(f"expected `key: value`, got {line[:40]!r}.")
    if _OURS.fullmatch(key):
        return {}
    if key not in RcParams.validate:
        raise ValueError(f"matplotlib has no setting {key!r}. {suggest(key, RcParams.validate)}")
    if key == COLOURS_KEY:
        return {key: " ".join(_colours(value))}
    if RcParams({key: value}).get("text.usetex"):
        raise ValueError(
            "text.usetex would have LaTeX run every label. Take it out. `font.family: STIXGeneral` "
            "matches Times."
        )
    return {key: value}


def _colours(cycle: str) -> list[str]:
    from matplotlib.colors import to_hex

    listed = re.search(r"""\b(?:color|c)['"]?\s*[,=]\s*(?:\[(.*?)\]|['"](\w+)['"])""", cycle)
    names = listed and (listed[2] or re.findall(r"""['"]([^'"]+)['"]""", listed[1]))
    if not names:
        raise ValueError("list its colours, as in cycler(color=['0072B2', 'D55E00']).")
    return [to_hex(re.sub(r"^(?=[\da-fA-F]{6}$)", "#", name)).upper() for name in names]


def _with_font(style: dict[str, str], file: Path) -> dict[str, str]:
    """With the font that its families come to. Matplotlib would take another in silence."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    if not style.keys() & {"font.family", "font.sans-serif"}:
        return style
    with styled(style, **{"font.family": style.get("font.family", "sans-serif")}):
        try:
            font = get_font(findfont(FontProperties(), fallback_to_default=False))
        except ValueError:
            raise UserError(
                f"figures.style: none of the fonts that {file.name} asks for is installed. Install "
                "one, or name one that matplotlib brings: STIXGeneral, DejaVu Serif or DejaVu Sans."
            ) from None
    return style | {"font.family": font.family_name}


def styled(style: Mapping[str, str], **more: Any) -> AbstractContextManager[None]:
    """Within it, a user's matplotlibrc has no say. A stored style is checked as a file is."""
    import matplotlib.style

    own: dict[str, Any] = {}
    for key, value in style.items():
        with suppress(ValueError, TypeError):  # Another version of matplotlib may have read it.
            own |= _setting(f"{key}: {value}")
    own.pop(COLOURS_KEY, None)
    if "font.family" in own:  # Ours has the characters that another may lack.
        own["font.family"] = list(dict.fromkeys([own["font.family"], FONT]))
    return matplotlib.style.context([STYLE, own, more], after_reset=True)
