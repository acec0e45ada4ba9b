"""What a plan asks of a cluster's scheduler, and the clusters that cannot run it."""

import sys
import time
from collections.abc import Callable
from typing import Any

from rltrials.errors import UserError
from rltrials.plan.model import Plan
from rltrials.plan.resources import Stage
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import StudyPaths
from rltrials.workflow.batches import RULES
from rltrials.workflow.snakemake_adapter import Snakemake


def scheduler_resources(asked: Stage, gpus: Callable[[Any], float] | None) -> dict[str, Any]:
    """Under each executor's own names. `gpus` gives a job's from its wildcards, if any has some."""
    named: dict[str, Any] = {
        **dict.fromkeys(("slurm_partition", "lsf_queue", "queue"), asked.partition),
        **dict.fromkeys(("slurm_account", "lsf_project", "account"), asked.account),
    }
    model = None if asked.gres else asked.gpu_model
    lsf = "-gpu num={:g}:j_exclusive=yes" + (f":gmodel={model}" if model else "")
    if gpus:
        named["gres"] = asked.gres and (lambda w: asked.gres if gpus(w) else None)
        named["gpu_model"] = model and (lambda w: model if gpus(w) else None)
        named["lsf_extra"] = lambda w: lsf.format(gpus(w)) if gpus(w) else None
    return {name: value for name, value in named.items() if value}


def require_shared_files(snakemake: Snakemake) -> None:
    if not snakemake.shares_files:
        raise UserError(
            "This executor or storage plugin gives jobs no shared file system. They need one, as "
            "they keep checkpoints, locks and the ledger beside their outputs. Use a cluster whose "
            "nodes share the results folder, or run parts of the study on several machines and "
            "join them with `rltrials merge`."
        )


def check_cluster(plan: Plan, snakemake: Snakemake) -> None:
    if " " in sys.executable:
        raise UserError(
            f"Snakemake cannot start cluster jobs with {sys.executable}, as its path has a "
            "space. Make the environment in a path without one."
        )
    if snakemake.in_slurm_arrays([*RULES, "replay"]):
        raise UserError(
            "Leave out `--slurm-array-jobs`. SLURM's plugin gives every task the resources of the "
            "first, and may never submit an array. The runs already go in batches, at most "
            "`--jobs` at a time."
        )
    for name in ("train", "evaluate"):
        _check_stage(name, plan, snakemake)


def _check_stage(name: str, plan: Plan, snakemake: Snakemake) -> None:
    stage, command = getattr(plan.resources, name), snakemake.qsub_command
    if stage.gres and snakemake.scheduler != "slurm":
        raise UserError(f"Only SLURM has a `gres`. Give resources.{name}.gpu in its place.")
    if plan.gpus(name) % 1 and not stage.gres:
        raise UserError(
            f"resources.{name}.gpu is a share of a GPU, but a cluster hands out whole ones. Set it "
            "to 1, or add the `gres` by which your SLURM shares a GPU, such as `shard:1`."
        )
    if stage.gpu_model and command and "{resources.gpu_model}" not in command:
        raise UserError(
            f"`qsub` has no common way to ask for resources.{name}.gpu_model. Name a queue of such "
            "GPUs as `partition`, or use {resources.gpu_model} in a copy of the profile."
        )


def wait_for_orphans(paths: StudyPaths) -> None:
    """A second job for a run that is still going would idle in its allocation."""
    told = False
    while going := [attempt for attempt in read_attempts(paths) if attempt.status == "running"]:
        if not told:
            told = True
            jobs = sorted({attempt.slurm_job for attempt in going if attempt.slurm_job})
            advice = f"run `scancel {' '.join(jobs)}`" if jobs else "cancel them"
            print(
                "Waiting for the jobs of an earlier workflow. To go on at once from their "
                f"checkpoints, {advice}.",
                file=sys.stderr,
            )
        time.sleep(10)
