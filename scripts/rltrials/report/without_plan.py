"""The statistics, the figures, the report and the paper's files of scores from elsewhere."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from rltrials.analysis.design import Design
from rltrials.api.figures.base import Figure, FigureData
from rltrials.api.settings.base import digest
from rltrials.errors import warn
from rltrials.importers.files import readable
from rltrials.report.figures.render import save_figure
from rltrials.report.figures.standard import STANDARD_FIGURES
from rltrials.report.figures.tasks import TaskCurves
from rltrials.report.html import write_page
from rltrials.report.own_summaries import OwnSummaries, refuse
from rltrials.report.paper.documents import write_analysis_paper
from rltrials.storage.manifest import ANALYZE, require_outside_studies, sync_folder
from rltrials.storage.paths import SummaryPaths, folder_name
from rltrials.storage.stats import Stats


def write_analysis(
    summaries: SummaryPaths, design: Design, stats: Stats, command: Sequence[str], draw: bool
) -> None:
    """Takes the place of any earlier analysis. Without `draw`, there is only stats.json."""
    figures: dict[str, Figure] = {
        name: figure
        for name, figure in STANDARD_FIGURES.items()
        if stats.paired or not figure.paired
    }
    figures |= {"task_curves": TaskCurves()} if len(stats.tasks) > 1 else {}
    wanted = [summaries.stats]
    wanted += [summaries.report, *summaries.figure_files(figures)] if draw else []
    require_outside_studies(summaries.folder)
    own = OwnSummaries(summaries, ANALYZE)
    refuse(own.strangers(wanted), "choose another --out")
    own.adopt(wanted)
    own.clear()
    with own.writing(*wanted):
        stats.write(summaries.stats)
        if draw:
            _draw(summaries, design, stats, figures, command)


def _draw(
    summaries: SummaryPaths,
    design: Design,
    stats: Stats,
    figures: dict[str, Figure],
    command: Sequence[str],
) -> None:
    for name, figure in figures.items():
        save_figure(figure, FigureData(stats), summaries, name)
    name = folder_name(readable(summaries.folder.resolve().name)) or "analysis"
    write_page(summaries, design, stats, figures, name, command)
    with tempfile.TemporaryDirectory() as scratch:
        write_analysis_paper(summaries, design, stats, figures, name, Path(scratch))
        for warning in sync_folder(
            Path(scratch), summaries.paper, name, digest(stats.model_dump())
        ):
            warn(warning)
