"""Puts right what a copy of a study's folder spoils, and finds what times cannot show."""

import os
import time
from contextlib import suppress
from itertools import chain, count

from rltrials.errors import UserError, warn_once
from rltrials.report.html import is_page_of
from rltrials.report.own_files import own_summaries
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.paths import StudyPaths
from rltrials.storage.plans import ProtocolRecord, changed_files
from rltrials.storage.stats import Stats
from rltrials.study.study import Study

CLOCK_SKEW_SECONDS = 60


def reset_future_times(study: Study) -> None:
    """A zip file from another time zone has them, and Snakemake fails a job with such an input."""
    now = time.time()
    for path in chain(study.paths.job_outputs(), own_summaries(study).listed()):
        with suppress(OSError):
            if path.stat().st_mtime > now + CLOCK_SKEW_SECONDS:
                os.utime(path, (now, now))


def complete_ledger(paths: StudyPaths) -> None:
    """Enter the attempts of runs that were copied in by themselves, which show when they began."""
    strays = []
    for file in paths.own_attempt_files():
        entry = paths.run(paths.relative(file.parents[1])).attempt("*", "*").with_name(file.name)
        if not (entry.exists() and entry.read_bytes() == file.read_bytes()):
            strays.append(Attempt.read(file))
    known = {(attempt.job, attempt.started) for attempt in read_attempts(paths)} if strays else ()
    for attempt in sorted(strays, key=lambda attempt: attempt.started):
        if (attempt.job, attempt.started) not in known:
            run = paths.run(attempt.run)
            attempt.attempt = next(n for n in count(1) if not run.attempt(attempt.job, n).exists())
            attempt.write(run.attempt(attempt.job, attempt.attempt))


def outdated_rule(study: Study) -> str | None:
    """The first rule whose output no longer follows from the evaluations, whatever its time."""
    files = study.summaries
    if not study.protocol_file.exists():
        return "scores"
    if study.registration and not study.paths.registration.exists():
        return "scores"  # Only a workflow that has a job to do puts it back.
    try:
        record = ProtocolRecord.read(study.protocol_file)
        stats = Stats.read(files.stats) if files.stats.exists() else None
    except UserError as error:
        warn_once(f"The summaries are made again from the evaluations. {error}")
        return "scores"
    changed = [path for path, _ in changed_files(study.paths, record)]
    for path in (files.scores, files.episodes):
        if path in changed and path.exists():
            warn_once(f"{path} was edited, so it is made again from the evaluations.")
    if changed or (stats and stats.basis != record.basis):
        return "scores"
    if stats and files.report.exists() and not is_page_of(files.report, stats.sha256):
        return "report"
    return None
