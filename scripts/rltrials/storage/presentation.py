"""The content of presentation.json: how results are named and drawn. No number depends on it."""

from typing import Literal

from pydantic import Field

from rltrials.storage.records import Fields, Record

Band = Literal["interval", "standard_error", "standard_deviation", "seeds", "none"]


class DeclaredFigure(Fields):
    """One of an environment or a learner. With neither of the last two, their code draws it."""

    caption: str
    label: str = ""
    column: str | None = None
    metrics: tuple[str, ...] = ()


class Presentation(Record):
    labels: dict[str, str] = Field(default_factory=dict)
    arms: list[str] = Field(default_factory=list)
    tasks: list[str] = Field(default_factory=list)
    """These two are in the plan's order."""
    baselines: list[str] = Field(default_factory=list)
    """Those of the arms that do not train."""
    full_method: str | None = None
    width: float | None = None
    band: Band = "interval"
    colors: dict[str, str] = Field(default_factory=dict)
    style: dict[str, str] = Field(default_factory=dict)
    """Matplotlib's settings, as a style file has them."""
    declared: dict[str, DeclaredFigure] = Field(default_factory=dict)

    def label(self, name: str) -> str:
        """Of an arm, a task, a factor or a level."""
        return self.labels.get(name, name)
