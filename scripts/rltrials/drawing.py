"""The public names for a figure of your own, in the style of the standard ones."""

from rltrials.api.figures.base import EpisodeFigure, Figure, FigureData
from rltrials.api.figures.canvas import Canvas
from rltrials.api.figures.marks import explain_empty, heatmap_colours, seed_dots, wrap
from rltrials.api.figures.palette import ArmStyle

__all__ = [
    "ArmStyle",
    "Canvas",
    "EpisodeFigure",
    "Figure",
    "FigureData",
    "explain_empty",
    "heatmap_colours",
    "seed_dots",
    "wrap",
]
