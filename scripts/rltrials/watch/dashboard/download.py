"""The curves on the page as a file, in the style of the report's figures."""

import io
import math
import threading
from collections.abc import Mapping

import matplotlib.style
from matplotlib.axes import Axes

from rltrials.api.figures import style
from rltrials.api.figures.fonts import fallback_style
from rltrials.api.figures.palette import ArmStyle
from rltrials.watch.dashboard.series import Lines

_drawing = threading.Lock()  # Matplotlib's style is global, and each download has a thread.


def figure_file(
    panels: Mapping[str, Lines], styles: Mapping[str, ArmStyle], seeds: bool, note: str, suffix: str
) -> bytes:
    """A panel for each label: one is a column wide, and several take two columns."""
    columns = min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    drawn = {arm for lines in panels.values() for arm in lines.arms["arm"]}
    fonts = fallback_style("".join([*drawn, *panels, note]))
    with _drawing, matplotlib.style.context(["default", style.STYLE, fonts]):
        figure = style.new_figure(0.9 + 1.6 * rows)
        figure.set_figwidth(style.COLUMN_INCHES * min(columns, 2))
        for place, (label, lines) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(rows, columns, place)
            _draw(axes, lines, styles, seeds)
            axes.set_ylabel(style.wrap(label, 24))
        style.add_legend(figure, styles, [arm for arm in styles if arm in drawn])
        text = style.wrap(note, 56 * min(columns, 2))
        figure.suptitle(text, x=0.99, ha="right", size=7, style="italic", color="#555555")
        figure.savefig(file := io.BytesIO(), format=suffix)
    return file.getvalue()


def _draw(axes: Axes, lines: Lines, styles: Mapping[str, ArmStyle], seeds: bool) -> None:
    for (arm, _), run in lines.seeds.groupby(["arm", "seed"]) if seeds else ():
        axes.plot(run["step"], run["value"], color=styles[arm].colour, lw=0.4, alpha=0.4)
    for arm, line in lines.arms.groupby("arm", sort=False):
        colour, marker, steps = styles[arm].colour, styles[arm].marker, line["step"]
        axes.fill_between(steps, line["low"], line["high"], color=colour, alpha=0.15, lw=0)
        axes.plot(steps, line["mean"], color=colour, marker=marker, markevery=1 + len(line) // 8)
    style.step_axis(axes)
    axes.set_xlim(left=0)
    if lines.flat_limits:
        axes.set_ylim(lines.flat_limits)
