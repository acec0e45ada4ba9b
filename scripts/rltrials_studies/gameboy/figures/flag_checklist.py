"""How often the final policies gained each flag."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rltrials import drawing
from rltrials.drawing import EpisodeFigure, FigureData

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Plot


@dataclass(frozen=True)
class FlagChecklist(EpisodeFigure):
    items: tuple[str, ...]
    """The names of the flags."""

    caption = (
        "How often the final policies gained each flag, over all seeds and evaluation "
        "episodes. A flag that the start state already holds cannot be gained."
    )

    def draw(self, data: FigureData) -> Plot:
        """A row for each flag and a column for each arm, shaded in the arm's colour."""
        arms = data.arms
        palette = data.styles
        labels = [drawing.wrap(flag.replace("_", " "), 20) for flag in self.items]
        figure, axes = drawing.labelled_rows(labels, 0.18)
        shares = np.array(
            [[_share(data.episodes[name], flag) for name in arms] for flag in self.items]
        )
        columns = zip(arms, shares.T, strict=True)
        cells = np.stack(
            [drawing.heatmap_colours(palette[name], column) for name, column in columns], axis=1
        )
        edges = [np.arange(count + 1) - 0.5 for count in (len(arms), len(labels))]
        axes.pcolormesh(*edges, cells, edgecolors="white", linewidth=0.5)
        size = 7 if len(arms) <= 7 else 6
        for (row, column), share in np.ndenumerate(shares):
            dark = cells[row, column] @ (0.3, 0.59, 0.11) < 0.5
            ink = "white" if dark else "black" if share else "#777777"
            axes.text(column, row, _percent(share), ha="center", va="center", size=size, color=ink)
        upright = len(arms) * (max(map(len, arms)) + 1) > 38
        names = [drawing.wrap(name, max(20, int(len(name) / 1.5))) for name in arms]
        axes.set_xticks(
            range(len(arms)), names, rotation=90 if upright else 0, size=size, linespacing=0.9
        )
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.grid(False)
        axes.set_xlabel("Episodes that gained the flag (%)")
        if upright:
            longest = max(len(line) for name in names for line in name.splitlines())
            figure.set_figheight(figure.get_figheight() + 0.055 * longest)
        return figure


def _share(episodes: Sequence[Any], flag: str) -> float:
    gained = [flag in (episode.details or {}).get("flags", {}) for episode in episodes]
    return sum(gained) / len(episodes)


def _percent(share: float) -> str:
    """Rounding makes no rare thing 0, and no common thing 100."""
    return "<1" if 0 < share < 0.01 else str(min(round(100 * share), 100 if share == 1 else 99))
