"""The log formats that `rltrials analyze` reads. A new one is a module here and a row below."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rltrials.analysis.importers import csv_table, evaluation_json
from rltrials.analysis.scores import ScoreTable
from rltrials.errors import UserError

Reader = Callable[[Path, str, str | None], tuple[ScoreTable, ScoreTable | None]]
"""From a source, a metric and `--decimal` to the scores, and the episodes if these are known."""

# The first reader whose test accepts the source reads it.
READERS: list[tuple[Callable[[Path], bool], Reader]] = [
    (lambda source: source.is_dir() or source.suffix.lower() == ".json", evaluation_json.read),
    (lambda source: True, csv_table.read),
]


def read_scores(
    source: Path,
    metric: str,
    decimal: str | None = None,
    step: int | None = None,
    censored_at: float | None = None,
) -> tuple[ScoreTable, ScoreTable | None]:
    """The scores up to `step`, and the final episodes where these are numbered."""
    read = next(reader for accepts, reader in READERS if accepts(source))
    rows, episodes = read(source, metric, decimal)
    if censored_at is not None:
        rows = replace(rows, values=rows.values.fillna(censored_at))
    if step is not None:
        _check_started(rows, step)
        rows = rows.keep(rows.keys.step <= step)
        episodes = episodes and episodes.keep(episodes.keys.step <= step)
    return rows, episodes and episodes.final()


def _check_started(rows: ScoreTable, step: int) -> None:
    late = rows.keys.groupby(["arm", "seed", "task"]).step.transform("min") > step
    if late.any():
        row = rows.keys[late].sort_values("step").iloc[0]
        raise UserError(
            f"{row.arm} seed {row.seed} has no score until step {row.step}. Raise --step."
        )
