"""The plan's `labels` and `figures`, which say how results look and are no part of the protocol."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, field_validator

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import Real
from rltrials.storage.presentation import Band

MAX_LABEL = 80
WIDTHS = (2, 16)


def _one_line(label: str) -> str:
    if not (label := " ".join(label.split())):
        raise ValueError("the label is empty. Give one, or take the key out")
    if len(label) > MAX_LABEL:
        raise ValueError(f"the label has {len(label)} characters, and {MAX_LABEL} fit a figure")
    if odd := [c for c in label if unicodedata.category(c) in ("Cc", "Cs")]:
        raise ValueError(
            f"the label holds the control character {odd[0]!r}. In single quotes, a backslash "
            "stays as it is"
        )
    return label


def _hexadecimal(colour: Any) -> str:
    if not isinstance(colour, str):
        raise ValueError(
            'write a colour in quotes, like "#d55e00". Without them, # begins a comment'
        )
    colour = colour.strip().lower()
    if not re.fullmatch("#[0-9a-f]{6}", colour):
        from matplotlib.colors import get_named_colors_mapping, to_hex

        if not (colour in get_named_colors_mapping() or re.fullmatch("#[0-9a-f]{3}", colour)):
            raise ValueError(
                f'{colour!r} is no colour. Write one like "#d55e00", or a name of matplotlib\'s, '
                "like tab:blue or navy"
            )
        colour = to_hex(colour)
    return colour.upper()


Labels = dict[str, Annotated[str, AfterValidator(_one_line)]]


class Figures(Settings):
    """How figures are drawn. A change redraws them, and retrains nothing."""

    width: Real | None = None
    """Of every figure, in inches. By default it is 3.4, or 6.75 for more than four panels."""
    band: Band = "interval"
    """What surrounds a curve: the 95% `interval` of the IQM, the `standard_error` or the
    `standard_deviation` about the mean, a faint line for each of the `seeds`, or `none`."""
    colors: dict[str, Annotated[str, BeforeValidator(_hexadecimal)]] = {}  # noqa: RUF012
    """By arm, baseline or level of a factor, a colour like `"#d55e00"` or `tab:blue`."""
    style: str | None = None
    """A `.mplstyle` file beside the plan, or the name of one of matplotlib's styles."""
    full_method: str | None = None
    """The arm that the ablation table compares the others with. By default it is the one that
    most hypotheses are about, or else the first, unless a factor is numeric."""

    @field_validator("width")
    @classmethod
    def _in_inches(cls, width: float | None) -> float | None:
        if width is not None and not WIDTHS[0] <= width <= WIDTHS[1]:
            raise ValueError(
                f"{width:g} is not from {WIDTHS[0]} to {WIDTHS[1]} inches. A column is about 3.25 "
                "inches wide, and a page 5.5 or 6.75"
            )
        return width
