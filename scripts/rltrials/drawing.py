"""The public names for a figure of your own, in the style of the standard ones."""

from rltrials.api.figures.base import EpisodeFigure, Figure, FigureData
from rltrials.api.figures.palette import ArmStyle
from rltrials.api.figures.style import (
    add_legend,
    explain_empty,
    heatmap_colours,
    labelled_rows,
    new_figure,
    seed_dots,
    wrap,
)

__all__ = [
    "ArmStyle",
    "EpisodeFigure",
    "Figure",
    "FigureData",
    "add_legend",
    "explain_empty",
    "heatmap_colours",
    "labelled_rows",
    "new_figure",
    "seed_dots",
    "wrap",
]
