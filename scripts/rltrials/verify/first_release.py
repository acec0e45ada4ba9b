"""A folder that rltrials 0.1.0 summarised. It stored no inputs of its summaries, and few hashes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from rltrials.analysis.design import Design
from rltrials.analysis.score_tables import read_score_table
from rltrials.analysis.summaries import Summaries
from rltrials.analysis.summary_inputs import ScoredArm, SummaryInputs
from rltrials.api.environment import Metric
from rltrials.errors import UserError
from rltrials.storage.attempts import RESULT_JOBS, read_attempts
from rltrials.storage.paths import StudyPaths, SummaryPaths, glob
from rltrials.storage.plans import ProtocolRecord, RegistrationSummary
from rltrials.storage.records import Record
from rltrials.storage.runs import EvaluationRecord, TrainedRecord
from rltrials.storage.summary_files import file_hashes
from rltrials.verify.registered import registered_design
from rltrials.verify.summaries import holds_table

LIMIT = "rltrials 0.1.0 made these summaries, so their report and their tuning were not checked."


class _OldStats(Record):
    model_config = ConfigDict(extra="allow")

    registration: str
    metrics: dict[str, Metric]
    tasks: list[str]
    registered: RegistrationSummary | None = None


def old_inputs(file: Path, paths: StudyPaths, files: SummaryPaths) -> SummaryInputs:
    """Put together from the protocol, the runs and the names in stats.json."""
    record, stats = ProtocolRecord.read(file), _OldStats.read(files.stats)
    protocol, runs = record.protocol, dict[str, dict[str, int | None]]()
    with _as_damage(file):
        for name in record.runs:
            _, arm, leaf = name.split("/")
            seed = leaf.partition("-")[0]
            runs.setdefault(arm, {})[name] = None if seed == "constant" else int(seed)
        design = Design(
            **registered_design(protocol),
            metrics=stats.metrics,
            arms=list(protocol["arms"]),
            baselines=list(protocol["baselines"]),
            seeds={arm: [s for s in own.values() if s is not None] for arm, own in runs.items()},
            registration=stats.registration,
        )
        settings = protocol["evaluation"]
    arms = [
        ScoredArm(
            name=arm,
            snapshots=_snapshots(paths, next(iter(own))),
            tasks=_tasks(files, stats),
            metrics=stats.metrics,
            runs=own,
        )
        for arm, own in runs.items()
    ]
    attempts = (
        paths.run(attempt.run).attempt(attempt.job, attempt.attempt)
        for attempt in read_attempts(paths)
        if attempt.job in RESULT_JOBS
    )
    inputs = SummaryInputs(
        format=1,
        protocol=protocol,
        chosen=protocol,
        runs=record.runs,
        files=file_hashes(paths, attempts),
        registration=stats.registered,
        evaluation_key="",
        design=design,
        arms=arms,
    )
    inputs.evaluation_key = _evaluation_key(inputs, settings, paths, files)
    return inputs


def _snapshots(paths: StudyPaths, run: str) -> tuple[int, ...]:
    trained = run.startswith("runs/")
    return tuple(TrainedRecord.read(paths.run(run).trained).snapshots) if trained else (0,)


def _tasks(files: SummaryPaths, stats: _OldStats) -> list[str]:
    """In the order of the tables. stats.json has them sorted."""
    with _as_damage(files.scores):
        listed = read_score_table(files.scores).task
    return [task for task in dict.fromkeys([*listed, *stats.tasks]) if task in stats.tasks]


def _evaluation_key(
    inputs: SummaryInputs, settings: dict[str, Any], paths: StudyPaths, files: SummaryPaths
) -> str:
    """Only the plan's code could compute it, and a run may hold several evaluations."""
    found = (file for run in inputs.runs for file in glob(paths.run(run).evaluation("*")))
    keys: dict[str, None] = {}
    for file in found:
        key = file.stem.removeprefix("evaluation-")
        with suppress(UserError):  # If it is one of those that count, it is reported later.
            if key not in keys and EvaluationRecord.read(file).settings == settings:
                keys[key] = None
    if not keys:
        raise UserError(f"No run in {paths.folder} has an evaluation with the settings {settings}.")
    for key in keys:
        with suppress(UserError):
            summaries = Summaries(inputs.model_copy(update={"evaluation_key": key}), paths)
            if holds_table(files.scores, summaries.scores):
                return key
    return next(iter(keys))


@contextmanager
def _as_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, AttributeError) as error:
        raise UserError(f"{file} is damaged ({type(error).__name__}: {error}).") from None
