"""Read scores from evaluation JSON: a study's own, or a folder per arm with a file per run."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rltrials.analysis.importers.number_parsing import decimal_mark, read_number
from rltrials.analysis.importers.text import column_key, read_text
from rltrials.analysis.scores import CONSTANT, ScoreTable
from rltrials.errors import UserError, suggest
from rltrials.storage.records import check_format
from rltrials.storage.runs import EvaluationRecord

MAX_FILES = 50_000


class _Row(NamedTuple):
    where: str
    arm: str
    seed: str
    task: str
    step: int
    episode: str
    value: float


def read(source: Path, metric: str, decimal: str | None) -> tuple[ScoreTable, ScoreTable | None]:
    """The scores in a folder or in one file, and the final episodes where these are recorded."""
    scores: list[_Row] = []
    episodes: list[_Row] = []
    warnings: list[str] = []
    origins: dict[tuple[str, str], Path] = {}
    paths = _files(source)
    if paths[0].parent.parent == source:
        used = {path.parent for path in paths}
        warnings += [
            f"The folder {folder.name} holds no JSON file, so it is not an arm."
            for folder in sorted(source.glob("[!.]*"))
            if folder.is_dir() and folder not in used
        ]
    for path in paths:
        content = _load(path, warnings)
        if "evaluations" in content:
            rows = list(_own_rows(path, content, metric))
        else:
            # The `seed` in such a file is the evaluation's, so only its name tells runs apart.
            value = _score(str(path), content, metric)
            rows = [_Row(str(path), path.absolute().parent.name, path.stem, "", 0, "", value)]
        if (first := origins.setdefault((rows[0].arm, rows[0].seed), path)) != path:
            raise UserError(
                f"{first} and {path} both evaluate {rows[0].arm} seed {rows[0].seed}. Move the "
                "outdated one away, or analyze the study's scores.csv, which holds the current one."
            )
        scores += [row for row in rows if not row.episode]
        episodes += [row for row in rows if row.episode]
    return _table(scores, metric, warnings), _table(episodes, metric, []) if episodes else None


def _files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    layouts = [["*/*/*/evaluation-*.json", "*/*/evaluation-*.json"], ["*/*.[jJ][sS][oO][nN]"]]
    for patterns in layouts:
        paths = sorted(
            path
            for pattern in patterns
            for path in source.glob(pattern)
            if not any(part.startswith(".") for part in path.relative_to(source).parts)
        )
        if len(paths) > MAX_FILES:
            raise UserError(f"{source} is over the limit of {MAX_FILES:,} files. Use a CSV file.")
        if paths:
            _check_finished(source, paths)
            return paths
    raise UserError(
        f"{source} holds no evaluation JSON. Give a study's folder, or a folder that has "
        "a folder for each arm with one JSON file for each run."
    )


def _check_finished(source: Path, paths: list[Path]) -> None:
    """A run that failed leaves a folder with no evaluation, which must not pass unnoticed."""
    evaluated = {path.parent for path in paths}
    runs = [*source.glob("runs/*/*-*"), *source.glob("baselines/*/*-*")]
    if source.absolute().name == "runs":
        runs += source.glob("*/*-*")
    for folder in sorted(runs):
        if folder.is_dir() and folder not in evaluated:
            raise UserError(
                f"The run in {folder} has no evaluation. Finish it, or if it is outdated, "
                "analyze the study's scores.csv."
            )


def _load(path: Path, warnings: list[str]) -> dict[str, Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"the key {max(keys, key=keys.count)!r} is given twice")
        return content

    text, encoding_warnings = read_text(path)
    warnings += encoding_warnings
    try:
        content = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be an evaluation.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}. Fix the file.") from None
    if not isinstance(content, dict):
        raise UserError(f'{path} must hold one run as an object, such as {{"score": 1.5}}.')
    return content


def _own_rows(path: Path, content: dict[str, Any], metric: str) -> Iterator[_Row]:
    """A row for each snapshot and task, and one for each episode of the last snapshot."""
    check_format(content, path, EvaluationRecord.model_fields["format"].default)
    try:
        arm = _text(content["arm"])
        seed = CONSTANT if content["seed"] is None else str(_whole(content["seed"]))
        last = max(_whole(evaluation["step"]) for evaluation in content["evaluations"])
        for evaluation in content["evaluations"]:
            task, step = _text(evaluation["task"]), _whole(evaluation["step"])
            where = f"{path}, step {step}"
            yield _Row(
                where, arm, seed, task, step, "", _score(where, evaluation["scores"], metric)
            )
            for episode in evaluation["episodes"] if step == last else []:
                value = _score(where, episode["metrics"], metric)
                yield _Row(where, arm, seed, task, step, str(_whole(episode["seed"])), value)
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        fault = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not as rltrials wrote it: {fault}. Evaluate again.") from None


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"an arm or a task is named {json.dumps(value)}")
    return value.strip()


def _whole(value: Any) -> int:
    if not float(value).is_integer():
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)


def _score(where: str, values: dict[str, Any], metric: str) -> float:
    found = [key for key in values if column_key(key) == column_key(metric)]
    if not found:
        numeric = [key for key, value in values.items() if isinstance(value, int | float)]
        raise UserError(f"{where}: there is no metric {metric!r}. {suggest(metric, numeric)}")
    if len(found) > 1:
        raise UserError(f"{where}: the keys {found} mean the same. Remove one.")
    value = values[found[0]]
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    text = str(value)
    return read_number(text, decimal_mark([(where, text)], ","), f"{where}, key {found[0]}")


def _table(rows: list[_Row], metric: str, warnings: list[str]) -> ScoreTable:
    frame = pd.DataFrame(rows)
    return ScoreTable(frame.drop(columns="value"), pd.DataFrame({metric: frame.value}), warnings)
