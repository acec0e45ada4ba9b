"""scores.csv and episodes.csv, written from the evaluation files and read back."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from rltrials.plan.arms import scored_metrics
from rltrials.plan.grid import Grid
from rltrials.reporting.evaluations import Evaluated
from rltrials.reporting.floors import floors
from rltrials.storage.escaping import csv_text, unescape_cell
from rltrials.storage.runs import RUN_FAILED

if TYPE_CHECKING:
    import pandas as pd


def scores_csv(grid: Grid, evaluated: Evaluated) -> str:
    any_failed = any(record.failure for _, record in evaluated)
    floors_on = cache(partial(floors, grid, evaluated))
    rows: list[list[Any]] = [["arm", "seed", "task", "step", *grid.metrics]]
    rows[0] += [RUN_FAILED] * any_failed
    for run, record in evaluated:
        played = {(entry.step, entry.task): entry.scores for entry in record.evaluations}
        for step in run.arm.snapshots:
            for task in run.arm.tasks:
                scores = played.get((step, task)) or floors_on(task)
                rows.append([run.arm.name, run.seed, task, step, *map(scores.get, grid.metrics)])
                rows[-1] += [int(record.failure is not None)] * any_failed
    return csv_text(rows)


def episodes_csv(grid: Grid, evaluated: Evaluated) -> str:
    return csv_text(
        [["arm", "seed", "task", "episode", *grid.metrics], *_episodes(grid, evaluated)]
    )


def _episodes(grid: Grid, evaluated: Evaluated) -> Iterator[list[Any]]:
    for run, record in evaluated:
        own = scored_metrics(run.arm.environment)
        for entry in record.evaluations:
            for episode in entry.episodes if entry.step == run.arm.steps else ():
                values = [own[name].scored(episode.metrics[name]) for name in grid.metrics]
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
