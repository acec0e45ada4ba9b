"""The figures that a component may ask for, beside the standard ones."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class CurveFigure:
    """A figure of one column of the training curves."""

    column: str
    label: str
    caption: str


@dataclass(frozen=True)
class MetricsFigure:
    """A figure of the final scores on several metrics that share a unit."""

    metrics: tuple[str, ...]
    label: str
    caption: str


@dataclass(frozen=True)
class RaceFigure:
    """The share of the final episodes that have reached each event, step by step."""

    events: Mapping[str, str]
    """A title for each metric that is a time to an event."""
    caption: str


@dataclass(frozen=True)
class ChecklistFigure:
    """The share of the final episodes whose `details[detail]` holds each item."""

    detail: str
    items: tuple[str, ...]
    label: str
    caption: str


@dataclass(frozen=True)
class MapFigure:
    """Where the final episodes went. `details[detail]` gives each map's squares as `x,y x,y`."""

    detail: str
    caption: str


EpisodeFigure = RaceFigure | ChecklistFigure | MapFigure
Figure = CurveFigure | MetricsFigure | EpisodeFigure
