"""Keeps finished work finished, however a study's folder was copied.

Snakemake goes by modification times, and deletes an output before it repeats a job.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path

from rltrials.analysis.evaluations import require_own
from rltrials.errors import UserError, warn_once
from rltrials.report.html import is_page_of
from rltrials.report.own_files import own_summaries
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import write_bytes
from rltrials.storage.paths import PREPARED, StudyPaths
from rltrials.storage.plans import ProtocolRecord
from rltrials.storage.records import hidden_copy, keep_copy
from rltrials.storage.runs import EvaluationRecord, ReplayRecord, TrainedRecord, TrialRecord
from rltrials.storage.stats import Look, Stats
from rltrials.storage.summary_files import changed_files
from rltrials.study.runs import Run
from rltrials.study.study import Study

CLOCK_SKEW_NS = 60 * 10**9


def order_times(study: Study) -> None:
    """Date no input after the finished work that was made from it, and nothing in the future.

    Git and zip files keep no order of times. Paths hold hashes, so times decide no result.
    """
    needs = dict(_needs(study))
    needs |= {path: [] for path in own_summaries(study).listed()}
    now, latest = time.time_ns(), dict[Path, int]()
    for path in reversed(list(TopologicalSorter(needs).static_order())):
        limit = latest.get(path)
        with suppress(FileNotFoundError):
            stamp = path.stat().st_mtime_ns
            wanted = now if stamp > now + CLOCK_SKEW_NS else stamp
            limit = wanted if limit is None else min(wanted, limit)
            if limit < stamp:
                with suppress(OSError):  # Then its job is repeated, and finds it done.
                    os.utime(path, ns=(limit, limit))
        if limit is not None:
            latest |= {file: min(limit, latest.get(file, limit)) for file in needs.get(path, ())}


def _needs(study: Study) -> Iterator[tuple[Path, list[Path]]]:
    """The output of each job that is not a summary's, with its inputs."""
    grid, site, looks = study.grid, study.site(), study.looks

    def prepared(run: Run) -> list[Path]:
        return [site.folder(recipe) / PREPARED for recipe in run.arm.recipes()]

    for search in grid.searches.values():
        yield search.winner_file, search.files(range(search.tuning.trials))
        for run in search.runs():
            earlier = search.known_to(search.number(run.seed))[-search.tuning.parallel :]
            yield run.paths.trial, [*prepared(run), *search.files(earlier)]
    for run in grid.runs.values():
        if not run.paths.folder.exists():
            continue
        winner = [own.winner_file] if (own := grid.searches.get(run.arm.name)) else []
        source = [run.source.paths.trained] if run.source else []
        yield run.paths.trained, [*prepared(run), *winner, *source]
        yield grid.evaluation_file(run), [run.paths.trained]
        yield run.paths.replay(grid.evaluation_key), [grid.evaluation_file(run)]
    for look in looks.taken():
        evaluations = map(grid.evaluation_file, looks.runs(look.number))
        yield looks.file(look.number), [looks.file(look.number - 1), *evaluations]


def keep_copies(study: Study) -> None:
    """Before any job starts, so that one which is repeated restores its output."""
    grid, looks = study.grid, study.looks
    _complete_ledger(study.paths)
    for trial in grid.trials.values():
        keep_copy(trial.paths.trial, TrialRecord)
    for run in grid.runs.values():
        keep_copy(run.paths.trained, TrainedRecord)
        _keep_evaluation(grid.evaluation_file(run), run)
    for run in grid.replayed():
        replay = run.paths.replay(grid.evaluation_key)
        if replay.exists() and ReplayRecord.read(replay).final:  # One that failed is tried again.
            keep_copy(replay, ReplayRecord)
    for look in looks.taken():
        keep_copy(looks.file(look.number), Look)


def _keep_evaluation(path: Path, run: Run) -> None:
    """A run that was copied in without its dot files may have met an older hidden copy."""
    copy = hidden_copy(path)
    if not path.exists() or (copy.exists() and copy.read_bytes() == path.read_bytes()):
        return
    require_own(record := EvaluationRecord.read(path), path, run)
    if record.sha256 or not copy.exists():  # Only its copy shows an edit of one without a hash.
        write_bytes(copy, path.read_bytes())


def _complete_ledger(paths: StudyPaths) -> None:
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
    foreign = stats and not (stats.sha256 and stats.basis == record.basis)
    if changed or foreign or not record.files:
        return "scores"
    if stats and files.report.exists() and not is_page_of(files.report, stats):
        return "report"
    return None
