"""What a figure is: a caption, a category, the inputs that it reads, and how it is drawn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from rltrials.api.figures.canvas import MAX_PANELS, Canvas
from rltrials.api.figures.palette import ArmStyle, arm_styles
from rltrials.storage.paths import RunKey
from rltrials.storage.runs import EpisodeResult
from rltrials.storage.stats import Stats
from rltrials.words import listing

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas as pd

Plot: TypeAlias = "matplotlib.figure.Figure"
Input = Literal["scores", "curves", "episodes", "seconds"]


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
    seconds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """This is not public."""

    @property
    def arms(self) -> list[str]:
        """Those to draw. The plan may exclude an arm, and one whose runs failed has no episodes."""
        included = (name for name, arm in self.stats.arms.items() if not arm.excluded)
        return [name for name in included if self.episodes.get(name, True)]

    @property
    def styles(self) -> dict[str, ArmStyle]:
        """By arm, how every figure of the study draws it."""
        return arm_styles(self.stats.arms, self.stats.baselines, self.stats.presentation)

    def label(self, name: str) -> str:
        """What the plan's `labels` call an arm or a task."""
        return self.stats.label(name)

    def legend(self, arms: Iterable[str]) -> dict[str, ArmStyle]:
        """The labels and styles of these arms, for `Canvas.legend`."""
        styles = self.styles
        return {self.label(name): styles[name] for name in arms}


class Figure(ABC):
    """A figure of your own, for the `figures` of an environment or a learner."""

    caption: str
    """What the report and the paper say about it."""
    category: ClassVar[Literal["Scores", "Behaviour", "Training"]] = "Behaviour"
    """Its section of the report."""
    inputs: ClassVar[tuple[Input, ...]] = ()
    """The parts of `FigureData` that it reads: any of `scores`, `curves` and `episodes`."""

    @abstractmethod
    def draw(self, data: FigureData, canvas: Canvas) -> None:
        """Draw on axes from the canvas, which are a new figure's or those of `study.plot`."""

    @property
    def survivors_only(self) -> bool:
        """Whether it shows what runs played, and so nothing of a run after its failure."""
        return bool(self.inputs)

    def notes(self, stats: Stats) -> Iterable[str]:
        """Sentences on these results that follow the caption."""
        return []

    def describe(self, stats: Stats) -> str:
        """The whole caption, with all that a reader must know about the data."""
        added = " ".join([*self.notes(stats), *self._caveats(stats)])
        # In a caption, backticks mark code. In a label they do not.
        return f"{self.caption} {added.replace('`', chr(0x2018))}".strip()

    def _caveats(self, stats: Stats) -> Iterator[str]:
        arms = {stats.label(name): arm for name, arm in stats.arms.items()}
        if failed := [f"{arm.failed_runs} of {name}" for name, arm in arms.items() if arm.failed]:
            fate = "left out after they failed" if self.survivors_only else "scored at the floor"
            yield f"Failed runs ({', '.join(failed)}) are {fate}."
        for source, form in (
            ("self_reported", "The scores of {} are self-reported."),
            ("imported", "The scores of {} were not measured here."),
        ):
            if names := [name for name, arm in arms.items() if arm.source == source]:
                yield form.format("all arms" if len(names) == len(arms) > 1 else listing(names))
        if excluded := [name for name, arm in arms.items() if arm.excluded]:
            yield f"Left out as unstable: {', '.join(excluded)}."
        if stats.registration == "exploratory":
            yield "The results are exploratory."


class EpisodeFigure(Figure):
    """A figure of the final policies' episodes, with those of all tasks pooled."""

    inputs = ("episodes",)

    def notes(self, stats: Stats) -> Iterable[str]:
        count = len(stats.pooled_tasks)
        return [f"It shows {count} tasks together."] if count > 1 else []


def first_panels(count: int, noun: str) -> list[str]:
    """What a caption says if a page has no room for a panel of each."""
    note = f"A page holds only the first {MAX_PANELS} of the {count} {noun}."
    return [note] if count > MAX_PANELS else []
