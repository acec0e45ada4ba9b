"""The commands that follow a study: `rltrials status`, `watch` and `track`."""

from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.options import Config, Files, open_grid, plan_sources, study_place
from rltrials.errors import UserError, require_extra
from rltrials.migration.folder import migrate
from rltrials.plan.model import Plan
from rltrials.report.problems import describe
from rltrials.report.terminal import print_table
from rltrials.storage.attempts import read_attempts
from rltrials.storage.locks import lock
from rltrials.storage.paths import StudyPaths
from rltrials.study.loading import read_plan
from rltrials.study.outline import StoredGrid
from rltrials.study.study import Study
from rltrials.watch.caveats import caveats
from rltrials.watch.progress import Progress
from rltrials.watch.status import RunStatus, current_problems, study_status
from rltrials.words import duration, number


def status(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FOLDER | PLAN [OVERLAY]...]",
            help="A study's folder, or its plan. Default: config.yaml, or the only plan here.",
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Show each run as waiting, running, done or failed, and the stage that the study is in.

    It shows the plan that ran last, and imports none of the study's code.
    """
    folder, given = study_place(paths, config)
    if not (given or StudyPaths(folder).frozen_plans.is_dir()):
        raise UserError(f"{folder} holds no stored plan. Name results/STUDY, or the study's plan.")
    grid = StoredGrid(folder, given)
    attempts = read_attempts(grid.paths, grid.owners)
    if not (statuses := study_status(grid, attempts)) and not grid.plan.crossed:
        print("Every arm has `logs`, so nothing is run here. Run the plan to get its report.")
        return
    header = ["Arm", "Seed", "State", "Steps", "Steps/s", "Time left", "Log"]
    print_table(header, (_row(status, status.run.name in grid.trials) for status in statuses))
    for status in statuses:
        if status.failure:
            print(f"{status.run.key} counts as failed. {status.failure.reason}")
    if problems := current_problems(grid, statuses, attempts):
        print(describe(problems), end="\n\n")
    print(Progress(grid).sentences(statuses, attempts), *caveats(grid, statuses, given), sep="\n")


def _row(status: RunStatus, trial: bool) -> list[str]:
    run, arm = status.run, status.run.arm
    return [
        f"{arm} (trial)" if trial else str(arm),
        "" if run.seed is None else str(run.seed),
        status.state,
        f"{status.steps:,} / {arm.steps:,}" if arm.trained and not status.failure else "",
        number(status.rate) if status.rate else "",
        "" if status.finished else duration(status.seconds_left),
        str(status.log or ""),
    ]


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
    place, named = _place(paths or [], config), _named_plan(paths or [], config)
    # Streamlit and Matplotlib obey files in the working folder, which may be one that was received.
    with chdir(Path(__file__).parent):
        from rltrials.watch.dashboard.server import serve

        serve(place, named, host, port, refresh)


def _place(paths: list[Path], config: list[str] | None) -> Path:
    return study_place(paths, config)[0].resolve() if paths or config else Path.cwd()


def _named_plan(paths: list[Path], config: list[str] | None) -> Callable[[], Plan] | None:
    """Reads it anew, from any working folder."""
    if not (paths or config) or any(path.is_dir() for path in paths):
        return None
    files, settings, default = plan_sources(paths, config)
    return partial(read_plan, [file.absolute() for file in files], settings, default.absolute())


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
    migrate(study.paths)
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
