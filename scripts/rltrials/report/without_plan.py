"""The statistics, the figures, the report and the paper's files, where no plan is at hand."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rltrials.analysis.design import Design
from rltrials.api.figures.base import FigureData
from rltrials.api.settings.base import digest
from rltrials.errors import UserError, warn
from rltrials.importers.files import readable
from rltrials.report.contents import Contents
from rltrials.report.figures.catalog import stats_figures
from rltrials.report.figures.gallery import Gallery
from rltrials.report.figures.render import save_figure
from rltrials.report.html import write_report
from rltrials.report.own_files import OwnSummaries, refuse
from rltrials.report.paper.documents import write_paper
from rltrials.storage.files import write_bytes
from rltrials.storage.manifest import ANALYZE, Manifest, require_outside_studies, sync_folder
from rltrials.storage.paths import SummaryPaths, folder_name, glob
from rltrials.storage.presentation import Presentation
from rltrials.storage.stats import Stats


def write_analysis(
    summaries: SummaryPaths, design: Design, stats: Stats, command: Sequence[str], draw: bool
) -> None:
    """Takes the place of any earlier analysis. Without `draw`, there is only stats.json."""
    figures = stats_figures(stats)
    is_styled = stats.presentation != Presentation()
    wanted = [summaries.stats, *([summaries.presentation] if is_styled else [])]
    if draw:
        wanted += [summaries.report, *summaries.figure_files(figures)]
    with _replacing(summaries, wanted):
        stats.write(summaries.stats)
        if is_styled:
            stats.presentation.write(summaries.presentation)
        if draw:
            name = folder_name(readable(summaries.folder.resolve().name)) or "analysis"
            contents = Contents(name, summaries, design, stats, figures, command)
            for stem, figure in figures.items():
                save_figure(figure, FigureData(stats), summaries, stem)
            write_report(contents)
            _deliver_paper(contents.name, summaries, stats, partial(write_paper, contents))


def copy_summaries(
    source: SummaryPaths, target: SummaryPaths, stats: Stats, design: Design | None
) -> None:
    """Those of a study, or with no `design` those of an analysis.

    If the study has no files for a paper, it gets those that need none of the plan's code.
    """
    names = [svg.stem for svg in glob(source.figure("*", "svg"))]
    copies = {
        copy: file
        for file, copy in zip(
            *(
                [it.stats, it.presentation, it.report, *it.figure_files(names)]
                for it in (source, target)
            ),
            strict=True,
        )
        if _is_within(file, source)
    }
    paper = Manifest.of(source.paper)
    exported = [name for name in paper.files if _is_within(source.paper / name, source)]
    current = paper.protocol and (not design or source.protocol(paper.protocol).exists())
    name = paper.owner or folder_name(readable(source.folder.name))

    def fill(folder: Path) -> None:
        if design and not current:
            gallery = Gallery(stats, source)
            drawn = {n: it for n, it in gallery.figures.items() if n in names}
            write_paper(Contents(name, target, design, gallery.shown, drawn, ()), folder)
            return
        for relative in exported:
            write_bytes(folder / relative, (source.paper / relative).read_bytes())

    with _replacing(target, list(copies)):
        for copy, file in copies.items():
            write_bytes(copy, file.read_bytes())
        _deliver_paper(name, target, stats, fill)


def _is_within(file: Path, source: SummaryPaths) -> bool:
    """A link or a name in a stranger's study must not bring another file into a paper."""
    return file.is_file() and file.resolve() == source.folder.resolve() / file.relative_to(
        source.folder
    )


@contextmanager
def _replacing(summaries: SummaryPaths, wanted: Sequence[Path]) -> Iterator[None]:
    """In place of what was written there before, and of nothing else."""
    try:
        require_outside_studies(summaries.folder)
        own = OwnSummaries(summaries, ANALYZE)
        refuse(own.strangers(wanted), "choose another folder")
        own.adopt(wanted)
        own.clear()
        with own.writing(*wanted):
            yield
    except OSError as error:
        raise UserError(
            f"Cannot write to {summaries.folder}: {error.strerror}. Choose another folder."
        ) from None


def _deliver_paper(
    name: str, summaries: SummaryPaths, stats: Stats, fill: Callable[[Path], None]
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch))
        key = digest(stats.model_dump())
        for warning in sync_folder(Path(scratch), summaries.paper, name, key):
            warn(warning)
