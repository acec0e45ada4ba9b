"""The steps for the files of runs, trials and looks."""

import hashlib
import json
import math
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from rltrials.errors import UserError
from rltrials.storage.checkpoints import STATE, save_checkpoint
from rltrials.storage.files import write_text
from rltrials.storage.paths import RunPaths, StudyPaths, glob
from rltrials.storage.records import HashedRecord, hashed, json_text, unfinished
from rltrials.storage.runs import EvaluationRecord, TaskResult


class OldRecord(HashedRecord, extra="allow"):
    """Any record. Only one of format 1 may be without a hash."""

    format: int = 2

    @classmethod
    def _check(cls, content: dict[str, Any]) -> None:
        if content["format"] > 1 or "sha256" in content:
            super()._check(content)


class _OldEvaluation(EvaluationRecord):
    needs_hash = False


def migrate_runs(paths: StudyPaths) -> None:
    for run in paths.run_folders():
        for pattern in (run.evaluation("*"), run.trial):
            for file in _with_hidden(pattern):
                _migrate_result(run, file)
        for file in (*_with_hidden(run.trained), *_with_hidden(run.replay("*"))):
            _drop_hidden(file, otherwise=file)
        for file in glob(run.checkpoints / "*.ckpt"):
            _give_folder(run, file)
    for design in paths.look("", 1).parent.glob("*/"):
        for file in _with_hidden(paths.look(design.name, "*")):
            _drop_hidden(file, otherwise=file)


def sealed(run: RunPaths, file: Path) -> str | None:
    """An evaluation or a trial of format 1 with a hash, or None if it is of another format.

    The hash must vouch for no edit, so the file is first held to all that was stored with it.
    """
    try:
        record = OldRecord.read(file)
    except UserError:  # It stays as it is, and whatever reads it refuses it.
        return None
    if record.format > 1:
        return None
    content = record.model_dump(exclude={"sha256"}) | {"format": 2}
    if "evaluation-" in file.name:
        content |= {"run": run.name, "key": file.stem.partition("evaluation-")[2]}
        _check_evaluation(run, file)
    elif _hidden(file).exists() and OldRecord.read(_hidden(file)) != record:
        raise _edited(file, f"it differs from its copy, {_hidden(file).name}")
    return json_text(hashed(content))


def _migrate_result(run: RunPaths, file: Path) -> None:
    """Where only the hidden copy is there, the job that was writing it may not have ended."""
    stored = file if file.exists() else _hidden(file)
    if text := sealed(run, stored):
        write_text(stored, text)
    _drop_hidden(file, otherwise=unfinished(file))


def _hidden(file: Path) -> Path:
    """Both releases kept a copy of each job's output, from which they restored it."""
    return file.with_name(f".{file.stem}")


def _with_hidden(pattern: Path) -> set[Path]:
    """The files that match, and those of which only the hidden copy is there."""
    copies = (copy for copy in glob(_hidden(pattern)) if not copy.suffix)
    return {*glob(pattern), *(copy.with_name(f"{copy.name[1:]}.json") for copy in copies)}


def _drop_hidden(file: Path, otherwise: Path) -> None:
    """It takes the name `otherwise` if the file is absent, and stays beside a damaged one."""
    if not file.exists():
        _hidden(file).replace(otherwise)
        return
    with suppress(UserError):
        OldRecord.read(file)
        _hidden(file).unlink(missing_ok=True)


def _check_evaluation(run: RunPaths, file: Path) -> None:
    record = _OldEvaluation.read(file)
    if not (key := run.key) or (record.arm, record.seed) != (key.arm, key.seed):
        raise _edited(file, "it is the evaluation of another run")
    if not all(map(_follows_from_episodes, record.evaluations)):
        raise _edited(file, "its scores are not the means of its episodes")
    if (copy := _hidden(file)).exists():
        entries = _OldEvaluation.read(copy).evaluations
        if any(entry not in entries for entry in record.evaluations):
            raise _edited(file, f"it differs from its copy, {copy.name}")


def _follows_from_episodes(entry: TaskResult) -> bool:
    """Only the plan knows what an episode without a value scores, so such metrics are left out."""
    for metric, score in entry.scores.items():
        values: list[Any] = [episode.metrics.get(metric) for episode in entry.episodes]
        known = values and None not in values
        if known and (score is None or not math.isclose(score, fmean(values), abs_tol=1e-12)):
            return False
    return True


def _edited(file: Path, sign: str) -> UserError:
    return UserError(f"{file} was edited: {sign}. Restore it, or delete it.")


def _give_folder(run: RunPaths, file: Path) -> None:
    """In format 1, the trainer's state followed the header and the checksum of both."""
    with file.open("rb") as stored:
        line, checksum, state = stored.readline()[:-1], stored.readline(), stored.read()
    if state and checksum.strip() == hashlib.sha256(line + state).hexdigest().encode():
        header = json.loads(line)
        with save_checkpoint(run, header["steps"], header["curve_position"]) as folder:
            (folder / STATE).write_bytes(state)
