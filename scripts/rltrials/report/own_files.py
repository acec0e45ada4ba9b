"""Keeps a study from changing the files that a user has put in its folder."""

from os.path import lexists
from pathlib import Path

from rltrials.report.figures.catalog import study_figures
from rltrials.report.ledger import write_ledger
from rltrials.report.own_summaries import OwnSummaries, refuse
from rltrials.storage.manifest import RUN
from rltrials.study.study import Study


def own_summaries(study: Study, exploratory: bool | None = None) -> OwnSummaries:
    paths = study.summaries if exploratory is None else study.paths.summaries(exploratory)
    return OwnSummaries(paths, RUN, study.paths.manifest_lock)


def clips(study: Study) -> list[Path]:
    return [study.summaries.clip(run.arm.name) for run in study.grid.replayed()]


def summary_files(study: Study) -> list[Path]:
    """All that this protocol's jobs write, but the ledger."""
    files = study.summaries
    tables = [study.protocol_file, files.scores, files.episodes, files.stats]
    return [*tables, files.report, *files.figure_files(study_figures(study.grid)), *clips(study)]


def require_room(study: Study) -> None:
    """Snakemake would take a user's file for a finished output, or delete it."""
    strangers = own_summaries(study).strangers(summary_files(study))
    if not study.paths.has_begun():  # From then on these are ours. All other names hold a hash.
        files, paths = study.summaries, study.paths
        jobs = ["scores", "stats", "ledger", "report", "paper", "cards"]
        jobs += [f"figure/{name}" for name in study_figures(study.grid)]
        ledgers = [path for it in (files, paths.summaries()) for path in it.ledgers]
        others = [*ledgers, *map(files.log, jobs), paths.alerts, files.superseded]
        strangers += filter(lexists, dict.fromkeys(others))
    refuse(strangers, "give the plan another `study` or `results`")


def remove_outdated_summaries(study: Study) -> None:
    """Those of another protocol must not pass for this one's, even if it never finishes."""
    own = own_summaries(study)
    own.adopt(summary_files(study))
    if not study.protocol_file.exists():
        own.clear()


def update_ledger(study: Study, exploratory: bool = False) -> None:
    own = own_summaries(study, exploratory)
    with own.writing(*own.paths.ledgers):
        write_ledger(study.paths, exploratory)
