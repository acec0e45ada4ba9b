"""The cheap jobs, which turn what runs left behind into tables, figures, a report and exports."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from rltrials.analysis.evaluations import find_copies, read_evaluations
from rltrials.analysis.score_tables import episode_rows, score_rows
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.api.settings.base import digest
from rltrials.errors import warn
from rltrials.jobs.train import keep_to_winner
from rltrials.report.contents import Contents
from rltrials.report.figures.catalog import figure_data, study_figures
from rltrials.report.own_files import clips, own_summaries, update_ledger
from rltrials.report.paper.destination import destination, paper_name
from rltrials.report.text.wording import look_cell
from rltrials.storage.attempts import RESULT_JOBS, read_attempts
from rltrials.storage.escaping import csv_text
from rltrials.storage.files import write_text
from rltrials.storage.manifest import sync_folder
from rltrials.storage.plans import file_hashes
from rltrials.study.other_results import record_other_results, recorded_results
from rltrials.study.study import Study


def scores(study: Study) -> None:
    paths, files = study.paths, study.summaries
    for run in study.looks.runs():
        if run.paths.tuned.exists():
            keep_to_winner(study.grid.searches[run.arm.name], run)
    record_other_results(study.grid)
    inputs = SummaryInputs.of(study)
    inputs.other_results = recorded_results(paths)
    evaluated = read_evaluations(inputs, paths)
    inputs.same_runs = find_copies(evaluated, paths)
    with own_summaries(study).writing(files.scores, files.episodes, study.protocol_file):
        write_text(files.scores, csv_text(score_rows(inputs, evaluated)))
        write_text(files.episodes, csv_text(episode_rows(inputs, evaluated)))
        tables = file_hashes(paths, [files.scores, files.episodes])
        inputs.basis = digest([study.protocol_key, *tables.values()])
        inputs.files = tables | file_hashes(paths, _sources(study, inputs))
        inputs.write(study.protocol_file)


def _sources(study: Study, inputs: SummaryInputs) -> Iterator[Path]:
    """The files that the verdicts and the disclosures rest on."""
    paths, key = study.paths, inputs.evaluation_key
    for run in map(paths.run, inputs.runs):
        yield run.evaluation(key)
        yield from filter(Path.exists, (run.tuned, run.failure, run.evaluation_failure(key)))
    yield from (paths.folder / name for name in inputs.looks)
    for search in study.grid.searches.values():
        yield from (*search.files(range(search.tuning.trials)), search.winner_file)
    for attempt in read_attempts(paths):
        if attempt.job in RESULT_JOBS and attempt.status != "running":
            yield paths.run(attempt.run).attempt(attempt.job, attempt.attempt)


def stats(study: Study) -> None:
    from rltrials.analysis.summaries import Summaries

    inputs = SummaryInputs.read(study.protocol_file)
    with own_summaries(study).writing(study.summaries.stats):
        Summaries(inputs, study.paths).stats().write(study.summaries.stats)


def figure(study: Study, name: str) -> None:
    from rltrials.report.figures.render import save_figure

    figure = study_figures(study.grid)[name]
    with own_summaries(study).writing(*study.summaries.figure_files([name])):
        save_figure(figure, figure_data(study, figure), study.summaries, name)


def ledger(study: Study) -> None:
    update_ledger(study, study.plan.exploratory)


def report(study: Study) -> None:
    from rltrials.report.html import write_report

    own = own_summaries(study)
    own.remove(*(path for path in own.listed() if path.parent == own.paths.clips))
    with own.writing(own.paths.report, *clips(study)):
        write_report(Contents.of(study))


def paper(study: Study) -> None:
    from rltrials.report.paper.documents import write_paper

    copy, write = destination(study), partial(write_paper, Contents.of(study))
    _deliver(study, write, study.summaries.paper, *([copy] if copy else []))


def cards(study: Study) -> None:
    from rltrials.report.cards import write_cards

    _deliver(study, partial(write_cards, study), study.summaries.cards)


def _deliver(study: Study, write: Callable[[Path], None], *targets: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        for target in targets:
            for warning in sync_folder(
                Path(scratch), target, paper_name(study), study.protocol_key
            ):
                warn(warning)
            print(f"Wrote {target}", file=sys.stderr)


def look(study: Study, target: str) -> None:
    """A decision that was once stored is never taken again."""
    from rltrials.analysis.summaries import Summaries

    number, looks = int(target), study.looks
    if looks.file(number).exists():
        return
    summaries = Summaries(SummaryInputs.of(study, number), study.paths)
    decided = summaries.look(summaries.corrected(looks.taken(number - 1)))
    looks.require_standing(decided)
    decided.write(looks.file(number))
    decisions = "; ".join(
        f"{entry.name}: {look_cell(decision)}"
        for entry, decision in zip(decided.comparisons, decided.decisions, strict=True)
        if decision.look == number or decision.status == "decided"
    )
    print(f"Look {number} ({len(decided.seeds)} seeds). {decisions}.", file=sys.stderr)
