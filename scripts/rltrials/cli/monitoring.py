"""`rltrials watch` and `rltrials track`."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.options import Config, Files, open_grid, study_place
from rltrials.errors import UserError, require_extra
from rltrials.storage.locks import lock
from rltrials.study.study import Study


def watch(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FOLDER | PLAN [OVERLAY]...]",
            help="A study's folder, one with results in it, or a plan. Default: this folder.",
        ),
    ] = None,
    config: Config = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8501,
    host: Annotated[
        str, typer.Option(help="The address to listen on. There is no password.")
    ] = "127.0.0.1",
    refresh: Annotated[float, typer.Option(min=1, max=3600, help="Seconds between reads.")] = 5,
) -> None:
    """Follow training on a dashboard. It runs no study's code, and shows no evaluation score."""
    require_extra("streamlit", "`rltrials watch`")
    if not host.strip():  # To a socket, that means every address.
        raise UserError("--host is empty. Give an address, or leave it out for 127.0.0.1.")
    place = _place(paths or [], config)
    # Streamlit and Matplotlib obey files in the working folder, which may be one that was received.
    with chdir(Path(__file__).parent):
        from rltrials.watch.dashboard.server import serve

        serve(place, host, port, refresh)


def _place(paths: list[Path], config: list[str] | None) -> Path:
    return study_place(paths, config)[0].resolve() if paths or config else Path.cwd()


def track(files: Files = None, config: Config = None) -> None:
    """Send the plan's trackers what they lack of the runs so far. Nothing is trained."""
    from rltrials.watch.trackers.sync import TrackerSync

    plan_file, grid = open_grid(files, config)
    study = Study(plan_file, grid, registration=None)
    if not (trackers := grid.plan.tracking.trackers()):
        raise UserError(
            "The plan names no tracker. Set `tracking`, or give `--config tracking=tensorboard`."
        )
    for name in trackers:
        require_extra(name, f"tracking.{name}")
    if not any(run.paths.folder.exists() for run in grid.selected()):
        raise UserError(
            f"No run of this plan has begun in {grid.paths.folder}. Run the study first."
        )
    problems = []
    for name in trackers:
        if not (held := lock(study.paths.sink("tracker", name, "lock"))):
            problems.append(f"{name}: a running workflow is feeding it already.")
            continue
        with held:
            faults = dict.fromkeys(TrackerSync(study, name).sync(final=True))
        problems += [f"{name}: {fault}" for fault in faults]
        if not faults:
            print(f"{name} is up to date: {grid.paths.tracker(name)}")
    if problems:
        raise UserError("\n".join(problems))
