"""A grid of learning curves, with a panel for each task."""

from __future__ import annotations

from rltrials.api.figures import style
from rltrials.api.figures.base import Figure, FigureData, Plot
from rltrials.api.figures.palette import arm_styles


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
                    style.learning_curve(axes, arm.curve, palette[name], 0.15, markers=8, lw=1.1)
            curves = (curve for arm in arms.values() for curve in arm.curve.seeds.values())
            style.keep_scores_in_view(axes, "y", [score for curve in curves for score in curve])
            axes.set_xlim(left=0)
        style.add_legend(figure, palette, data.arms)
        return figure
