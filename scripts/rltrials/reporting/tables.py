"""scores.csv and episodes.csv, gathered from the evaluation files."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.plan.grid import Grid, Run, scored_metrics
from rltrials.runs.files import read_json, write_text


def evaluations(grid: Grid) -> Iterator[tuple[Run, dict[str, Any]]]:
    """Every run's entry for each snapshot and task. No run may be short of one."""
    for run in grid.runs.values():
        path = grid.evaluation_file(run)
        entries = read_json(path)["evaluations"] if path.exists() else []
        found = {(entry["step"], entry["task"]): entry for entry in entries}
        for step in run.arm.snapshots:
            for task in run.arm.environment.tasks():
                if (step, task) not in found:
                    raise UserError(
                        f"{run.name} has no evaluation of {task} at step {step}. "
                        f"Delete {path} if it exists, and run the study again."
                    )
                yield run, found[step, task]


def write_score_tables(grid: Grid, folder: Path) -> None:
    scores: list[list[Any]] = [["arm", "seed", "task", "step", *grid.metrics]]
    episodes: list[list[Any]] = [["arm", "seed", "task", "episode", *grid.metrics]]
    for run, entry in evaluations(grid):
        label = [run.arm.name, run.seed, entry["task"]]
        scores.append([*label, entry["step"], *(entry["scores"][name] for name in grid.metrics)])
        if entry["step"] == run.arm.steps:
            own = scored_metrics(run.arm.environment)
            for episode in entry["episodes"]:
                values = [own[name].scored(episode["metrics"][name]) for name in grid.metrics]
                episodes.append([*label, episode["seed"], *values])
    _write_csv(folder / "scores.csv", scores)
    _write_csv(folder / "episodes.csv", episodes)


def _write_csv(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    write_text(path, text.getvalue())
