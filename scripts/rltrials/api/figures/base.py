"""What a figure is: a caption, a category, the inputs that it reads, and how it is drawn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from rltrials.api.figures.palette import ArmStyle, arm_styles
from rltrials.storage.paths import RunKey
from rltrials.storage.runs import EpisodeResult
from rltrials.storage.stats import Stats

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas as pd

Plot: TypeAlias = "matplotlib.figure.Figure"


@dataclass
class FigureData:
    """What a figure is drawn from. Only the `inputs` that it names are filled in."""

    stats: Stats
    """This is not public."""
    scores: pd.DataFrame | None = None
    """The rows of scores.csv."""
    curves: Mapping[RunKey, Sequence[Mapping[str, float]]] = field(default_factory=dict)
    """The rows of each training curve, by `(arm, seed, task)`."""
    episodes: Mapping[str, Sequence[EpisodeResult]] = field(default_factory=dict)
    """By arm, the final policies' evaluation episodes, with `seed`, `metrics` and `details`."""

    @property
    def arms(self) -> list[str]:
        """Those to draw. The plan may exclude an arm, and one whose runs failed has no episodes."""
        included = (name for name, arm in self.stats.arms.items() if not arm.excluded)
        return [name for name in included if self.episodes.get(name, True)]

    @property
    def styles(self) -> dict[str, ArmStyle]:
        """By arm, how every figure of the study draws it."""
        return arm_styles(self.stats.arms, self.stats.baselines)


class Figure(ABC):
    """A figure of your own, for the `figures` of an environment or a learner."""

    caption: str
    """What the report and the paper say about it."""
    category: ClassVar[Literal["Scores", "Behaviour", "Training"]] = "Behaviour"
    """Its section of the report."""
    inputs: ClassVar[tuple[Literal["scores", "curves", "episodes"], ...]] = ()
    """The parts of `FigureData` that it reads: any of `scores`, `curves` and `episodes`."""

    @abstractmethod
    def draw(self, data: FigureData) -> Plot:
        """A matplotlib figure, begun with `new_figure` or `labelled_rows`."""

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
        return [f"{len(stats.pooled_tasks)} tasks together"] if len(stats.pooled_tasks) > 1 else []
