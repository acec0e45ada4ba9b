"""Evaluation JSON: a study's own, or a folder for each arm with a file for each run."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.files import LogFile, readable
from rltrials.importers.formats.json_text import load_values
from rltrials.importers.number_parsing import decimal_mark, read_number
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import column_key
from rltrials.storage.records import check_format
from rltrials.storage.runs import EvaluationRecord

_LAYOUTS = [["*/*/*/evaluation-*.json", "*/*/evaluation-*.json"], ["*/*.[jJ][sS][oO][nN]"]]


def find_evaluations(folder: Path, warnings: list[str]) -> list[Path]:
    """The files of a folder that has one of the two layouts, or else none."""
    for patterns in _LAYOUTS:
        paths = sorted(
            path
            for pattern in patterns
            for path in folder.glob(pattern)
            if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        )
        if not paths:
            continue
        used = {path.parent for path in paths}
        _check_finished(folder, used)
        if paths[0].parent.parent == folder:
            warnings += [
                f"The folder {arm.name} holds no JSON file, so it is not an arm."
                for arm in sorted(folder.glob("[!.]*"))
                if arm.is_dir() and arm not in used
            ]
        return paths
    return []


def _check_finished(source: Path, evaluated: set[Path]) -> None:
    """A run that failed leaves a folder with no evaluation, which must not pass unnoticed."""
    runs = [*source.glob("runs/*/*-*"), *source.glob("baselines/*/*-*")]
    if source.absolute().name == "runs":
        runs += source.glob("*/*-*")
    for folder in sorted(runs):
        if folder.is_dir() and folder not in evaluated:
            raise UserError(
                f"The run in {folder} has no evaluation. Finish it, or if it is outdated, "
                "analyze the study's scores.csv."
            )


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    found: list[Curve] = []
    origins: dict[tuple[str, ...], Path] = {}
    for file in files:
        values = load_values(file)
        if len(values) != 1 or not isinstance(values[0][1], dict):
            raise UserError(
                f'{file.path} must hold one run as an object, such as {{"score": 1.5}}. '
                "For files of records, give a path pattern such as "
                f"'{file.path.parent.parent}/{{arm}}/{{seed}}.json'."
            )
        own = curves(file, values[0][1], source)
        # Outside a suite, one file holds all tasks of a run, so a second is outdated.
        run = own[0].run if own[0].run_per_task else own[0].run[:2]
        if (first := origins.setdefault(run, file.path)) != file.path:
            raise UserError(
                f"{first} and {file.path} both evaluate {own[0]}. Move the outdated one away, "
                "or analyze the study's scores.csv, which holds the current one."
            )
        found += own
    return found


def is_own(content: dict[str, Any]) -> bool:
    return "evaluations" in content and "format" in content


def curves(file: LogFile, content: dict[str, Any], source: LogSource) -> list[Curve]:
    path = file.path
    if not is_own(content):
        # The `seed` in such a file is the evaluation's, so only its name tells runs apart.
        names = {"arm": readable(path.absolute().parent.name), "seed": readable(path.stem)}
        score = _score(str(path), content, source)
        return [Curve.of(names, [0], [score], str(path), has_steps=False)]
    check_format(content, path, EvaluationRecord.model_fields["format"].default)
    if content.get("failure") is not None:
        raise UserError(
            f"{path} is of a run that failed. Analyze the study's scores.csv, which says how "
            "failed runs count."
        )
    try:
        return _own_curves(path, content, source)
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        fault = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not as rltrials wrote it: {fault}. Evaluate again.") from None


def _own_curves(path: Path, content: dict[str, Any], source: LogSource) -> list[Curve]:
    """A curve for each task, with the episodes of the last snapshot."""
    arm = _text(content["arm"])
    seed = "" if content["seed"] is None else str(_whole(content["seed"]))
    last = max(_whole(evaluation["step"]) for evaluation in content["evaluations"])
    scores, episodes = defaultdict(list), defaultdict(list)
    for evaluation in content["evaluations"]:
        task, step = _text(evaluation["task"]), _whole(evaluation["step"])
        where = f"{path}, step {step}"
        scores[task].append((step, _score(where, evaluation["scores"], source), where))
        for episode in evaluation["episodes"] if step == last else []:
            value = _score(where, episode["metrics"], source)
            episodes[task].append((step, value, where, str(_whole(episode["seed"]))))
    found = []
    for task, points in scores.items():
        names, final = {"arm": arm, "seed": seed, "task": task}, None
        if episodes[task]:
            steps, values, places, numbers = zip(*episodes[task], strict=True)
            final = Curve.of(names, steps, values, places, episodes=np.array(numbers, dtype=object))
        steps, values, places = zip(*points, strict=True)
        in_suite = "+" in path.absolute().parent.name  # The folder is TASK+SEED-HASH.
        found.append(
            Curve.of(names, steps, values, places, final_episodes=final, run_per_task=in_suite)
        )
    return found


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"an arm or a task is named {json.dumps(value)}")
    return value.strip()


def _whole(value: Any) -> int:
    if not float(value).is_integer():
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)


def _score(where: str, values: dict[str, Any], source: LogSource) -> float:
    found = [key for key in values if column_key(key) == column_key(source.key)]
    if not found:
        numeric = [key for key, value in values.items() if isinstance(value, int | float)]
        raise MissingKey(where, source.key, numeric)
    if len(found) > 1:
        raise UserError(f"{where}: the keys {found} mean the same. Remove one.")
    value = values[found[0]]
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    if isinstance(value, list):
        raise UserError(
            f"{where}: {found[0]!r} is a list. To read curves, give a path pattern that ends in "
            "'{arm}/{seed}.json'."
        )
    text = str(value)
    mark = decimal_mark([[(where, text)]], ",", source, [])
    return read_number(text, mark, f"{where}, key {found[0]}")
