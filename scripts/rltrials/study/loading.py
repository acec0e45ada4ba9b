"""From a plan's file, its overlays and `--config` to a checked grid."""

import json
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, product
from pathlib import Path
from typing import Any

from rltrials.api import plugins
from rltrials.api.settings.base import merge, normalize_key, validate
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.api.user_code import located
from rltrials.errors import UserError
from rltrials.migration.releases import registered_defaults
from rltrials.plan import kinds
from rltrials.plan.model import SITE_KEYS, Plan
from rltrials.provenance.frozen_code import Tree
from rltrials.storage.paths import registration_file
from rltrials.storage.plans import Outline, Registration
from rltrials.storage.secrets import without_secrets
from rltrials.study.checks import check_grid
from rltrials.study.grid import Grid
from rltrials.study.job_grid import JobGrid
from rltrials.study.secrets import files_of_settings, refuse_secrets, stored_settings


def names_a_study(content: Mapping[str, Any]) -> bool:
    """Whether a file is a plan, and not an overlay."""
    return "study" in map(normalize_key, content)


def load_grid(
    files: Sequence[Path], config: Mapping[str, Any], default: Path, fetch: bool = False
) -> tuple[Path, Grid]:
    """The plan's file and its grid. Only with `fetch` may its data be downloaded."""
    path, settings, sources = _merged(files, config, default)
    return path, build_grid(path, settings, sources, fetch=fetch)


def read_plan(files: Sequence[Path], config: Mapping[str, Any], default: Path) -> Plan:
    """None of the code that it names is imported."""
    _, settings, sources = _merged(files, config, default)
    with _faults_of(settings, sources):
        return validate(Plan, settings)


def _merged(
    files: Sequence[Path], config: Mapping[str, Any], default: Path
) -> tuple[Path, dict[str, Any], list[str]]:
    """The plan's file, its settings, and the names of their sources.

    The file that names a `study` is the plan, or else `default`. Other files overlay it in
    their order, and `config` overlays them all.
    """
    contents = {file: read_yaml(file) for file in files}
    plans = [file for file in files if names_a_study(contents[file])]
    if len(plans) > 1:
        raise UserError(
            f"Both {plans[0].name} and {plans[1].name} name a `study`, and one plan runs at a "
            "time. Take `study` out of an overlay; to rename a study, give `--config study=NAME`."
        )
    path = plans[0] if plans else default
    settings = contents[path] if plans else read_yaml(path)
    overlays = [file for file in files if file not in plans]
    for overlay in [*(contents[file] for file in overlays), config]:
        settings = merge(settings, overlay)
    sources = [path.name, *(file.name for file in overlays), *(["--config"] if config else [])]
    return path, settings, sources


def build_grid(
    plan_file: Path,
    settings: Mapping[str, Any],
    sources: Sequence[str],
    folder: Path | None = None,
    frozen: bool = False,
    tree: Tree | None = None,
    outline: Outline | None = None,
    fetch: bool = False,
) -> Grid:
    """`frozen` is whether the settings are those that a study has stored.

    With the `outline` that it stored beside them, the grid is a `JobGrid`.
    """
    with _faults_of(settings, sources):
        plan = validate(Plan, settings)
        path = registration_file(plan_file, plan.study)
        if registration := Registration.read(path) if path.exists() else None:
            plan = validate(Plan, merge(registered_defaults(registration), settings))
        plan_folder = tree.plan_folder if tree else plan_file.resolve().parent
        code = tree.code if tree else None
        if outline:
            return JobGrid(plan, plan_folder, folder, registration, code, outline)
        if fetch:
            _fetch_data(located(plan, plan_folder))
        grid = Grid(plan, plan_folder, folder, registration, code=code)
        if not frozen:
            refuse_secrets(stored_settings(grid), chain([path], files_of_settings(grid.paths)))
        check_grid(grid)
        return grid


def _fetch_data(plan: Plan) -> None:
    changes = [{}, plan.tuning.environment] if plan.tuning else [{}]
    for arm, task, changed in product((None, *plan.crossed), plan.tasks, changes):
        try:
            environment = kinds.environment_of(plan, arm, task, changed)
        except UserError:
            continue  # The grid tells of it, if it is used.
        environment.fetch()


@contextmanager
def _faults_of(settings: Mapping[str, Any], sources: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        faults = textwrap.indent(without_secrets(str(error), settings=settings), "  ")
        raise UserError(f"The plan ({' + '.join(sources)}) is not valid:\n{faults}") from None


def reproducing(
    plan_file: Path, files: Sequence[Path], config: Mapping[str, Any]
) -> tuple[str, ...]:
    """The command that gives this study again, less the settings of one machine."""
    paths = [os.path.relpath(file) for file in dict.fromkeys([plan_file, *files])]
    settings = [
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in config.items()
        if normalize_key(key) not in SITE_KEYS
    ]
    settings += [
        f"{normalize_key(key)}={Path(value).name}"
        for key, value in config.items()
        if normalize_key(key) in plugins.files_to_supply()
    ]
    names = [Path(path).name if path.startswith("..") else path for path in paths]
    return ("rltrials", "run", *names, *(["--config", *settings] if settings else []))
