"""What a cluster's scheduler gave the job that this process is part of: its time and its GPUs."""

import math
import os
import re
import time
from pathlib import Path

from rltrials.provenance.machine import command_output

DEADLINE = "RLTRIALS_DEADLINE"
"""When the time that was asked for ends, in seconds since 1970.

A local workflow's jobs lack it, also inside someone's allocation, which they must not requeue.
"""
MARGIN_SECONDS = 20


def on_cluster() -> bool:
    return DEADLINE in os.environ


def slurm_job() -> str | None:
    """For one task of an array, `SLURM_JOB_ID` would name all its tasks."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ.get("SLURM_JOB_ID")


def job_id() -> str | None:
    return slurm_job() or os.environ.get("LSB_JOBID") or os.environ.get("PBS_JOBID")


def deadline() -> float:
    """When to have left, on the monotonic clock. SLURM may have changed the limit, and tells."""
    if not on_cluster():
        return math.inf
    job = slurm_job()
    told = job and command_output("squeue", "--noheader", "--jobs", job, "--format", "%L")
    left = seconds_left(told) if told else float(os.environ[DEADLINE]) - time.time()
    return time.monotonic() + left - MARGIN_SECONDS


def seconds_left(text: str) -> float:
    """Read SLURM's `[[days-]hours:]minutes:seconds`. Anything else means no limit."""
    match = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)
    if not match:
        return math.inf
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def requeue() -> None:
    """Ask SLURM for another allocation. Where that fails, the controller submits the job again."""
    if job := slurm_job():
        command_output("scontrol", "requeue", job)


def listed_gpus() -> list[str] | None:
    """Grid Engine and Torque name a job's GPUs, but do not hide the others from it."""
    if listed := os.environ.get("SGE_HGR_gpu"):  # noqa: SIM112 (so Grid Engine spells it)
        return re.findall(r"(\d+)(?:\s|$)", listed)
    if (file := Path(os.environ.get("PBS_GPUFILE", ""))).is_file():
        return re.findall(r"gpu(\d+)$", file.read_text(), re.MULTILINE)
    return None
