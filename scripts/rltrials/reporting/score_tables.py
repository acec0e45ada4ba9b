"""scores.csv and episodes.csv, written from the evaluation files and read back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from rltrials.errors import UserError
from rltrials.plan.grid import Grid, Run, scored_metrics
from rltrials.storage.escaping import csv_text, unescape_cell
from rltrials.storage.files import write_text
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.runs import EvaluationRecord, TaskResult

if TYPE_CHECKING:
    import pandas as pd


def evaluations(grid: Grid) -> Iterator[tuple[Run, TaskResult]]:
    """Every run's entry for each snapshot and task. No run may be short of one."""
    for run in grid.runs.values():
        path = grid.evaluation_file(run)
        entries = EvaluationRecord.read(path).evaluations if path.exists() else []
        found = {(entry.step, entry.task): entry for entry in entries}
        for step in run.arm.snapshots:
            for task in run.arm.environment.tasks():
                if (step, task) not in found:
                    raise UserError(
                        f"{run.name} has no evaluation of {task} at step {step}. "
                        f"Delete {path} if it exists, and run the study again."
                    )
                yield run, found[step, task]


def final_entries(grid: Grid) -> dict[str, list[TaskResult]]:
    """The entries of the final policies, by arm."""
    finals = defaultdict(list)
    for run, entry in evaluations(grid):
        if entry.step == run.arm.steps:
            finals[run.arm.name].append(entry)
    return dict(finals)


def final_means(entries: Sequence[TaskResult]) -> tuple[dict[str, float | None], int]:
    """Of an arm's final entries: each metric's mean, and the fewest distinct episodes of any."""
    means = {}
    for metric in entries[0].scores:
        known = [score for entry in entries if (score := entry.scores[metric]) is not None]
        means[metric] = fmean(known) if known else None
    return means, min(entry.distinct_episodes for entry in entries)


def write_score_tables(grid: Grid, summaries: SummaryPaths) -> None:
    scores: list[list[Any]] = [["arm", "seed", "task", "step", *grid.metrics]]
    episodes: list[list[Any]] = [["arm", "seed", "task", "episode", *grid.metrics]]
    for run, entry in evaluations(grid):
        label = [run.arm.name, run.seed, entry.task]
        scores.append([*label, entry.step, *(entry.scores[name] for name in grid.metrics)])
        if entry.step == run.arm.steps:
            own = scored_metrics(run.arm.environment)
            for episode in entry.episodes:
                values = [own[name].scored(episode.metrics[name]) for name in grid.metrics]
                episodes.append([*label, episode.seed, *values])
    write_text(summaries.scores, csv_text(scores))
    write_text(summaries.episodes, csv_text(episodes))


def read_score_table(path: Path) -> "pd.DataFrame":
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
    return table.apply(lambda column: column.map(parsers.get(column.name, _score)))


def _score(cell: str) -> float:
    return float(cell or "nan")
