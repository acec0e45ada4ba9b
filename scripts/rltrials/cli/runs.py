"""`rltrials status`, `estimate`, `evaluate` and `fail`: runs before, during and after training."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rltrials.cli.options import Config, Files, open_grid, study_place
from rltrials.errors import UserError
from rltrials.jobs.training.gpu_leases import LOCAL_GPUS, lease_folder, lease_gpus, local_pool
from rltrials.report.own_files import require_room, update_ledger
from rltrials.report.terminal import print_table
from rltrials.storage.attempts import read_attempts
from rltrials.storage.instruction_sets import hold_process
from rltrials.storage.paths import RunKey, StudyPaths, registration_file
from rltrials.storage.problems import describe
from rltrials.study.looks import Looks
from rltrials.study.outline import StoredGrid
from rltrials.study.study import Study
from rltrials.units import duration, size
from rltrials.watch.status import current_problems, study_status
from rltrials.watch.time_left import TimeLeft
from rltrials.words import listing, number
from rltrials.workflow.machine import jobs_that_fit, local_gpus
from rltrials.workflow.preflight import check_components

Task = Annotated[str | None, typer.Option(help="The run's task, in a suite.")]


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
    attempts = read_attempts(grid.paths)
    statuses = study_status(grid, attempts)
    print_table(
        ["Arm", "Seed", "State", "Steps", "Steps/s", "Time left", "Log"],
        (
            [
                str(status.run.arm) + " (trial)" * (status.run.name in grid.trials),
                "" if status.run.seed is None else str(status.run.seed),
                status.state,
                f"{status.steps:,} / {status.run.arm.steps:,}"
                * (status.run.arm.trained and not status.failure),
                number(status.rate) if status.rate else "",
                "" if status.finished else duration(status.seconds_left),
                str(status.log or ""),
            ]
            for status in statuses
        ),
    )
    for status in statuses:
        if status.failure:
            print(f"{status.run.key} counts as failed. {status.failure.reason}")
    if problems := current_problems(grid, statuses, attempts):
        print(describe(problems), end="\n\n")
    if stage := Looks(grid).progress():
        print(stage)
    states = Counter(status.state for status in statuses)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    print(f"{counts}. {TimeLeft(grid).sentence(statuses)}".strip())
    if given and (others := grid.differs_from(given)):
        print(
            f"That is the plan as it last ran, with other settings of {listing(others)}. "
            "`rltrials run PLAN --dry-run` shows what the present one would do."
        )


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
        arms = [arm for arms in grid.by_task.values() for arm in arms]
        costs = {str(arm): estimate_cost(study, arm, seconds) for arm in arms}
    runs = Counter(str(run.arm) for run in grid.runs.values())
    for arm in grid.trained_arms() if plan.tuning else ():
        runs[f"{arm} (trials)"] = len(grid.searches[arm.name].tuning.seeds)
        costs[f"{arm} (trials)"] = trial_cost(study, arm, costs[str(arm)])
    update_ledger(study)
    print_table(
        ["Arm", "Runs", "Steps/s", "Training", "Evaluation", "Disk"],
        (
            [
                name,
                str(runs[name]),
                number(cost.rate) if cost.rate else "",
                duration(runs[name] * cost.training_seconds),
                duration(runs[name] * cost.evaluation_seconds),
                size(runs[name] * cost.kept_bytes),
            ]
            for name, cost in costs.items()
        ),
    )
    jobs = jobs or jobs_that_fit(plan, len(local_pool() or ()))
    times = {name: c.training_seconds + c.evaluation_seconds for name, c in costs.items()}
    work = sum(runs[name] * time for name, time in times.items())
    # A run waits for the one that it starts from.
    waits = {
        str(arm): sum(costs[str(source)].training_seconds for source in arm.lineage[1:])
        for arm in grid.trained_arms()
    }
    longest = max(time + waits.get(name, 0) for name, time in times.items())
    disk = sum(runs[name] * cost.kept_bytes for name, cost in costs.items())
    disk += min(jobs, runs.total()) * max(cost.checkpoint_bytes for cost in costs.values())
    print(
        f"The whole plan: {duration(work)} of jobs, about "
        f"{duration(max(work / jobs, longest))} with {jobs} at a time, and {size(disk)} "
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
    from rltrials.jobs.evaluate_checkpoint import evaluate_checkpoint

    with _ready_study(files, config, "evaluate") as study:
        path, entries = evaluate_checkpoint(study, study.trained_run(RunKey(arm, seed, task)), step)
    update_ledger(study)
    print_table(
        [f"At step {entries[0].step:,}", *(entry.task for entry in entries)],
        ([name, *(number(e.scores[name]) for e in entries)] for name in entries[0].scores),
    )
    print(f"Every episode is in {path}.")


def fail(
    arm: Annotated[str, typer.Option(help="The run's arm.")],
    seed: Annotated[int, typer.Option(help="The run's seed.")],
    why: Annotated[str, typer.Option(help="The reason, which the report will state.")],
    files: Files = None,
    config: Config = None,
    task: Task = None,
) -> None:
    """Count a seed that always crashes as failed. It scores the floor, and is a deviation."""
    from rltrials.jobs.fail import count_as_failed

    study = Study(*open_grid(files, config), registration=None)
    run = study.trained_run(RunKey(arm, seed, task))
    failure, deviation = count_as_failed(study, run, why)
    print(f"{run.key} counts as failed, and scores the floor from step {failure.step:,} on.")
    if deviation:
        path = registration_file(study.plan_file, study.plan.study)
        print(f"This is a deviation from the registration. Commit {path}.")
    print("Run the study again to finish it.")


@contextmanager
def _ready_study(files: Files, config: Config, stage: str) -> Iterator[Study]:
    """The study with its inputs made and its GPUs held. No registration binds it, or is altered."""
    from rltrials.jobs.compute import prepare

    # The plan's code is imported before its GPUs are known. Asking CUDA would fix which it sees.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    study = Study(*open_grid(files, config), registration=None)
    hold_process(study.plan.instruction_set)
    check_components(study)
    require_room(study)
    pool = local_gpus(study.plan, offered=None)
    os.environ[LOCAL_GPUS] = ",".join(pool)
    for key, recipe in study.grid.recipes().items():
        recipe.check(study.site())
        prepare(study, key)
    with lease_gpus(pool, study.plan.gpus(stage), lease_folder()):
        yield study
