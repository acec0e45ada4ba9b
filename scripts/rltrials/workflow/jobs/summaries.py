"""The cheap jobs, which turn what runs left behind into tables, figures, a report and exports."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from rltrials.errors import warn
from rltrials.export.manifest import sync_folder
from rltrials.export.paper.destination import destination, paper_name
from rltrials.plan.checks import comparability_warnings
from rltrials.plan.protocol import protocol
from rltrials.plan.study import Study
from rltrials.reporting.evaluations import read_evaluations
from rltrials.reporting.figures import figure_data, study_figures
from rltrials.reporting.score_tables import episodes_csv, read_score_table, scores_csv
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.ledger import write_ledger
from rltrials.storage.plans import ProtocolRecord, RegistrationSummary


def scores(study: Study) -> None:
    grid, runs = study.grid, study.looks.runs()
    evaluated = read_evaluations(grid, runs)
    write_text(study.summaries.scores, scores_csv(grid, evaluated))
    write_text(study.summaries.episodes, episodes_csv(grid, evaluated))
    names = [run.name for run in runs]
    ProtocolRecord(protocol=protocol(grid), runs=names).write(study.protocol_file)


def stats(study: Study) -> None:
    from rltrials.analysis.design import Design
    from rltrials.analysis.logs import imported_rows
    from rltrials.analysis.scores import ScoreTable
    from rltrials.analysis.stats import summarise

    folder = study.summaries
    design = Design.of(study)
    scores, episodes = (
        ScoreTable.from_study(read_score_table(path), path)
        for path in (folder.scores, folder.episodes)
    )
    content = summarise(scores, episodes, design, study.looks.taken())
    content.warnings += comparability_warnings(study.grid)
    for arm in study.grid.imported.values():
        content.warnings += imported_rows(arm).warnings
    content.registered = _registered(study)
    content.write(folder.stats)


def figure(study: Study, name: str) -> None:
    from rltrials.figures.render import save_figure

    figure = study_figures(study.grid)[name]
    save_figure(figure, figure_data(study, figure), study.summaries, name)


def ledger(study: Study) -> None:
    write_ledger(study.paths, study.plan.exploratory)


def report(study: Study) -> None:
    from rltrials.reporting.report import write_report

    write_report(study)


def _registered(study: Study) -> RegistrationSummary | None:
    """The registration without its protocols, checked against when these runs really began."""
    if study.registration is None:
        return None
    summary = RegistrationSummary.model_validate(study.registration.model_dump())
    attempts = [a for a in read_attempts(study.paths) if a.run in study.grid.runs]
    for entry in (summary, *summary.deviations):
        # The results may have been in a folder that `register` was not told about.
        entry.results_existed |= any(attempt.started_utc < entry.time_utc for attempt in attempts)
    return summary


def paper(study: Study) -> None:
    from rltrials.export.paper.documents import write_paper

    copy = destination(study)
    _deliver(study, write_paper, study.summaries.paper, *([copy] if copy else []))


def cards(study: Study) -> None:
    from rltrials.export.model_card import write_cards

    _deliver(study, write_cards, study.summaries.cards)


def _deliver(study: Study, write: Callable[[Study, Path], None], *targets: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write(study, Path(scratch))
        for target in targets:
            for warning in sync_folder(
                Path(scratch), target, paper_name(study), study.protocol_key
            ):
                warn(warning)
            print(f"Wrote {target}", file=sys.stderr)
