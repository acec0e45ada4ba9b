"""The arguments that name a plan, shared by the commands."""

from pathlib import Path
from typing import Annotated

import typer

from rltrials.errors import UserError
from rltrials.plan.grid import Grid
from rltrials.plan.loading import load_grid
from rltrials.plan.reading import parse_yaml
from rltrials.plan.settings import merge

DEFAULT_PLAN = Path("config.yaml")

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[PLAN] [OVERLAY]...", help="The plan (config.yaml if left out), and overlays."
    ),
]
Config = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="A setting, as for ./run. Repeatable."),
]


def open_grid(files: list[Path] | None, config: list[str] | None) -> tuple[Path, Grid]:
    settings: dict[str, object] = {}
    for entry in config or ():
        key, equals, value = entry.partition("=")
        if not equals:
            raise UserError(f"--config {entry}: expected KEY=VALUE.")
        settings = merge(settings, parse_yaml(f"{key}: {value}", "--config"))
    return load_grid(files or [], settings, DEFAULT_PLAN)
