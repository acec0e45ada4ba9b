"""`rltrials verify`."""

from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.options import Config, open_grid
from rltrials.errors import UserError
from rltrials.provenance.machine import hold_process
from rltrials.study.grid import Grid
from rltrials.study.study import Study


def verify(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The study's folder, such as results/STUDY.")
    ],
    plan: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Also check the plan, which runs its code. Repeat it for overlays."
        ),
    ] = None,
    config: Config = None,
    replay: Annotated[
        list[str] | None,
        typer.Option(metavar="ARM[/SEED]", help="Evaluate these runs again. '*' is all of them."),
    ] = None,
) -> None:
    """Check a study's folder against its registration and its evaluations. Exits with 0 or 1."""
    from rltrials.verify import folder as checks

    if folder.name in ("", ".."):  # Only its name shows that it is the `exploratory` folder.
        folder = folder.resolve()
    paths, study = checks.study_of(folder), None
    if plan:
        plan_file, grid = open_grid(plan, config)
        hold_process(grid.plan.instruction_set)
        study = Study(plan_file, Grid(grid.plan, grid.plan_folder, paths.folder), registration=None)
    elif replay or config:
        raise UserError("--replay and --config need the study's plan. Name it with --plan.")
    findings = checks.verify(folder, study, replay or ())
    for title, sentences in (
        ("Checked", findings.passed),
        ("Computed from the evaluations", [] if findings.faults else findings.results),
        ("Not proved", findings.limits),
        ("Faults", findings.faults),
    ):
        if sentences:
            print(f"{title}:", *(f"  {sentence}" for sentence in sentences), "", sep="\n")
    print(f"{folder} {'does not verify' if findings.faults else 'verifies'}.")
    raise typer.Exit(1 if findings.faults else 0)
