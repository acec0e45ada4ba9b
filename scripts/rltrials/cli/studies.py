"""`rltrials new`, `register`, `amend`, `keep` and `run`."""

import shlex
import sys
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from rltrials.analysis.disclosures import elsewhere
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.cli.options import Config, open_grid
from rltrials.cli.starters import write_starter
from rltrials.errors import UserError
from rltrials.provenance import registration
from rltrials.provenance.kept_edits import keep_runs
from rltrials.report.wording import timing
from rltrials.storage.paths import registration_file
from rltrials.storage.plans import Deviation
from rltrials.study.grid import Grid
from rltrials.study.loading import names_a_study
from rltrials.study.other_results import other_results
from rltrials.study.study import Study
from rltrials.words import listing
from rltrials.workflow.bundle import BUNDLE
from rltrials.workflow.preflight import advice, check_components

SLURM_PROFILE = "profiles/slurm"


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")],
    starter: Annotated[
        str,
        typer.Option(
            "--from",
            help="gymnasium, suite, script, game, dataset, language, or a bundled study's name.",
        ),
    ] = "gymnasium",
) -> None:
    """Write a commented starter plan, NAME.yaml, into this folder."""
    plan, *others = write_starter(name, starter, Path())
    print(f"Wrote {', '.join(map(str, [plan, *others]))}. Edit the plan, and then:")
    for command in ("register", "run"):
        print(f"  {shlex.join(['rltrials', command, str(plan)])}")


def run(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="The plan.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OVERLAY]... [SNAKEMAKE ARGUMENT]...",
            help="Overlays of the plan, then targets and flags such as --dry-run or --config.",
        ),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs to SLURM.")] = False,
) -> None:
    """Run a study on all cores, or carry on with it."""
    from rltrials.workflow.__main__ import main

    if str(plan).startswith("-"):
        raise UserError(f"Put the plan first, and {plan} after it.")
    if not names_a_study(read_yaml(plan)):
        raise UserError(f"{plan} names no `study`, so it is an overlay. Name the plan first.")
    given = arguments or []
    overlays = list(
        takewhile(lambda word: word.endswith((".yaml", ".yml")) and word[0] != "-", given)
    )
    rest = given[len(overlays) :] + ["--profile", SLURM_PROFILE] * slurm
    if slurm or not Path(SLURM_PROFILE).exists():
        rest = [str(BUNDLE / word) if word == SLURM_PROFILE else word for word in rest]
    targets = list(takewhile(lambda word: not word.startswith("-"), rest))
    main([*targets, "--configfile", str(plan), *overlays, *rest[len(targets) :]])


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
    check_components(Study(plan_file, grid, None))
    return plan_file, grid


def _conclude(plan_file: Path, grid: Grid, message: str) -> None:
    study = Study(plan_file, grid, registration.binding_registration(plan_file, grid))
    print(*advice(study), sep="\n", file=sys.stderr)
    print(message, *map(elsewhere, other_results(grid)), sep="\n")
    print(f"Commit {registration_file(plan_file, grid.plan.study)} together with the plan.")
