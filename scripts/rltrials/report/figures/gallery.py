"""The figures of finished results, drawn on request and without any of the study's code."""

from dataclasses import dataclass
from typing import Any

from rltrials.api.figures.base import Figure, FigureData, Plot
from rltrials.errors import UserError, suggest
from rltrials.report.figures.catalog import score_figures
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.stats import Stats


@dataclass(frozen=True)
class Gallery:
    stats: Stats
    files: SummaryPaths | None = None
    """None for statistics that are only in memory."""

    @property
    def figures(self) -> dict[str, Figure]:
        """By name, in the report's order."""
        stats = self.stats
        factors = any(arm.levels for arm in stats.arms.values())
        return score_figures(bool(stats.paired), len(stats.tasks) > 1, factors)

    def plot(self, name: str, ax: Any = None) -> Plot:
        """On `ax`, which is an array of axes for several panels, or else in a new figure."""
        from rltrials.report.figures.render import render

        if name not in self.figures:
            raise UserError(f"There is no figure {name!r}. {suggest(name, self.figures)}")
        return render(self.figures[name], FigureData(self.stats))
