"""The commands that compute: `rltrials run`, `prepare`, `estimate` and `evaluate`."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.options import Config, Files, Task, open_grid
from rltrials.errors import UserError
from rltrials.jobs.devices import LOCAL_GPUS, lease_folder, lease_gpus, local_pool
from rltrials.migration.folder import migrate
from rltrials.provenance.machine import hold_process
from rltrials.report.own_files import require_room, update_ledger
from rltrials.report.terminal import print_table
from rltrials.storage.paths import RunKey
from rltrials.study.batches import Room, forecast
from rltrials.study.study import Study
from rltrials.words import duration, number, size
from rltrials.workflow.launching import run_arguments
from rltrials.workflow.machine import jobs_that_fit, local_gpus, memory_mb
from rltrials.workflow.preflight import check_components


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
    main(run_arguments(plan, arguments or [], slurm))


def prepare(files: Files = None, config: Config = None) -> None:
    """Fetch or make a plan's data sets, models and other inputs, as a run does first."""
    _prepared_study(files, config)
    print("The plan's inputs are ready.")


def estimate(
    files: Files = None,
    config: Config = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to train each arm.")] = 10,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Jobs at a time. Default: what this machine fits.")
    ] = None,
) -> None:
    """Estimate the whole plan's time and disk from a short probe of each arm on each task."""
    from rltrials.jobs.estimate_cost import estimate_cost, trial_cost

    with _ready_study(files, config, "train") as study:
        plan, grid = study.plan, study.grid
        if not grid.runs:
            raise UserError("Every arm has `logs`, so nothing is run here, and there is no cost.")
        fitting = jobs_that_fit(plan, len(local_pool() or ()))
        local = (jobs := jobs or fitting) <= fitting  # More jobs than that are meant for a cluster.
        room = Room(plan.resources.train, jobs, memory_mb() if local else None)
        batches, sizes, jobs = forecast(study, room)
        runs = Counter(str(run.arm) for run in grid.runs.values())
        costs = {
            str(arm): estimate_cost(study, arm, seconds, sizes.get(str(arm), 1), local)
            for arms in grid.by_task.values()
            for arm in arms
        }
        trials, sizes, _ = forecast(study, room, trials=True)
        batches += [[f"{name} (trials)" for name in batch] for batch in trials]
        for arm in grid.trained_arms() if plan.tuning else ():
            if (cost := costs[str(arm)]).batch != sizes[str(arm)]:
                cost = estimate_cost(study, arm, seconds, sizes[str(arm)], local)
            runs[f"{arm} (trials)"] = len(grid.searches[arm.name].tuning.seeds)
            costs[f"{arm} (trials)"] = trial_cost(study, arm, cost)
    update_ledger(study)
    print_table(
        ["Arm", "Runs", "Steps/s", "Batch", "Training", "Evaluation", "Disk"],
        (
            [
                name,
                str(runs[name]),
                number(cost.rate) if cost.rate else "",
                str(cost.batch) if cost.rate else "",
                duration(runs[name] * cost.training_seconds),
                duration(runs[name] * cost.evaluation_seconds),
                size(runs[name] * cost.kept_bytes),
            ]
            for name, cost in costs.items()
        ),
    )
    times = {name: c.training_seconds + c.evaluation_seconds for name, c in costs.items()}
    work = sum(runs[name] * time for name, time in times.items())
    # A run waits for its batch, and for that of the run that it starts from.
    lengths = [sum(costs[name].training_seconds for name in batch) for batch in batches]
    slowest = dict.fromkeys(costs, 0.0)
    for batch, length in zip(batches, lengths, strict=True):
        slowest |= {name: max(slowest[name], length) for name in batch}
    waits = {
        str(arm): sum(slowest[str(source)] for source in arm.lineage[1:])
        for arm in grid.trained_arms()
    }
    longest = max(
        waits.get(name, 0) + slowest[name] + cost.evaluation_seconds for name, cost in costs.items()
    )
    # Three batches on two cores take as long as four.
    idle = -len(batches) % jobs * min(lengths, default=0)
    disk = sum(runs[name] * cost.kept_bytes for name, cost in costs.items())
    disk += max(min(jobs * it.batch, runs.total()) * it.checkpoint_bytes for it in costs.values())
    print(
        f"The whole plan: {duration(work)} of jobs, about "
        f"{duration(max((work + idle) / jobs, longest))} with {jobs} at a time, and {size(disk)} "
        f"of disk ({size(shutil.disk_usage(study.paths.folder).free)} free)."
    )
    if plan.stages:
        first = Counter(str(run.arm) for run in study.looks.runs(1))
        later = sum((runs[name] - count) * times[name] for name, count in first.items())
        print(
            "That is if every stage runs. If the first look closes every hypothesis, it is "
            f"{duration(work - later)} of jobs."
        )


def evaluate(
    arm: Annotated[str, typer.Option(help="The run's arm.")],
    seed: Annotated[int, typer.Option(help="The run's seed.")],
    files: Files = None,
    config: Config = None,
    task: Task = None,
    step: Annotated[
        int | None, typer.Option(help="A snapshot or checkpoint. Default: the newest.")
    ] = None,
) -> None:
    """Evaluate one checkpoint, even of an unfinished run. The study's scores stay as they are."""
    from rltrials.jobs.saved_policies import evaluate_checkpoint

    with _ready_study(files, config, "evaluate") as study:
        path, entries = evaluate_checkpoint(study, study.trained_run(RunKey(arm, seed, task)), step)
    update_ledger(study)
    print_table(
        [f"At step {entries[0].step:,}", *(entry.task for entry in entries)],
        ([name, *(number(e.scores[name]) for e in entries)] for name in entries[0].scores),
    )
    print(f"Every episode is in {path}.")


@contextmanager
def _ready_study(files: Files, config: Config, stage: str) -> Iterator[Study]:
    """The study with its inputs made and its GPUs held."""
    study = _prepared_study(files, config)
    pool = local_gpus(study.plan, offered=None)
    os.environ[LOCAL_GPUS] = ",".join(pool)
    with lease_gpus(pool, study.plan.gpus(stage), lease_folder()):
        yield study


def _prepared_study(files: Files, config: Config) -> Study:
    """No registration binds it, or is altered."""
    from rltrials.jobs import train

    # The plan's code is imported before its GPUs are known. Asking CUDA would fix which it sees.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    study = Study(*open_grid(files, config, fetch=True), registration=None)
    hold_process(study.plan.instruction_set)
    check_components(study)
    require_room(study)
    migrate(study.paths)
    for key, recipe in study.grid.recipes().items():
        recipe.check(study.site())
        train.prepare(study, key)
    return study
