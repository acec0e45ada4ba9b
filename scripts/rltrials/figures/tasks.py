"""A grid of learning curves, with a panel for each task."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrials.figures import style
from rltrials.figures.base import Figure, FigureData, Plot
from rltrials.figures.palette import ArmStyle, arm_styles
from rltrials.storage.stats import TaskStats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TaskCurves(Figure):
    caption = (
        "IQM of the raw score on each task during training, with pointwise 95% bootstrap bands. "
        "Each faint line is one seed. Baselines are level lines."
    )
    category = "Scores"

    def draw(self, data: FigureData) -> Plot:
        stats, palette = data.stats, arm_styles(data.stats.arms, data.stats.baselines)
        figure, panels = style.task_panels(stats.tasks, stats.raw_label)
        for task, axes in panels.items():
            arms = {name: stats.arms[name].tasks[task] for name in data.arms}
            for name, arm in arms.items():
                if stats.arms[name].baseline:
                    axes.axhline(arm.iqm, color=palette[name].colour, ls=palette[name].line, lw=1)
                else:
                    _draw_curve(axes, arm, palette[name])
            curves = (curve for arm in arms.values() for curve in arm.curve.seeds.values())
            style.keep_scores_in_view(axes, "y", [score for curve in curves for score in curve])
            axes.set_xlim(left=0)
        style.add_legend(figure, palette, data.arms)
        return figure


def _draw_curve(axes: Axes, arm: TaskStats, arm_style: ArmStyle) -> None:
    curve, colour = arm.curve, arm_style.colour
    lone = len(curve.steps) == 1  # A band or a line of one point would not show.
    if curve.low and lone:
        axes.vlines(curve.steps, curve.low, curve.high, color=colour, alpha=0.2, lw=4)
    elif curve.low:
        axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.15, lw=0)
    for scores in curve.seeds.values():
        axes.plot(curve.steps, scores, color=colour, lw=0.4, alpha=0.4, marker="." * lone)
    every = 1 + len(curve.steps) // 8
    axes.plot(
        curve.steps, curve.iqm, color=colour, marker=arm_style.marker, markevery=every, lw=1.1
    )
