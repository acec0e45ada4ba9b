"""What a figure is: a caption, a category, the inputs that it reads, and how it is drawn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from rltrials.storage.paths import RunKey
from rltrials.storage.runs import EpisodeResult
from rltrials.storage.stats import Stats

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas as pd

Plot: TypeAlias = "matplotlib.figure.Figure"


@dataclass
class FigureData:
    """The statistics, and those other inputs that the figure names."""

    stats: Stats
    scores: pd.DataFrame | None = None
    """The rows of scores.csv."""
    curves: Mapping[RunKey, Sequence[Mapping[str, float]]] = field(default_factory=dict)
    episodes: Mapping[str, Sequence[EpisodeResult]] = field(default_factory=dict)
    """The evaluation episodes of the final policies, by arm."""

    @property
    def arms(self) -> list[str]:
        """Those to draw. The plan may exclude an arm, and one whose runs failed has no episodes."""
        included = (name for name, arm in self.stats.arms.items() if not arm.excluded)
        return [name for name in included if self.episodes.get(name, True)]


class Figure(ABC):
    caption: str
    category: ClassVar[Literal["Scores", "Behaviour", "Training"]] = "Behaviour"
    """Its section of the report."""
    inputs: ClassVar[tuple[Literal["scores", "curves", "episodes"], ...]] = ()
    """What it reads besides the statistics."""

    @abstractmethod
    def draw(self, data: FigureData) -> Plot: ...

    @property
    def survivors_only(self) -> bool:
        """Whether it shows what runs played, and so nothing of a run after its failure."""
        return bool(self.inputs)

    def notes(self, stats: Stats) -> list[str]:
        """What a reader must know about the data. It is printed above the figure."""
        return []


class EpisodeFigure(Figure):
    """A figure of the final policies' episodes, with those of all tasks pooled."""

    inputs = ("episodes",)

    def notes(self, stats: Stats) -> list[str]:
        return [f"{len(stats.tasks)} tasks together"] if len(stats.tasks) > 1 else []
