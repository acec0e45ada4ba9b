"""Once an arm's first seeds turn out to be one run, its other seeds are not trained.

Snakemake has their jobs already, so these leave placeholders for their outputs.
"""

from collections.abc import Sequence

from rltrials.storage.paths import RunKey
from rltrials.storage.runs import CopiesRecord, EvaluationRecord
from rltrials.study.grid import Grid
from rltrials.study.runs import Run
from rltrials.study.same_runs import same_runs
from rltrials.study.warm_starts import source_arms

WITNESSES = 3
"""Two would also be equal where a script halves its seed."""


def note_copies(grid: Grid, run: Run) -> None:
    """After a run's evaluation. A seed that differs takes the note back."""
    if len(grid.plan.seeds) <= WITNESSES:
        return
    witnesses = [grid.by_key[run.arm.run_key(seed)] for seed in grid.plan.seeds[:WITNESSES]]
    note = witnesses[0].paths.copies(grid.evaluation_key)
    runs = {it.name: it for it in (*witnesses, run)}
    if len(runs) > WITNESSES and not note.exists():
        return
    if not all(grid.evaluation_file(it).exists() for it in runs.values()):
        return
    records = {
        name: (it.paths, EvaluationRecord.read(grid.evaluation_file(it)))
        for name, it in runs.items()
    }
    if any(len(group) == len(runs) for group in same_runs(records)):
        CopiesRecord(seeds=list(grid.plan.seeds[:WITNESSES])).write(note)
    else:
        note.unlink(missing_ok=True)


def spared(grid: Grid, runs: Sequence[Run]) -> set[str]:
    """The names of those to leave out. An arm keeps each seed that it has on all tasks."""
    plan, key = grid.plan, grid.evaluation_key
    if not plan.seeds:
        return set()
    names = {run.arm.name for run in runs} - {*source_arms(plan).values()}
    firsts = (RunKey(name, plan.seeds[0], task) for name in names for task in plan.tasks)
    repeating = {
        first.arm
        for first in firsts
        if first in grid.folders
        and (note := grid.paths.run(grid.folders[first]).copies(key)).exists()
        and CopiesRecord.read(note).seeds == list(plan.seeds[:WITNESSES])
    }
    if not repeating:
        return set()
    needed = {*plan.seeds[:WITNESSES], *plan.only_seeds, *(run.seed for run in grid.replayed())}
    others = [run for run in runs if run.arm.name in repeating and run.seed not in needed]
    unfinished = {
        run.key[:2]
        for run in others
        if is_placeholder(run) or not grid.evaluation_file(run).exists()
    }
    return {run.name for run in others if run.key[:2] in unfinished}


def leave_placeholder(run: Run) -> None:
    run.paths.folder.mkdir(parents=True, exist_ok=True)
    run.paths.trained.write_bytes(b"")


def is_placeholder(run: Run) -> bool:
    return run.paths.trained.exists() and not run.paths.trained.stat().st_size


def remove_placeholders(grid: Grid) -> None:
    for run in filter(is_placeholder, grid.runs.values()):
        for file in run.paths.folder.glob(run.paths.evaluation("*").name):
            if not EvaluationRecord.read(file).run:
                file.unlink()
        run.paths.trained.unlink()
        if not any(run.paths.folder.iterdir()):
            run.paths.folder.rmdir()
