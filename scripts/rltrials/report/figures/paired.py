"""The figures that set each arm beside a baseline, episode by episode."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rltrials.api.figures import marks
from rltrials.api.figures.base import FigureData, first_panels
from rltrials.api.figures.canvas import MAX_PANELS, Canvas
from rltrials.report.figures.score_figure import score_figure
from rltrials.report.text.wording import metric_title, pooled_words
from rltrials.storage.stats import PairedComparison, Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _notes(stats: Stats) -> Iterator[str]:
    if stats.paired_baseline:
        yield f"The baseline is {stats.label(stats.paired_baseline)}{pooled_words(stats)}."
    yield from first_panels(len(_entries(stats)), "arms")


@score_figure(
    "The baseline and each arm on the same episodes. Each faint line is one episode, averaged over"
    " seeds; the heavy line joins the means, and each dot is one seed's mean.",
    _notes,
    paired=True,
)
def before_after(data: FigureData, canvas: Canvas) -> None:
    from matplotlib.collections import LineCollection

    stats, palette = data.stats, data.styles
    for axes, entry in _panels(stats, canvas):
        arm, baseline = entry.arm, entry.baseline
        colour = palette[arm].colour
        lines = [[(0, a), (1, b)] for a, b in zip(entry.before, entry.after, strict=True)]
        faint = min(0.4, max(0.03, 12 / len(lines)))
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.5, alpha=faint))
        axes.plot([0, 1], [np.mean(entry.before), np.mean(entry.after)], c=colour, lw=2)
        for position, name in ((-0.2, baseline), (1.2, arm)):
            failed = set(map(str, stats.arms[name].failed))
            seeds = [s for seed, s in stats.arms[name].scores.items() if seed not in failed]
            marks.seed_dots(axes, position + marks.jitter(len(seeds), 0.26), seeds, palette[name])
        axes.set_xlim(-0.42, 1.42)
        axes.set_xticks([0, 1], ["baseline", "trained"])
    canvas.name_axes(y=metric_title(stats))


@score_figure(
    "Each arm's score minus the baseline's on the same episode, sorted. Bars are averages over "
    "seeds, dots are single seeds, and the dashed line is the mean difference.",
    _notes,
    paired=True,
)
def sorted_differences(data: FigureData, canvas: Canvas) -> None:
    palette, panels = data.styles, _panels(data.stats, canvas)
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
    canvas.name_axes("Episodes, sorted", metric_title(data.stats, form="{} minus baseline"))


def _entries(stats: Stats) -> list[PairedComparison]:
    found = {entry.arm: entry for entry in stats.paired if entry.baseline == stats.paired_baseline}
    return [found[name] for name in stats.arms if name in found]


def _panels(stats: Stats, canvas: Canvas) -> list[tuple[Axes, PairedComparison]]:
    """A titled panel for each arm that has a paired comparison, all on one scale."""
    entries = _entries(stats)[:MAX_PANELS]
    panels = canvas.panels([stats.label(entry.arm) for entry in entries] or [""], share_y=True)
    if not entries:
        marks.explain_empty(panels[0], "No arm can be paired with a baseline")
    return list(zip(panels, entries, strict=False))
