"""The rows of scores.csv and episodes.csv, from the evaluations, and a reader of those files."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from rltrials.analysis.evaluations import Evaluated
from rltrials.analysis.floors import floors
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.storage.escaping import unescape_cell
from rltrials.storage.runs import RUN_FAILED, SCORE_MARKS, TASK_HELD_OUT

if TYPE_CHECKING:
    import pandas as pd

Row = tuple[tuple[Any, ...], Mapping[str, float | None], bool]
"""Arm, seed, task and step; the scores; and whether the run has failed by then."""
Rows = list[list[Any]]
"""A header, and rows whose first four cells are keys."""


def score_rows(inputs: SummaryInputs, evaluated: Evaluated) -> Rows:
    """Each mark has a column, if any row has it."""
    lowest = floors(inputs, evaluated)
    own = {arm.name: arm.metrics for arm in inputs.arms}

    def floored(arm: str, task: str) -> dict[str, float]:
        lacking = set(inputs.design.logged_metrics).difference(own.get(arm, ()))
        return {metric: it.score for metric, it in lowest[task].items() if metric not in lacking}

    rows = [
        (key, floored(key[0], key[2]) if failed else scores, failed)
        for key, scores, failed in (*_played(evaluated), *_imported(inputs))
    ]
    metrics, sources = inputs.design.metrics, inputs.design.sources
    # Where every task is held out, as the test files of a data set are, none stands apart.
    tasks, held_out = {key[2] for key, *_ in rows}, inputs.design.held_out
    apart = not all(map(held_out.is_held_out, tasks))
    marks = [
        {
            sources.get(arm): True,
            TASK_HELD_OUT: apart and bool(held_out.arms_without(task, [arm])),
            RUN_FAILED: failed,
        }
        for (arm, _, task, _), _, failed in rows
    ]
    columns = [name for name in SCORE_MARKS if any(mark.get(name) for mark in marks)]
    body = (
        [*key, *map(scores.get, metrics), *(int(mark.get(name, 0)) for name in columns)]
        for (key, scores, _), mark in zip(rows, marks, strict=True)
    )
    return [["arm", "seed", "task", "step", *metrics, *columns], *body]


def _played(evaluated: Evaluated) -> Iterator[Row]:
    for run, record in evaluated:
        played = {(entry.step, entry.task): entry.scores for entry in record.evaluations}
        for step, task in itertools.product(run.arm.snapshots, run.arm.tasks):
            failed = record.failure is not None and step >= record.failure.step
            if (scores := played.get((step, task), {})) or failed:
                yield (run.arm.name, run.seed, task, step), scores, failed


def _imported(inputs: SummaryInputs) -> Iterator[Row]:
    for arm, seed, task, step, score, failed in inputs.imported:
        yield (arm, seed, task, step), {inputs.design.metric: score}, failed


def episode_rows(inputs: SummaryInputs, evaluated: Evaluated) -> Rows:
    metrics = list(inputs.design.metrics)
    return [["arm", "seed", "task", "episode", *metrics], *_episodes(metrics, evaluated)]


def _episodes(metrics: list[str], evaluated: Evaluated) -> Iterator[list[Any]]:
    for run, record in evaluated:
        own = run.arm.metrics
        for entry in record.evaluations:
            for episode in entry.episodes if entry.step == run.arm.steps else ():
                values = [own[m].scored(episode.metrics[m]) if m in own else None for m in metrics]
                yield [run.arm.name, run.seed, entry.task, episode.seed, *values]


def read_score_table(path: Path | IO[str]) -> "pd.DataFrame":
    """Either table, with names and seeds as text and every score to its last digit."""
    import pandas as pd

    # Python parses the numbers, since pandas 2 loses a last digit unless given a deprecated option.
    table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=unescape_cell)
    parsers = {
        "arm": unescape_cell,
        "task": unescape_cell,
        "seed": str,
        "episode": str,
        "step": int,
    }
    return pd.DataFrame({name: table[name].map(parsers.get(name, _score)) for name in table})


def _score(cell: str) -> float:
    return float(cell or "nan")
