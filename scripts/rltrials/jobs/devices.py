"""Which device a job computes on, and how the jobs on one machine share its GPUs."""

import math
import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO

from rltrials.errors import UserError
from rltrials.jobs.allocation import job_id, listed_gpus
from rltrials.provenance.machine import command_output
from rltrials.storage.files import cache_folder
from rltrials.storage.locks import lock

# Set for local jobs alone: the GPUs that they share among themselves, as `0,1`.
LOCAL_GPUS = "RLTRIALS_LOCAL_GPUS"
PARTS = 1000
"""A GPU is that many bytes of a lock file, and a share of it is a range of them."""


def visible_gpus() -> list[str]:
    """The ids of the NVIDIA GPUs that this process may use, found without torch."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        named = os.environ["CUDA_VISIBLE_DEVICES"].replace(" ", "").split(",")
        return [name for name in named if name not in ("", "-1")]
    return (
        listed_gpus()
        or (
            command_output("nvidia-smi", "--query-gpu=index", "--format=csv,noheader") or ""
        ).split()
    )


def device_for(setting: str, gpus: float) -> str:
    """The torch device that a plan's `device` means for a job that holds `gpus` GPUs."""
    if setting in ("cpu", "mps"):
        return setting
    return "cuda" if gpus else "cpu"


def claim_device(device: str, deterministic: bool) -> str | None:
    """Check that an accelerator is really there, and return its name."""
    if device == "cpu":
        return None
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    import torch

    if not (torch.cuda.is_available() if device == "cuda" else torch.backends.mps.is_available()):
        build = (
            "Its usual build needs NVIDIA's driver 580 or newer and a GPU newer than the V100; "
            "otherwise install its cu126 build. "
        )
        raise UserError(
            f"The plan asks for {device}, but torch {torch.__version__} finds no such device here. "
            f"{build if device == 'cuda' else ''}To use the CPU, run with `--config device=cpu`."
        )
    if deterministic:
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.benchmark = False
    return torch.cuda.get_device_name() if device == "cuda" else "Apple GPU"


def gpu_name(device: str) -> str | None:
    """That of the first GPU that the job may use, found without torch."""
    if device != "cuda":
        return None
    own = [f"--id={gpu}" for gpu in visible_gpus()[:1]]
    names = command_output("nvidia-smi", *own, "--query-gpu=name", "--format=csv,noheader")
    return (names or "GPU").splitlines()[0]


def local_pool() -> list[str] | None:
    """None for a job on a cluster, whose scheduler hands out the GPUs."""
    named = os.environ.get(LOCAL_GPUS)
    return None if named is None else [gpu for gpu in named.split(",") if gpu]


def lease_folder() -> Path:
    """One for all of a user's studies on a host, unless a scheduler has numbered a job's own."""
    job = job_id() if "CUDA_VISIBLE_DEVICES" in os.environ else None
    return cache_folder() / "gpus" / "-".join(filter(None, [socket.gethostname(), job]))


def own_gpus(count: float) -> AbstractContextManager[None]:
    """A job's lease. On a cluster it may see more than its own, as in a group of jobs."""
    if (pool := local_pool()) is not None:
        return lease_gpus(pool, count, lease_folder())
    pool = visible_gpus() if count else []
    return lease_gpus(pool, count, lease_folder() if len(pool) > math.ceil(count) else None)


def gpus_at_hand(count: float, setting: str) -> float:
    """Of the `count` that a job was to lease, those that the ledger may name."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ or count <= (seen := len(visible_gpus())):
        return count
    if setting in ("cpu", "mps"):  # The learner needs none.
        return seen
    raise UserError(
        f"The job needs {count} GPU(s), but {socket.gethostname()} shows it {seen}. Check that "
        "its queue or partition has GPUs, and that the profile asks for them."
    )


@contextmanager
def lease_gpus(pool: Sequence[str], count: float, locks: Path | None) -> Iterator[None]:
    """Wait for `count` GPUs of the pool, or a share of one, and hide all others.

    With no lease a job sees none, or a script that takes any GPU it finds would train unrecorded.

    CUDA reads which are visible only once, so this must come before a user's code is imported.
    """
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # As nvidia-smi numbers them.
    if locks is None:  # All are this job's own.
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(pool)
        yield
        return
    count = min(count, len(pool))
    wanted, parts = (1, int(count * PARTS)) if 0 < count < 1 else (int(count), PARTS)
    told = False
    with ExitStack() as held:
        while len(leased := _take_free(pool, wanted, parts, locks)) < wanted:
            for lease in leased.values():  # To wait while holding some could deadlock two jobs.
                lease.close()
            if not told:
                told = True
                print("Waiting for a GPU that another job holds.", file=sys.stderr)
            time.sleep(1)
        for lease in leased.values():
            held.enter_context(lease)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(leased)
        yield


def _take_free(pool: Sequence[str], wanted: int, parts: int, locks: Path) -> dict[str, IO[bytes]]:
    """Each GPU gets one job before any gets a second."""
    leased: dict[str, IO[bytes]] = {}
    for start in range(0, PARTS - parts + 1, parts):
        for gpu in pool:
            file = locks / f"{gpu.replace('/', '-')}.lock"
            if len(leased) < wanted and (lease := lock(file, start, parts)):
                leased[gpu] = lease
    return leased
