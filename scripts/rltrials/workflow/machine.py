"""What this machine can give a study's local jobs: cores, memory, GPUs, and no sleep."""

import math
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from rltrials.errors import UserError, warn
from rltrials.jobs.devices import visible_gpus
from rltrials.plan.model import Plan

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
INHIBITORS = (
    ("caffeinate", "-i"),
    ("systemd-inhibit", "--what=idle:sleep", "--who=rltrials", "--why=A study is running"),
)


def memory_mb() -> int:
    """The machine's, unless a container or a SLURM allocation has less."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    node, each, cores = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if allocated := node or each * cores:
        limits.append(allocated * 2**20)
    return min(limits) // 10**6


def warn_of_memory(plan: Plan) -> None:
    for stage in ("train", "evaluate"):
        if (wanted := getattr(plan.resources, stage).mem_mb) > (memory := memory_mb()):
            warn(
                f"resources.{stage}.mem_mb is {wanted:,}, but this machine has {memory:,} MB. "
                "These jobs may be killed for want of memory."
            )


def jobs_that_fit(plan: Plan, gpus: int) -> int:
    """Training jobs side by side."""
    needs = plan.resources.train
    # As Snakemake counts them: an allocation or a container may have only some of the machine's.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    counts = [cores // needs.threads, memory_mb() // needs.mem_mb]
    if gpus and (wanted := plan.gpus("train")):
        counts.append(gpus * int(1 / wanted) if wanted < 1 else gpus // int(wanted))
    return max(min(counts), 1)


def local_gpus(plan: Plan, offered: int | None) -> list[str]:
    """The GPUs that local jobs will share. Refuses a plan that this machine cannot serve."""
    visible = visible_gpus()
    wanted = math.ceil(max(plan.gpus(stage, bool(offered)) for stage in ("train", "evaluate")))
    if plan.device == "mps" and sys.platform != "darwin":
        raise UserError("device is mps, which only a Mac has. Set it to auto, cpu or cuda.")
    if plan.device == "auto" and visible and not wanted:
        print(
            f"Note: training on the CPU. Give `--resources gpu={len(visible)}` to use this "
            "machine's GPUs, or set `device: cpu`.",
            file=sys.stderr,
        )
    if plan.device in ("cpu", "mps"):
        # The learner needs none, so only an offer counts: an environment may render on one.
        return (visible or [str(index) for index in range(offered)])[:offered] if offered else []
    if not wanted:
        return []
    if sys.platform == "darwin":
        raise UserError(
            f"The plan asks for an NVIDIA GPU (device: {plan.device}), which a Mac does not have. "
            "Give `--config device=mps` for its own GPU, or `--config device=cpu`."
        )
    if max(wanted, offered or 0) > len(visible):
        raise UserError(
            f"{max(wanted, offered or 0)} GPU(s) are asked for (device: {plan.device}), but this "
            f"machine shows {len(visible)} to CUDA. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES. "
            "To run on the CPU, give `--config device=cpu` and no `--resources gpu`."
        )
    if offered is not None and offered < wanted:
        raise UserError(f"Each job needs {wanted} GPU(s), but --resources offers {offered}.")
    return visible[:offered]


def keep_awake() -> subprocess.Popen[bytes] | None:
    """Hold off sleep while the returned process is kept.

    It waits on a pipe from this one, so it ends even if this process is killed.
    """
    quiet = subprocess.DEVNULL
    for command in INHIBITORS:
        if shutil.which(command[0]) and not subprocess.call([*command, "true"], stderr=quiet):
            return subprocess.Popen([*command, "cat"], stdin=subprocess.PIPE, stderr=quiet)
    if psutil.sensors_battery():
        print("Note: this laptop could not be kept awake. Turn off its sleep.", file=sys.stderr)
    return None
