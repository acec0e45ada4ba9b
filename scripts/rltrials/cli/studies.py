"""`rltrials new` and `rltrials run`."""

import shlex
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.starters import write_starter
from rltrials.errors import UserError
from rltrials.plan.loading import names_a_study
from rltrials.settings.yaml_reader import read_yaml
from rltrials.workflow.bundle import BUNDLE

SLURM_PROFILE = "profiles/slurm"


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")],
    starter: Annotated[
        str,
        typer.Option("--from", help="gymnasium, game, language, or a bundled study's name."),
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
