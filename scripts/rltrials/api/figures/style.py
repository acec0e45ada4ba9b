"""What all figures share: size, type, legends, rows of seeds and axis labels."""

from __future__ import annotations

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from rltrials.api.figures.palette import ArmStyle
from rltrials.storage.stats import ArmStats, LearningCurve, Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMN_INCHES = 3.4
FONT = "DejaVu Sans"  # Ships with matplotlib, so every machine draws the same.
STYLE = {
    "font.family": FONT,
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,
    "svg.fonttype": "path",
    "svg.hashsalt": "rltrials",
    "savefig.dpi": 300,
}


def new_figure(height: float) -> Figure:
    """An empty figure as wide as one column of a paper, with its height in inches."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(COLUMN_INCHES, height), layout="constrained")
    FigureCanvasAgg(figure)  # Measures text without a display.
    return figure


def wrap(text: str, width: int) -> str:
    """Break between words, or else after the marks that join the parts of a name."""
    # A Chinese, Japanese or Korean character takes the room of two, so a filler follows it.
    text = "".join(c + "\0" * (unicodedata.east_asian_width(c) in ("W", "F")) for c in text)
    lines = [""]
    for word in textwrap.wrap(text, width, break_long_words=False):
        parts = re.findall(r".+?(?:[_.+/]|$)", word) if len(word) > width else [word]
        for part in parts:
            if len(lines[-1] + part) > width:
                lines.append("")
            lines[-1] += part
        lines.append("")
    filled = (part.replace("\0", "") for line in lines for part in textwrap.wrap(line, width))
    return "\n".join(filter(None, filled))


def included_arms(stats: Stats) -> dict[str, ArmStats]:
    """The arms that figures show: all but those that the plan's own rule excludes."""
    return {name: arm for name, arm in stats.arms.items() if not arm.excluded}


def metric_label(stats: Stats, form: str = "{}", width: int = 34) -> str:
    metric = stats.metrics[stats.metric]
    text = form.format(metric.label)
    label = wrap(text[:1].upper() + text[1:], width)
    return f"{label}\n(lower is better)" if metric.lower_is_better else label


def add_legend(figure: Figure, palette: Mapping[str, ArmStyle], names: Iterable[str]) -> None:
    """Put a legend below the axes, and make the figure taller by as much."""
    from matplotlib.lines import Line2D

    names = list(names)
    labels = {name: wrap(name, 44 if len(names) <= 4 else 22) for name in names}
    if not labels:
        return
    handles = [
        Line2D([], [], ls=palette[name].line, lw=1.1, **marker_options(palette[name]))
        for name in labels
    ]
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        legend = figure.legend(
            handles, ["-"] * len(handles), loc="outside lower center", ncols=columns
        )
        # Set afterwards, since a legend may drop labels that start with an underscore.
        for text, label in zip(legend.get_texts(), labels.values(), strict=True):
            text.set_text(label)
        if columns == 1 or legend.get_window_extent().width < 0.98 * figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def labelled_rows(labels: Sequence[str], row_inches: float = 0.3) -> tuple[Figure, Axes]:
    """Axes with one row per label, from the top down, at y = 0, 1, 2..."""
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    figure = new_figure(0.9 + max(len(labels), 2) * max(row_inches, 0.125 * lines + 0.06))
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 2.5, 5, 10])
    axes.grid(axis="x")
    return figure, axes


def task_panels(tasks: Sequence[str], label: str) -> tuple[Figure, dict[str, Axes]]:
    """Axes over training steps for each task. More than four take the width of a page."""
    columns = min(len(tasks), 2) if len(tasks) <= 4 else 3 if len(tasks) <= 9 else 5
    rows = math.ceil(len(tasks) / columns)
    figure = new_figure(0.6 + rows * (1.5 if columns < 5 else 1.15))
    figure.set_figwidth(COLUMN_INCHES * (1 if columns <= 2 else 2))
    panels = {task: figure.add_subplot(rows, columns, n) for n, task in enumerate(tasks, start=1)}
    for place, (task, axes) in enumerate(panels.items()):
        step_axis(axes, ticks=3)
        axes.set_title(wrap(task, 26 if columns == 3 else 19), size=7, pad=3)
        axes.set_xlabel("Training steps" if place >= len(tasks) - columns else "", size=7)
        axes.tick_params(labelsize=6)
        axes.locator_params(axis="y", nbins=4)
    figure.supylabel(wrap(label[:1].upper() + label[1:], 26 * rows), size=8)
    return figure, panels


def jitter(count: int, width: float) -> Any:
    """Even offsets around 0, so that seeds with equal scores all show."""
    import numpy as np

    return ((np.arange(count) + 0.5) / count - 0.5) * width


def seed_dots(axes: Axes, x: Any, y: Any, arm_style: ArmStyle) -> None:
    """Points with an arm's marker, and no line."""
    axes.plot(x, y, ls="", **marker_options(arm_style))


def learning_curve(
    axes: Axes, curve: LearningCurve, arm_style: ArmStyle, band: float, markers: int, **line: Any
) -> None:
    """The band, each seed and the IQM. No line spans the steps after an arm's first run ended."""
    colour, count = arm_style.colour, len(curve.steps)
    *earlier, last = [b - a for a, b in pairwise(curve.steps)] or [0]
    even = len(earlier) > 1 and max(earlier) <= 3 * min(earlier)
    broken = even and last > 2 * max(earlier)
    for part in [slice(count - 1), slice(count - 1, None)] if broken else [slice(None)]:
        steps = curve.steps[part]
        lone = len(steps) == 1  # A band or a line of one point would not show.
        if curve.low and curve.high:
            ends = curve.low[part], curve.high[part]
            if lone:
                axes.vlines(steps, *ends, color=colour, alpha=0.2, lw=4)
            else:
                axes.fill_between(steps, *ends, color=colour, alpha=band, lw=0)
        dot = "." if lone else ""
        for scores in curve.seeds.values():
            axes.plot(steps, scores[part], color=colour, lw=0.4, alpha=0.4, marker=dot)
        marker, every = arm_style.marker, 1 + len(steps) // markers
        axes.plot(steps, curve.iqm[part], color=colour, marker=marker, markevery=every, **line)


def marker_options(arm_style: ArmStyle) -> dict[str, Any]:
    """An arm's marker, which is hollow for a baseline."""
    edge = {"mec": "white", "mew": 0.25} if arm_style.line == "-" else {"mfc": "white", "mew": 0.7}
    return {"color": arm_style.colour, "marker": arm_style.marker, "ms": 3.4, **edge}


def heatmap_colours(arm_style: ArmStyle, shares: Any) -> Any:
    """RGB from white to the arm's colour, with a jump after 0 so that the rarest thing shows."""
    import numpy as np
    from matplotlib.colors import to_rgb

    depth = np.where(shares > 0, 0.2 + 0.8 * shares, 0)[..., None]
    return 1 - depth * (1 - np.array(to_rgb(arm_style.colour)))


def interval_row(
    axes: Axes,
    row: int,
    value: float,
    ends: Sequence[float] | None,
    seeds: Sequence[float],
    arm_style: ArmStyle,
) -> None:
    """A band for the interval, a stroke for the estimate and a dot for each seed."""
    low, high = ends or (value, value)
    axes.fill_betweenx([row - 0.3, row + 0.3], low, high, color=arm_style.colour, alpha=0.25, lw=0)
    axes.plot([value] * 2, [row - 0.42, row + 0.42], color=arm_style.colour, solid_capstyle="butt")
    seed_dots(axes, seeds, row + jitter(len(seeds), 0.54), arm_style)


def keep_scores_in_view(axes: Axes, axis: str, scores: Sequence[float]) -> None:
    """Let an interval of two or three seeds run off the figure, where it would squash all else."""
    least, most = min(scores, default=0), max(scores, default=0)
    if spread := most - least:
        low, high = getattr(axes, f"get_{axis}lim")()
        axes.set(**{f"{axis}lim": (max(low, least - spread), min(high, most + spread))})


def step_axis(axes: Axes, ticks: int = 5) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    axes.set_xlabel("Training steps")
    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y")


def explain_empty(axes: Axes, text: str) -> None:
    """Say in the middle of the axes why they show nothing."""
    box = {"facecolor": "white", "edgecolor": "none"}
    axes.text(
        0.5, 0.5, wrap(text, 34), ha="center", va="center", transform=axes.transAxes, bbox=box
    )
