"""The arguments that name a plan, shared by the commands."""

import re
from pathlib import Path
from typing import Annotated

import typer

from rltrials.api.settings.base import merge
from rltrials.api.settings.yaml_reader import parse_yaml, read_yaml, split_setting
from rltrials.errors import UserError
from rltrials.plan.model import Plan
from rltrials.study.grid import Grid
from rltrials.study.loading import load_grid, names_a_study, read_plan

DEFAULT_PLAN = Path("config.yaml")

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[PLAN [OVERLAY]...]",
        help="The plan, and overlays. Default: config.yaml, or the only plan in this folder.",
    ),
]
Config = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="Settings to lay over the files."),
]

Task = Annotated[str | None, typer.Option(help="The run's task, in a suite.")]


def one_setting_a_flag(words: list[str]) -> list[str]:
    """Let `--config a=1 b=2` mean to every command what it means to Snakemake."""
    spelt: list[str] = []
    for word in words:
        if spelt[-2:-1] == ["--config"] and re.match(r"[\w.]+=", word):
            spelt.append("--config")
        spelt.append(word)
    return spelt


def open_grid(
    files: list[Path] | None, config: list[str] | None, fetch: bool = False
) -> tuple[Path, Grid]:
    return load_grid(*plan_sources(files, config), fetch=fetch)


def study_place(paths: list[Path] | None, config: list[str] | None) -> tuple[Path, Plan | None]:
    """The folder that is named, or else a plan's folder and that plan. No code is imported."""
    paths = paths or []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Name a folder with results, or a plan.")
    if not any(path.is_dir() for path in paths):
        plan = read_plan(*plan_sources(paths, config))
        return plan.results.expanduser() / plan.study, plan
    if len(paths) > 1 or config:
        raise UserError("Name one folder by itself. Overlays and --config go with a plan.")
    return paths[0], None


def plan_sources(
    files: list[Path] | None, config: list[str] | None
) -> tuple[list[Path], dict[str, object], Path]:
    settings: dict[str, object] = {}
    for entry in config or ():
        key, value = split_setting(entry)
        settings = merge(settings, parse_yaml(f"{key}: {value}", "--config"))
    if not files and not DEFAULT_PLAN.exists():
        files = [path for path in sorted(Path().glob("*.y*ml")) if names_a_study(read_yaml(path))]
        if len(files) != 1:
            found = f"several: {', '.join(map(str, files))}" if files else "none"
            raise UserError(f"Name a plan. This folder has {found}.")
    return files or [], settings, DEFAULT_PLAN
