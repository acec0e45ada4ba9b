"""`rltrials register` and `rltrials amend`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.options import Config, open_grid
from rltrials.errors import UserError
from rltrials.plan import registration
from rltrials.plan.grid import Grid
from rltrials.plan.study import Study
from rltrials.reporting.wording import timing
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
    deviation = registration.amend(plan_file, grid, why)
    changes = "".join(f"\n  {change}" for change in deviation.differences)
    _conclude(plan_file, grid, f"Amended {timing(deviation)}:{changes}")


def _checked(files: list[Path], config: list[str] | None) -> tuple[Path, Grid]:
    plan_file, grid = open_grid(files, config)
    if plan_file not in files:
        raise UserError(f"{files[0]} names no `study`, so it is an overlay. Name the plan first.")
    check_components(Study(plan_file, grid, None))
    return plan_file, grid


def _conclude(plan_file: Path, grid: Grid, message: str) -> None:
    study = Study(plan_file, grid, registration.binding_registration(plan_file, grid))
    print(*advice(study), sep="\n", file=sys.stderr)
    print(message)
    print(f"Commit {registration.registration_file(plan_file, grid)} together with the plan.")
