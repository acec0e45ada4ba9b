"""How soon the final policies reached each milestone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rltrials import drawing
from rltrials.drawing import EpisodeFigure, FigureData

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Plot


@dataclass(frozen=True)
class MilestoneRace(EpisodeFigure):
    events: Mapping[str, str]
    """A title for each metric that is the time to a milestone."""

    caption = (
        "The share of the final policies' evaluation episodes, over all seeds, that had "
        "reached each milestone by each step."
    )

    def draw(self, data: FigureData) -> Plot:
        """A panel for each milestone, and in it a rising line for each arm."""
        from matplotlib.ticker import EngFormatter, PercentFormatter

        arms = data.arms
        palette = data.styles
        columns = 3 if len(self.events) > 8 else min(len(self.events), 2)
        rows = math.ceil(len(self.events) / columns)
        figure = drawing.new_figure(0.7 + rows * (1.7, 1.15, 1.15)[columns - 1])
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        end = max(each.metrics["length"] or 0 for name in arms for each in data.episodes[name])
        for axes, (metric, title) in zip(panels, self.events.items(), strict=False):
            for place, name in enumerate(arms):
                times = [episode.metrics.get(metric) for episode in data.episodes[name]]
                reached = np.sort([time for time in times if time is not None])
                steps = np.unique([0, *reached, end])
                # Staggered, so that arms that lie on one line all show.
                marked = end * (np.arange(2) + (place + 0.5) / len(arms)) / 2
                shares, marked_shares = (
                    np.searchsorted(reached, at, side="right") / len(times)
                    for at in (steps, marked)
                )
                look = palette[name]
                axes.step(steps, shares, where="post", c=look.colour, ls=look.line, lw=1)
                drawing.seed_dots(axes, marked, marked_shares, look)
            axes.set_title(drawing.wrap(title, 42 // columns), size=7, pad=3)
            axes.set(xlim=(0, end), ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.locator_params(axis="x", nbins=6 - columns, integer=True, steps=[1, 2, 5, 10])
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(axis="y")
        for axes in panels[len(self.events) :]:
            axes.set_axis_off()
        for axes in panels[len(self.events) - columns : len(self.events)]:
            axes.set_xlabel("Episode step")
        figure.supylabel("Episodes that reached it", size=8)
        drawing.add_legend(figure, palette, arms)
        return figure
