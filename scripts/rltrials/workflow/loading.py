"""Find the study that Snakemake is asked for: on its command line, or in a `module` statement."""

import os
import sys
from pathlib import Path
from typing import Any

from rltrials.api.settings.yaml_reader import read_yaml, retyped
from rltrials.errors import warn
from rltrials.study.grid import Grid
from rltrials.study.loading import build_grid, load_grid, names_a_study, reproducing
from rltrials.study.registration import binding_registration
from rltrials.study.study import Study
from rltrials.study.versions import Versions
from rltrials.workflow.bundle import BUNDLE
from rltrials.workflow.preflight import advice, check_components
from rltrials.workflow.snakemake_adapter import Snakemake

DEFAULT_PLAN = BUNDLE / "config.yaml"
# Each cluster job parses the Snakefile again, and finds the frozen plan's path in this variable.
FROZEN_PLAN = "RLTRIALS_PLAN"


def load_study(snakemake: Snakemake, config: dict[str, Any]) -> Study:
    if not snakemake.is_controller:
        return Study.thaw(Path(os.environ[FROZEN_PLAN]))
    if config and snakemake.is_module:
        plan_file, grid = _of_module(snakemake, retyped(dict(config)))
        command: tuple[str, ...] = ("snakemake", "--cores", "all")
    else:
        files, config = snakemake.command_line()
        config = retyped(config)
        plan_file, grid = load_grid(files, config, DEFAULT_PLAN, not snakemake.is_dry_run)
        command = reproducing(plan_file, files, config)
    registration = binding_registration(plan_file, grid)
    grid, upgrades = Versions(grid).follow_upgrades(registration)
    study = Study(plan_file, grid, registration, command)
    check_components(study, bool(snakemake.offered_gpus))
    for line in (*advice(study), *upgrades):
        if line.startswith("Warning: "):
            warn(line.removeprefix("Warning: "))
        else:
            print(line, file=sys.stderr)
    return study


def _of_module(snakemake: Snakemake, config: dict[str, Any]) -> tuple[Path, Grid]:
    """A module's `config` names a file under `plan`, is a plan, or overlays the default one."""
    if "plan" in config or not names_a_study(config):
        plan_file = Path(config.pop("plan", DEFAULT_PLAN))
        return load_grid([], config, plan_file, not snakemake.is_dry_run)
    # The registration lies beside the file that the plan came from.
    main_snakefile, files = snakemake.importer()
    plans = [file for file in files if names_a_study(read_yaml(file))]
    plan_file = plans[-1] if plans else main_snakefile
    sources = ["the module's config"]
    return plan_file, build_grid(plan_file, config, sources, fetch=not snakemake.is_dry_run)
