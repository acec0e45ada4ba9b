"""The evaluations in the folder of an rltrials study."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.formats import delimited
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import column_key
from rltrials.storage.aliases import AliasTable
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths, SummaryPaths
from rltrials.storage.runs import EvaluationRecord
from rltrials.storage.stats import Stats


class _Evaluation(EvaluationRecord):
    needs_hash = False  # No other log has one. A hash that is there must match.


def accepts(file: LogFile) -> bool:
    return file.path.match("evaluation-*.json") and b'"format"' in file.head()


def table_with_imports(folder: LogFile) -> LogFile | None:
    """Arms that were not run here have no evaluations, so only a study's table has every arm."""
    files = SummaryPaths(folder.path)
    table = replace(folder, path=files.scores)
    if not (files.scores.is_file() and files.stats.is_file()):
        return None
    return table if b",imported" in table.head().partition(b"\n")[0] else None


def read_table(files: list[LogFile], source: LogSource) -> list[Curve]:
    apart = Stats.read(SummaryPaths(files[0].path.parent).stats).independent_tasks
    return [replace(curve, run_per_task=apart) for curve in delimited.read(files, source)]


def evaluations(folder: Path) -> list[Path]:
    """Those in a study's folder or in its `runs`. Any other folder has none."""
    patterns = ("[!.]*/[!.]*/[!.]*/evaluation-*.json", "[!.]*/[!.]*/evaluation-*.json")
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    runs = [*folder.glob("runs/*/*-*"), *folder.glob("baselines/*/*-*")]
    if folder.absolute().name == "runs":
        runs += folder.glob("*/*-*")
    # A run that failed leaves a folder with no evaluation, which must not pass unnoticed.
    unfinished = {run for run in runs if run.is_dir()} - {path.parent for path in paths}
    if paths and unfinished:
        raise UserError(
            f"The run in {min(unfinished)} has no evaluation. Finish it, or if it is outdated, "
            "analyze the study's scores.csv."
        )
    return paths


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    curves = []
    origins: dict[tuple[str, ...], Path] = {}
    owners = cache(lambda study: AliasTable.of(StudyPaths(study)).owners)
    for file in files:
        stored = RunPaths.at(file.path.parent)
        for curve in _curves(file.path, source.key, owners(stored.study).get(stored.name)):
            # Outside a suite, one file holds all tasks of a run, so a second is outdated.
            run = curve.run if curve.run_per_task else curve.run[:2]
            if (first := origins.setdefault(run, file.path)) != file.path:
                raise UserError(
                    f"{first} and {file.path} both evaluate {curve}. Move the outdated one away, "
                    "or analyze the study's scores.csv, which holds the current one."
                )
            curves.append(curve)
    return curves


def _curves(path: Path, key: str, owner: RunKey | None) -> Iterator[Curve]:
    """One for each task, with the episodes of the last snapshot."""
    record = _Evaluation.read(path)
    if record.failure or not record.evaluations:
        raise UserError(
            f"{path} is of a run that failed. Analyze the study's scores.csv, which says how "
            "failed runs count."
        )
    seed = "" if record.seed is None else str(record.seed)
    in_suite = "+" in path.absolute().parent.name  # The folder is TASK+SEED-HASH.
    for task in dict.fromkeys(result.task for result in record.evaluations):
        run = RunKey(record.arm, record.seed, task).owned_by(owner)
        names = {"arm": run.arm, "seed": seed, "task": run.task or task}
        results = [result for result in record.evaluations if result.task == task]
        steps = [result.step for result in results]
        scores = [_score(path, result.scores, key) for result in results]
        places = [f"{path}, step {step}" for step in steps]
        curve = Curve.of(names, steps, scores, places, run_per_task=in_suite)
        last = max(results, key=lambda result: result.step)
        if last.episodes:
            scores = [_score(path, episode.metrics, key) for episode in last.episodes]
            seeds = np.array([str(episode.seed) for episode in last.episodes], dtype=object)
            final = Curve.of(
                names, [last.step] * len(seeds), scores, curve.where[-1], episodes=seeds
            )
            curve = replace(curve, final_episodes=final)
        yield curve


def _score(path: Path, metrics: Mapping[str, float | None], key: str) -> float:
    alike = [name for name in metrics if column_key(name) == column_key(key)]
    if key not in metrics and len(alike) != 1:
        raise MissingKey(str(path), key, metrics)
    value = metrics[key if key in metrics else alike[0]]
    return np.nan if value is None else value
