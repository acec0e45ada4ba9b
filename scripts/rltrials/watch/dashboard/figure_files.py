"""The curves as a file to download, in the style of the report's figures."""

import io
import threading
from collections import defaultdict
from collections.abc import Mapping

from matplotlib.axes import Axes

from rltrials.api.figures import marks
from rltrials.api.figures.canvas import PAGE, Canvas
from rltrials.api.figures.fonts import fallback_style
from rltrials.api.figures.palette import ArmStyle
from rltrials.api.figures.style_sheets import styled
from rltrials.watch.dashboard.curves import Lines
from rltrials.watch.dashboard.recorded import Column

_drawing = threading.Lock()  # Matplotlib's style is global, and each download has a thread.


def figure_file(
    panels: Mapping[Column, Lines],
    styles: Mapping[str, ArmStyle],
    seeds: bool,
    caption: str,
    suffix: str,
) -> bytes:
    """One panel is a column wide, and several take two. All that the page says is written on it."""
    drawn = {arm for lines in panels.values() for arm in lines.arms["arm"]}
    note = " ".join([caption, *_notes(list(panels))])
    labels = [column.label for column in panels]
    with _drawing, styled({}, **fallback_style("".join([*drawn, *labels, note]))):
        canvas = Canvas(PAGE if len(panels) > 1 else None)
        for axes, column in zip(canvas.panels([""] * len(panels)), panels, strict=True):
            _draw(axes, panels[column], styles, seeds)
            axes.set_ylabel(marks.wrap(column.label, 24))
        canvas.name_axes("Training steps")
        canvas.legend({arm: look for arm, look in styles.items() if arm in drawn})
        figure = canvas.figure
        note = marks.wrap(note, int(16 * figure.get_figwidth()))
        figure.suptitle(note, x=0.99, ha="right", size=7, style="italic", color="#555555")
        figure.set_figheight(figure.get_figheight() + note.count("\n") * 8.4 / 72)
        canvas.finish().savefig(file := io.BytesIO(), format=suffix)
    return file.getvalue()


def _notes(columns: list[Column]) -> list[str]:
    """Each once, after the names of its panels if there are others."""
    noted = defaultdict(list)
    for column in columns:
        if column.note:
            noted[column.note].append(column.label)
    return [
        f"{', '.join(labels)}: {note}" if len(labels) < len(columns) else note
        for note, labels in noted.items()
    ]


def _draw(axes: Axes, lines: Lines, styles: Mapping[str, ArmStyle], seeds: bool) -> None:
    for (arm, _), run in lines.seeds.groupby(["arm", "seed"]) if seeds else ():
        axes.plot(run["step"], run["value"], color=styles[arm].colour, lw=0.4, alpha=0.4)
    for arm, line in lines.arms.groupby("arm", sort=False):
        colour, marker, steps = styles[arm].colour, styles[arm].marker, line["step"]
        axes.fill_between(steps, line["low"], line["high"], color=colour, alpha=0.15, lw=0)
        axes.plot(steps, line["mean"], color=colour, marker=marker, markevery=1 + len(line) // 8)
    marks.step_axis(axes)
    if lines.flat_limits:
        axes.set_ylim(lines.flat_limits)
