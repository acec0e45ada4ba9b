"""Where checkpoints of format 1 look for the figures that a user's code pickled."""

from rltrials.figures.curve import CurveFigure
from rltrials.figures.metrics import MetricsFigure

__all__ = ["CurveFigure", "MetricsFigure"]
