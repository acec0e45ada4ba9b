"""`CurveFigure`, which an environment or a learner declares for itself."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rltrials.api.figures import marks
from rltrials.api.figures.base import Figure, FigureData, first_panels
from rltrials.api.figures.canvas import MAX_PANELS, Canvas
from rltrials.storage.stats import Stats

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MAX_POINTS = 400
TREND_SHARE = 0.1
"""The width of the trend's moving window, as a share of training."""


@dataclass(frozen=True)
class CurveFigure(Figure):
    """A figure of one column of the training curves."""

    column: str
    """A key of the rows that training logs."""
    label: str
    """The label of the y axis."""
    caption: str
    """What the report and the paper say about it."""

    category = "Training"
    inputs = ("curves",)

    def notes(self, stats: Stats) -> Iterator[str]:
        yield "It shows training data, smoothed."
        yield from first_panels(len(stats.tasks), "tasks") if stats.independent_tasks else ()

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        """With a panel for each task of a suite."""
        trained = {key.task for key in data.curves}
        tasks: list[Any] = [task for task in data.stats.tasks if task in trained][:MAX_PANELS]
        panels = canvas.panels(list(map(data.stats.task_label, tasks)) or [""])
        drawn = set()
        for axes, task in zip(panels, tasks or [None], strict=True):
            drawn |= self._panel(axes, data, task)
            marks.step_axis(axes, 3 if tasks[1:] else 5)
        canvas.name_axes("Training steps", data.label(self.label))
        canvas.legend(data.legend(name for name in data.arms if name in drawn))

    def _panel(self, axes: Axes, data: FigureData, task: str | None) -> set[str]:
        """Returns the arms that have a line in it."""
        palette, arms, drawn = data.styles, data.arms, set()
        for place, name in enumerate(arms):
            keys = sorted(key for key in data.curves if (key.arm, key.task) == (name, task))
            runs = [_points(data.curves[key], self.column) for key in keys]
            runs = [run for run in runs if len(run)]
            if not runs:
                continue
            drawn.add(name)
            look = palette[name]
            # Many runs would hide the trends.
            faint = max(0.06, min(0.3, 3 / (len(runs) * len(arms))))
            for run in runs:
                dot = "." if len(run) == 1 else ""
                axes.plot(run.index, run, color=look.colour, lw=0.4, alpha=faint, marker=dot)
            trend = _trend(runs)
            marked: dict[str, Any] = {"markevery": marks.staggered(place, len(arms), len(trend))}
            marked |= marks.marker_options(look)
            axes.plot(trend.index, trend, label=data.label(name), zorder=3, **marked)
        if not drawn:
            marks.explain_empty(axes, "Not recorded" if task else f"No run recorded {self.column}")
        return drawn


def _points(rows: Sequence[Mapping[str, float]], column: str) -> pd.Series:
    """One run's values by step, averaged in blocks where there are too many to see."""
    import numpy as np
    import pandas as pd

    pairs = [(row["step"], row[column]) for row in rows if row.get(column) is not None]
    frame = pd.DataFrame(pairs, columns=["step", "value"], dtype=float)
    frame = frame[np.isfinite(frame.value)].sort_values("step", kind="stable")
    block = max(1, math.ceil(len(frame) / MAX_POINTS))
    return frame.groupby(np.arange(len(frame)) // block).mean().groupby("step").value.mean()


def _trend(runs: list[pd.Series]) -> pd.Series:
    """A moving mean over seeds. A run counts only between its own first and last step."""
    import numpy as np
    import pandas as pd

    steps = np.unique(np.concatenate([run.index for run in runs]))
    # Runs with short episodes log first and last, and must not decide the ends alone.
    near = TREND_SHARE * (steps[-1] - steps[0])
    first = max(run.index[0] for run in runs if run.index[0] <= steps[0] + near)
    final = min(run.index[-1] for run in runs if run.index[-1] >= steps[-1] - near)
    steps = steps[(first <= steps) & (steps <= final)]
    if len(steps) > MAX_POINTS:
        steps = np.linspace(steps[0], steps[-1], MAX_POINTS)
    aligned = [np.interp(steps, run.index, run, left=np.nan, right=np.nan) for run in runs]
    mean = pd.DataFrame(aligned, columns=steps).mean()
    # The window narrows toward the ends: a one-sided one would lift the start of a rising curve.
    widest, last = int(len(steps) * TREND_SHARE / 2), len(steps) - 1
    halves = [min(widest, place, last - place) for place in range(len(steps))]
    trend = [mean.iloc[place - half : place + half + 1].mean() for place, half in enumerate(halves)]
    return pd.Series(trend, index=mean.index)
