"""The interaction plot of a study with factors."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from rltrials.api.figures import style
from rltrials.api.figures.base import Figure, FigureData
from rltrials.api.figures.palette import arm_styles
from rltrials.storage.stats import Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot


class InteractionFigure(Figure):
    caption = (
        "Each arm's mean final score with its 95% interval, and a dot for each seed. A line joins "
        "the arms that differ only in the factor below it. Where the lines are not parallel, the "
        "effect of that factor depends on the others."
    )
    category = "Scores"

    def draw(self, data: FigureData) -> Plot:
        stats = data.stats
        arms = [name for name in data.arms if stats.arms[name].levels]
        factors = list(next(arm.levels for arm in stats.arms.values() if arm.levels))
        # The panels of the others already show each pair of factors that includes the last.
        shown = factors[:-1] or factors
        figure = style.new_figure(0.4 + 1.9 * len(shown))
        panels = figure.subplots(len(shown), squeeze=False).ravel()
        for axes, factor in zip(panels, shown, strict=True):
            _draw_panel(axes, stats, arms, factor)
        style.add_legend(figure, arm_styles(stats.arms, stats.baselines), arms)
        return figure


def _draw_panel(axes: Axes, stats: Stats, arms: list[str], factor: str) -> None:
    palette = arm_styles(stats.arms, stats.baselines)
    levels = list(dict.fromkeys(stats.arms[name].levels[factor] for name in arms))
    lines = _alike_but_for(factor, stats, arms)
    for names, offset in zip(lines, style.jitter(len(lines), 0.4), strict=True):
        places = [levels.index(stats.arms[name].levels[factor]) + offset for name in names]
        axes.plot(places, [stats.arms[name].mean for name in names], color="#777777", lw=0.8)
        for name, x in zip(names, places, strict=True):
            arm, colour = stats.arms[name], palette[name].colour
            ends = arm.mean_ci or [arm.mean] * 2
            axes.plot([x] * 2, ends, color=colour, lw=6, alpha=0.25, solid_capstyle="butt")
            axes.plot(x, arm.mean, marker="_", ms=10, mew=1.6, color=colour)
            style.seed_dots(axes, [x] * arm.n, list(arm.scores.values()), palette[name])
    scores = [score for name in arms for score in stats.arms[name].scores.values()]
    style.keep_scores_in_view(axes, "y", scores)
    axes.set_xticks(range(len(levels)), [style.wrap(level, 36 // len(levels)) for level in levels])
    axes.set(xlim=(-0.4, len(levels) - 0.6), xlabel=style.wrap(factor, 40))
    axes.set_ylabel(style.metric_label(stats, "{}, mean", 26))
    axes.grid(axis="y")


def _alike_but_for(factor: str, stats: Stats, arms: list[str]) -> list[list[str]]:
    groups, seen = defaultdict(list), Counter[tuple[str, ...]]()
    for name, arm in stats.arms.items():
        # A combination of levels comes once for each of the plan's own `arms`, in their order.
        seen[cell := tuple(arm.levels.values())] += 1
        if name in arms:
            others = tuple(level for key, level in arm.levels.items() if key != factor)
            groups[others, seen[cell]].append(name)
    return list(groups.values())
