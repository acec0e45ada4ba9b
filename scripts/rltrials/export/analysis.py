"""The figures, the report and the paper's files of scores from elsewhere."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from rltrials.analysis.design import Design
from rltrials.errors import warn
from rltrials.export.manifest import sync_folder
from rltrials.export.paper.documents import write_analysis_paper
from rltrials.figures.base import Figure, FigureData
from rltrials.figures.render import save_figure
from rltrials.figures.standard import STANDARD_FIGURES
from rltrials.figures.tasks import TaskCurves
from rltrials.importers.files import readable
from rltrials.reporting.report import write_page
from rltrials.settings.base import digest
from rltrials.storage.paths import FIGURE_FORMATS, SummaryPaths, folder_name
from rltrials.storage.stats import Stats


def write_analysis(
    summaries: SummaryPaths, design: Design, stats: Stats, command: Sequence[str]
) -> None:
    known: dict[str, Figure] = {**STANDARD_FIGURES, "task_curves": TaskCurves()}
    unwanted = {
        name for name, figure in STANDARD_FIGURES.items() if figure.paired and not stats.paired
    }
    unwanted |= {"task_curves"} if len(stats.tasks) == 1 else set()
    figures = {name: figure for name, figure in known.items() if name not in unwanted}
    for name, figure in figures.items():
        save_figure(figure, FigureData(stats), summaries, name)
    for name in unwanted:  # One left by an earlier analysis would pass for part of this one.
        for suffix in FIGURE_FORMATS:
            summaries.figure(name, suffix).unlink(missing_ok=True)

    name = folder_name(readable(summaries.folder.resolve().name)) or "analysis"
    write_page(summaries, design, stats, figures, name, command)
    with tempfile.TemporaryDirectory() as scratch:
        write_analysis_paper(summaries, design, stats, figures, name, Path(scratch))
        for warning in sync_folder(
            Path(scratch), summaries.paper, name, digest(stats.model_dump())
        ):
            warn(warning)
