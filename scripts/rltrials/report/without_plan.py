"""The statistics, the figures, the report and the paper's files of scores from elsewhere."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from rltrials.analysis.design import Design
from rltrials.api.figures.base import FigureData
from rltrials.api.settings.base import digest
from rltrials.errors import warn
from rltrials.importers.files import readable
from rltrials.report.contents import Contents
from rltrials.report.figures.catalog import score_figures
from rltrials.report.figures.render import save_figure
from rltrials.report.html import write_report
from rltrials.report.own_files import OwnSummaries, refuse
from rltrials.report.paper.documents import write_paper
from rltrials.storage.manifest import ANALYZE, require_outside_studies, sync_folder
from rltrials.storage.paths import SummaryPaths, folder_name
from rltrials.storage.stats import Stats


def write_analysis(
    summaries: SummaryPaths, design: Design, stats: Stats, command: Sequence[str], draw: bool
) -> None:
    """Takes the place of any earlier analysis. Without `draw`, there is only stats.json."""
    figures = score_figures(bool(stats.paired), len(stats.tasks) > 1)
    wanted = [summaries.stats]
    if draw:
        wanted += [summaries.report, *summaries.figure_files(figures)]
    require_outside_studies(summaries.folder)
    own = OwnSummaries(summaries, ANALYZE)
    refuse(own.strangers(wanted), "choose another --out")
    own.adopt(wanted)
    own.clear()
    with own.writing(*wanted):
        stats.write(summaries.stats)
        if draw:
            name = folder_name(readable(summaries.folder.resolve().name)) or "analysis"
            _draw(Contents(name, summaries, design, stats, figures, command))


def _draw(contents: Contents) -> None:
    for name, figure in contents.figures.items():
        save_figure(figure, FigureData(contents.stats), contents.files, name)
    write_report(contents)
    key = digest(contents.stats.model_dump())
    with tempfile.TemporaryDirectory() as scratch:
        write_paper(contents, Path(scratch))
        for warning in sync_folder(Path(scratch), contents.files.paper, contents.name, key):
            warn(warning)
