"""What figures are made of: wrapped names, dots for seeds, and axes over steps."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from typing import TYPE_CHECKING, Any

from rltrials.api.figures.palette import ArmStyle

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def wrap(text: str, width: int) -> str:
    """Break between words, or else between the parts of a name."""
    # A Chinese, Japanese or Korean character takes the room of two, so a filler follows it.
    text = "".join(c + "\0" * (unicodedata.east_asian_width(c) in ("W", "F")) for c in text)
    lines = [""]
    for word in textwrap.wrap(text, width, break_long_words=False):
        parts = (
            re.findall(r".+?(?:[_.+/]|(?<=[a-z])(?=[A-Z])|$)", word)
            if len(word) > width
            else [word]
        )
        for part in parts:
            if len(lines[-1] + part) > width:
                lines.append("")
            lines[-1] += part
        lines.append("")
    filled = (part.replace("\0", "") for line in lines for part in textwrap.wrap(line, width))
    return "\n".join(filter(None, filled))


def jitter(count: int, width: float) -> Any:
    """Even offsets around 0, so that seeds with equal scores all show."""
    import numpy as np

    return ((np.arange(count) + 0.5) / count - 0.5) * width


def seed_dots(axes: Axes, x: Any, y: Any, arm_style: ArmStyle) -> None:
    """Points with an arm's marker, and no line."""
    axes.plot(x, y, ls="", **marker_options(arm_style))


def marker_options(arm_style: ArmStyle) -> dict[str, Any]:
    """An arm's marker, which is hollow for a baseline."""
    edge = {"mec": "white", "mew": 0.25} if arm_style.line == "-" else {"mfc": "white", "mew": 0.7}
    return {"color": arm_style.colour, "marker": arm_style.marker, **edge}


def staggered(place: int, lines: int, points: int, most: int = 6) -> tuple[int, int]:
    """Which of a line's points get a marker, so that lines that lie on each other all show."""
    spacing = max(1, round(points / most))
    return (points - 1 - place * spacing // lines) % spacing, spacing


def heatmap_colours(arm_style: ArmStyle, shares: Any) -> Any:
    """RGB from white to the arm's colour, with a jump after 0 so that the rarest thing shows."""
    import numpy as np
    from matplotlib.colors import to_rgb

    depth = np.where(shares > 0, 0.2 + 0.8 * shares, 0)[..., None]
    return 1 - depth * (1 - np.array(to_rgb(arm_style.colour)))


def step_axis(axes: Axes, ticks: int = 5) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep="", useMathText=False, usetex=False))
    axes.set_xlim(left=0)


def explain_empty(axes: Axes, text: str) -> None:
    """Say in the middle of the axes why they show nothing."""
    box = {"facecolor": "white", "edgecolor": "none"}
    axes.text(
        0.5, 0.5, wrap(text, 34), ha="center", va="center", transform=axes.transAxes, bbox=box
    )
