"""`rltrials.run`: the workflow of `rltrials run`, in a process of its own.

Snakemake needs an event loop and signals to itself, and each run must read the user's code anew.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import IO, Any

from rltrials.api.settings.base import merge
from rltrials.errors import UserError
from rltrials.notebook.plan_files import as_data, write_plan
from rltrials.notebook.results import Results, load
from rltrials.storage.paths import StudyPaths
from rltrials.study.loading import read_plan
from rltrials.workflow.launching import run_arguments

MAX_LINES = 60
"""Of the workflow's output, in an error."""
# Jupyter sets these for its own display, which no job has.
KERNEL_SETTINGS = ("MPLBACKEND", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE")


def run(
    plan: str | PathLike[str] | Mapping[str, Any],
    *overlays: str | PathLike[str],
    verbose: bool = False,
    slurm: bool = False,
    flags: Sequence[str] = (),
    **config: Any,
) -> Results:
    """Run or resume a study as `rltrials run` does, and return its [`Results`](#results).

    `plan` is a file or a dict. A dict is saved as `STUDY.plan.yaml` in the working folder, which is
    then the plan's folder. `config` overlays it as `--config` does, and `flags` go to Snakemake, as
    in `["--cores", "4"]`. Only with `verbose` is progress printed. A KeyboardInterrupt comes
    through once the jobs have saved their work.
    """
    config = as_data(config)
    if isinstance(flags, str):
        raise UserError(f"flags: give a list of words, such as {flags.split()}.")
    files = [Path(overlay).expanduser() for overlay in overlays]
    if not isinstance(plan, Mapping):
        file = Path(plan).expanduser()
    elif files:  # These come between the plan and `config`.
        file = write_plan(as_data(plan))
    else:
        file, config = write_plan(merge(as_data(plan), config)), {}
    checked = read_plan([file, *files], config, file)
    partial = checked.only_arms or checked.only_seeds or checked.only_tasks
    # The paper's files are made now, since `save` may run none of the plan's code.
    words = [*map(str, files), "all", *([] if partial else ["paper"]), *map(str, flags)]
    if any(word.partition("=")[0] in ("--config", "-C", "--configfile") for word in words):
        raise UserError("flags: give overlays after the plan, and settings as keywords.")
    settings = [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in config.items()]
    _run_workflow(
        run_arguments(file, [*words, *(["--config"] if config else []), *settings], slurm), verbose
    )
    paths = StudyPaths(checked.results / checked.study)
    results = load(paths.summaries(checked.exploratory and not partial).folder)
    with suppress(UserError):  # Read now, as the next call may put another plan's in their place.
        _ = results.arms, results.scores
    return results


def _run_workflow(arguments: Sequence[str], verbose: bool) -> None:
    # A file, as a pipe would break with the kernel, or stay open for as long as a tracker lives.
    with tempfile.TemporaryDirectory(prefix="rltrials-") as scratch:
        log = Path(scratch, "output")
        with log.open("ab") as writing, log.open(errors="replace") as reading:
            workflow = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "rltrials.workflow.launching", *arguments],
                stdin=subprocess.PIPE,
                stdout=writing,
                stderr=subprocess.STDOUT,
                env={k: v for k, v in os.environ.items() if k not in KERNEL_SETTINGS},
                start_new_session=True,  # So each interrupt reaches it once, and only from us.
            )
            with workflow:
                _wait(workflow, reading if verbose else None)
        if workflow.returncode:
            lines = log.read_text(errors="replace").strip().splitlines()[-MAX_LINES:]
            said = "\n".join(lines).removeprefix("Error: ")
            raise UserError(said or f"The workflow was killed ({workflow.returncode}).")


def _wait(workflow: subprocess.Popen[bytes], shown: IO[str] | None) -> None:
    """Pass on each interrupt as a terminal does, and raise it once the workflow has stopped."""
    interrupt = None
    while workflow.returncode is None:
        try:
            with suppress(subprocess.TimeoutExpired):
                workflow.wait(0.2)
            if shown and (text := shown.read()):
                print(text, end="", flush=True)
        except KeyboardInterrupt as error:
            interrupt = error
            with suppress(ProcessLookupError):
                os.killpg(workflow.pid, signal.SIGINT)
    if interrupt:
        raise interrupt.with_traceback(None)
