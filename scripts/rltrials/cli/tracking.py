"""`rltrials track`."""

from rltrials.cli.options import Config, Files, open_grid
from rltrials.errors import UserError
from rltrials.extras import require
from rltrials.plan.study import Study
from rltrials.storage.locks import lock


def track(files: Files = None, config: Config = None) -> None:
    """Send the plan's trackers what they lack of the runs so far. Nothing is trained."""
    from rltrials.monitoring.trackers.sync import TrackerSync

    plan_file, grid = open_grid(files, config)
    study = Study(plan_file, grid, registration=None)
    if not (trackers := grid.plan.tracking.trackers()):
        raise UserError(
            "The plan names no tracker. Set `tracking`, or give `--config tracking=tensorboard`."
        )
    for name in trackers:
        require(name, f"tracking.{name}")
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
