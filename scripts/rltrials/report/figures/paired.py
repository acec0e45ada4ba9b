"""The figures that set each arm beside a baseline, episode by episode."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from rltrials.api.figures import style
from rltrials.report.figures.scores import Palette, score_figure
from rltrials.storage.stats import PairedComparison, Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot

MAX_COLUMNS = 3


@score_figure(
    "The baseline and each arm on the same episodes. Each faint line is one episode, averaged over"
    " seeds; the heavy line joins the means, and each dot is one seed's mean.",
    paired=True,
)
def before_after(stats: Stats, palette: Palette) -> Plot:
    from matplotlib.collections import LineCollection

    figure, panels = _panels(stats, style.metric_label(stats, width=28))
    for axes, entry in panels:
        arm, baseline = entry.arm, entry.baseline
        colour = palette[arm].colour
        lines = [[(0, a), (1, b)] for a, b in zip(entry.before, entry.after, strict=True)]
        faint = min(0.4, max(0.03, 12 / len(lines)))
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.5, alpha=faint))
        axes.plot([0, 1], [np.mean(entry.before), np.mean(entry.after)], c=colour, lw=2)
        for position, name in ((-0.2, baseline), (1.2, arm)):
            failed = set(map(str, stats.arms[name].failed))
            seeds = [s for seed, s in stats.arms[name].scores.items() if seed not in failed]
            style.seed_dots(axes, position + style.jitter(len(seeds), 0.26), seeds, palette[name])
        axes.set_xlim(-0.42, 1.42)
        axes.set_xticks([0, 1], ["baseline", "trained"], fontsize=6.5)
    figure.supxlabel(style.wrap(f"Same episodes; baseline: {stats.paired_baseline}", 48), size=8)
    return figure


@score_figure(
    "Each arm's score minus the baseline's on the same episode, sorted. Bars are averages over "
    "seeds, dots are single seeds, and the dashed line is the mean difference.",
    paired=True,
)
def sorted_differences(stats: Stats, palette: Palette) -> Plot:
    label = style.metric_label(stats, "{} minus baseline", 28)
    figure, panels = _panels(stats, label)
    for axes, entry in panels:
        colour = palette[entry.arm].colour
        differences = np.subtract(entry.after, entry.before)
        order = np.argsort(differences, kind="stable")
        ranks = np.arange(1, len(order) + 1)
        if len(order) <= 60:
            axes.bar(ranks, differences[order], color=colour, alpha=0.55, lw=0)
        else:  # Bars this thin would shimmer.
            edges = np.arange(len(order) + 1) + 0.5
            axes.stairs(differences[order], edges, fill=True, color=colour, alpha=0.55)
        seeds = (np.reshape(entry.after_by_seed, (-1, len(order))) - entry.before)[:, order]
        axes.plot(
            np.tile(ranks, len(seeds)),
            seeds.ravel(),
            ".",
            ms=3.5 if seeds.size < 200 else 2,
            mew=0,
            color=colour,
            alpha=0.7 if seeds.size < 1000 else 0.25,
            rasterized=seeds.size > 5000,
        )
        axes.use_sticky_edges = False
        axes.axhline(0, color="black", lw=0.6)
        axes.axhline(entry.mean_difference, color="black", lw=0.8, ls="--")
        axes.set_xticks(sorted({1, len(order)}))
    if panels and np.ptp(panels[0][0].get_ylim()) < 1e-12:  # All are zero, but for rounding.
        panels[0][0].set_ylim(-0.05, 0.05)
    text = f"Episodes, sorted; baseline: {stats.paired_baseline}"
    figure.supxlabel(style.wrap(text, 48), size=8)
    return figure


def _panels(stats: Stats, label: str) -> tuple[Plot, list[tuple[Axes, PairedComparison]]]:
    """A titled panel for each arm that has a paired comparison, all on one scale."""
    entries = [entry for entry in stats.paired if entry.baseline == stats.paired_baseline]
    rows = max(1, math.ceil(len(entries) / MAX_COLUMNS))
    columns = max(1, math.ceil(len(entries) / rows))
    titles = [style.wrap(entry.arm, 40 // columns) for entry in entries]
    lines = [title.count("\n") for title in titles]
    wrapped = sum(max(lines[start : start + columns]) for start in range(0, len(lines), columns))
    figure = style.new_figure(1.1 + 1.2 * rows + 0.14 * wrapped)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
        axes.grid(axis="y")
    for axes in grid[len(entries) :]:
        axes.set_axis_off()
    if not entries:
        style.explain_empty(grid[0], "No arm can be paired with a baseline")
    figure.supylabel(label, size=8, multialignment="center")
    return figure, list(zip(grid, entries, strict=False))
