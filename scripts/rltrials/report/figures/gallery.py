"""The figures of finished results, drawn on request and without any of the study's code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.api.figures.base import Figure, FigureData, Plot
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.figures.metrics import MetricsFigure
from rltrials.errors import UserError, suggest
from rltrials.report.figures.catalog import stats_figures, stored_data
from rltrials.report.figures.curves import TrainingTime
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths, SummaryPaths
from rltrials.storage.presentation import Presentation
from rltrials.storage.stats import Stats


@dataclass(frozen=True)
class Gallery:
    stats: Stats
    files: SummaryPaths | None = None
    """None for statistics that are only in memory."""

    @cached_property
    def shown(self) -> Stats:
        """With the presentation that was stored beside them, unless they were given one."""
        file = self.files and self.files.presentation
        if file and file.exists() and self.stats.presentation == Presentation():
            return self.stats.shown(Presentation.read(file))
        return self.stats

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """By name, in the report's order."""
        figures = stats_figures(self.shown)
        if self._runs:
            figures["training_time"] = TrainingTime()
            for name, it in self.shown.presentation.declared.items():
                if it.column is not None:
                    figures[name] = CurveFigure(it.column, it.label, it.caption)
                elif it.metrics:
                    figures[name] = MetricsFigure(it.metrics, it.label, it.caption)
        return figures

    def caption(self, name: str) -> str:
        return self._figure(name).describe(self.shown)

    def plot(self, name: str, ax: Any = None) -> Plot:
        """On `ax`, which is an array of axes for several panels, or else in a new figure.

        Given axes keep the caller's fonts and style, and take the plan's labels and colours.
        """
        from rltrials.report.figures.render import in_style, render

        figure, data = self._figure(name), FigureData(self.shown)
        if self.files and figure.inputs:
            try:
                data = stored_data(figure, self.shown, self.files, self._runs)
            except FileNotFoundError as error:
                raise UserError(
                    f"The figure {name} needs {error.filename}, which is missing."
                ) from None
        if ax is not None:
            return render(figure, data, ax)
        with in_style(figure, data) as plot:
            plot.draw_without_rendering()  # Ticks take their style when they are first drawn.
            return plot

    def _figure(self, name: str) -> Figure:
        if name in self.figures:
            return self.figures[name]
        if self.files and name in self.shown.presentation.declared:
            raise UserError(
                f"The study's own code draws {name}, and reading results runs none of that. The "
                f"figure is in {self.files.figure(name, 'pdf')}."
            )
        raise UserError(f"There is no figure {name!r}. {suggest(name, self.figures)}")

    @cached_property
    def _runs(self) -> dict[RunKey, RunPaths]:
        """The trained ones. Scores from elsewhere have none."""
        if not (self.files and (protocols := self.files.protocols())):
            return {}
        folder = self.files.folder
        paths = StudyPaths(folder if StudyPaths(folder).has_begun() else folder.parent)
        runs = SummaryInputs.read(protocols[0]).scored_runs()
        return {run.key: paths.run(run.name) for run in runs if run.name.startswith("runs/")}
