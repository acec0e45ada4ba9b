"""What the final policies achieved, counted over their evaluation episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from rltrials.figures import style
from rltrials.figures.kinds import ChecklistFigure, RaceFigure
from rltrials.figures.palette import looks
from rltrials.storage.stats import Stats

Episodes = Mapping[str, Sequence[Mapping[str, Any]]]
"""By arm, as evaluation files hold them."""


def race_figure(stats: Stats, own: RaceFigure, episodes: Episodes) -> Figure:
    """A panel for each event, and in it a rising line for each arm."""
    arms, palette = style.shown(stats), looks(stats.arms, stats.baselines)
    columns = 3 if len(own.events) > 8 else min(len(own.events), 2)
    rows = math.ceil(len(own.events) / columns)
    figure = style.column(0.7 + rows * (1.7, 1.15, 1.15)[columns - 1])
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    end = max(episode["metrics"]["length"] for name in arms for episode in episodes[name])
    for axes, (metric, title) in zip(panels, own.events.items(), strict=False):
        for place, name in enumerate(arms):
            times = [episode["metrics"].get(metric) for episode in episodes[name]]
            arrivals = np.sort([time for time in times if time is not None])
            steps = np.unique([0, *arrivals, end])
            # Staggered, so that arms that lie on one line all show.
            marked = end * (np.arange(2) + (place + 0.5) / len(arms)) / 2
            shares, marks = (
                np.searchsorted(arrivals, at, side="right") / len(times) for at in (steps, marked)
            )
            axes.step(
                steps, shares, where="post", c=palette[name].colour, ls=palette[name].line, lw=1
            )
            style.seed_dots(axes, marked, marks, palette[name])
        axes.set_title(style.wrap(title, 42 // columns), size=7, pad=3)
        axes.set(xlim=(0, end), ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(6 - columns, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(axis="y")
    for axes in panels[len(own.events) :]:
        axes.set_axis_off()
    for axes in panels[len(own.events) - columns : len(own.events)]:
        axes.set_xlabel("Episode step")
    figure.supylabel("Episodes that reached it", size=8)
    style.add_legend(figure, palette, arms)
    return figure


def checklist_figure(stats: Stats, own: ChecklistFigure, episodes: Episodes) -> Figure:
    """A row for each item and a column for each arm, shaded in the arm's colour."""
    arms, palette = style.shown(stats), looks(stats.arms, stats.baselines)
    labels = [style.wrap(item.replace("_", " "), 20) for item in own.items]
    figure, axes = style.labelled_rows(labels, 0.18)
    shares = np.array(
        [[_share(episodes[name], own.detail, item) for name in arms] for item in own.items]
    )
    columns = zip(arms, shares.T, strict=True)
    cells = np.stack([style.shades(palette[name], column) for name, column in columns], axis=1)
    edges = [np.arange(count + 1) - 0.5 for count in (len(arms), len(labels))]
    axes.pcolormesh(*edges, cells, edgecolors="white", linewidth=0.5)
    size = 7 if len(arms) <= 7 else 6
    for (row, column), share in np.ndenumerate(shares):
        dark = cells[row, column] @ (0.3, 0.59, 0.11) < 0.5
        ink = "white" if dark else "black" if share else "#777777"
        axes.text(column, row, _percent(share), ha="center", va="center", size=size, color=ink)
    upright = len(arms) * (max(map(len, arms)) + 1) > 38
    names = [style.wrap(name, max(20, int(len(name) / 1.5))) for name in arms]
    axes.set_xticks(range(len(arms)), names, rotation=90 * upright, size=size, linespacing=0.9)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    axes.set_xlabel(style.wrap(own.label, 34))
    if upright:
        longest = max(len(line) for name in names for line in name.splitlines())
        figure.set_figheight(figure.get_figheight() + 0.055 * longest)
    return figure


def _share(episodes: Sequence[Mapping[str, Any]], detail: str, item: str) -> float:
    return sum(item in details(episode, detail) for episode in episodes) / len(episodes)


def details(episode: Mapping[str, Any], detail: str) -> Any:
    """Empty for an arm whose own environment does not record it."""
    return (episode["details"] or {}).get(detail, {})


def _percent(share: float) -> str:
    """Rounding makes no rare thing 0, and no common thing 100."""
    return "<1" if 0 < share < 0.01 else str(min(round(100 * share), 99 + (share == 1)))
