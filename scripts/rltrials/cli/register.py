"""`rltrials register`, and the commands that record a change: `amend`, `keep` and `fail`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rltrials.analysis.disclosures import elsewhere
from rltrials.cli.options import Config, Files, Task, open_grid
from rltrials.errors import UserError
from rltrials.migration.folder import migrate
from rltrials.report.text.wording import timing
from rltrials.storage.paths import RunKey, registration_file
from rltrials.storage.plans import Deviation
from rltrials.study import registration
from rltrials.study.grid import Grid
from rltrials.study.kept_edits import keep_runs
from rltrials.study.other_results import other_results
from rltrials.study.study import Study
from rltrials.words import listing
from rltrials.workflow.preflight import advice, check_components

PlanFiles = Annotated[
    list[Path], typer.Argument(metavar="PLAN [OVERLAY]...", help="The plan, and any overlays.")
]


def register(files: PlanFiles, config: Config = None) -> None:
    """Freeze a plan's protocol in a file to commit beside it."""
    plan_file, grid = _checked(files, config)
    entry = registration.register(plan_file, grid)
    _conclude(plan_file, grid, f"Registered {timing(entry)}.")


def amend(
    files: PlanFiles,
    why: Annotated[str, typer.Option(help="The reason, which the report will state.")],
    config: Config = None,
) -> None:
    """Record how and why a plan now departs from its registration."""
    plan_file, grid = _checked(files, config)
    _conclude(plan_file, grid, _amended(registration.amend(plan_file, grid, why)))


def keep(
    files: PlanFiles,
    why: Annotated[str, typer.Option(help="The reason, which the report will state.")],
    setting: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="A changed setting that has no effect. Repeat it for more."
        ),
    ] = None,
    evaluate_again: Annotated[
        bool, typer.Option("--evaluate-again", help="Keep the training, but not the scores.")
    ] = False,
    config: Config = None,
) -> None:
    """Record that an edit changes no result, and keep the runs that were made before it."""
    plan_file, grid = _checked(files, config)
    grid, edit = keep_runs(plan_file, grid, why, setting or (), evaluate_again)
    study = Study(plan_file, grid, registration.binding_registration(plan_file, grid))
    print(*advice(study), sep="\n", file=sys.stderr)
    print(f"Kept the runs of {listing(edit.arms)} across the change of {listing(edit.changed)}.")
    if study.registration:
        print(_amended(study.registration.deviations[-1]))
        print(f"Commit {registration_file(plan_file, grid.plan.study)} together with the edit.")


def _amended(deviation: Deviation) -> str:
    changes = "".join(f"\n  {change}" for change in deviation.differences)
    return f"Amended {timing(deviation)}:{changes}"


def _checked(files: list[Path], config: list[str] | None) -> tuple[Path, Grid]:
    plan_file, grid = open_grid(files, config)
    if plan_file not in files:
        raise UserError(f"{files[0]} names no `study`, so it is an overlay. Name the plan first.")
    check_components(Study(plan_file, grid, None), registering=True)
    return plan_file, grid


def _conclude(plan_file: Path, grid: Grid, message: str) -> None:
    study = Study(plan_file, grid, registration.binding_registration(plan_file, grid))
    print(*advice(study), sep="\n", file=sys.stderr)
    print(message, *map(elsewhere, other_results(grid)), sep="\n")
    print(f"Commit {registration_file(plan_file, grid.plan.study)} together with the plan.")


def fail(
    arm: Annotated[str, typer.Option(help="The run's arm.")],
    seed: Annotated[int, typer.Option(help="The run's seed.")],
    why: Annotated[str, typer.Option(help="The reason, which the report will state.")],
    files: Files = None,
    config: Config = None,
    task: Task = None,
) -> None:
    """Count a seed that always crashes as failed. It scores the floor, and is a deviation."""
    from rltrials.jobs.fail import count_as_failed

    study = Study(*open_grid(files, config), registration=None)
    run = study.trained_run(RunKey(arm, seed, task))
    migrate(study.paths)
    failure, deviation = count_as_failed(study, run, why)
    print(f"{run.key} counts as failed, and scores the floor from step {failure.step:,} on.")
    if deviation:
        path = registration_file(study.plan_file, study.plan.study)
        print(f"This is a deviation from the registration. Commit {path}.")
    print("Run the study again to finish it.")
