"""Which device a job computes on, and how local jobs share GPUs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rltrials.errors import UserError
from rltrials.storage.locks import lock
from rltrials.storage.provenance import command_output

# Set for local jobs alone: the GPUs that they share among themselves, as `0,1`.
LOCAL_GPUS = "RLTRIALS_LOCAL_GPUS"


def visible_gpus() -> list[str]:
    """The ids of the NVIDIA GPUs that this process may use, found without torch."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        named = os.environ["CUDA_VISIBLE_DEVICES"].replace(" ", "").split(",")
        return [name for name in named if name not in ("", "-1")]
    return (
        command_output("nvidia-smi", "--query-gpu=index", "--format=csv,noheader") or ""
    ).split()


def device_for(setting: str, gpus: int) -> str:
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
        raise UserError(
            f"The plan asks for {device}, but torch {torch.__version__} finds no such device here. "
            "Check the driver and torch's build, or run with `--config device=cpu`."
        )
    if deterministic:
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.benchmark = False
    return torch.cuda.get_device_name() if device == "cuda" else "Apple GPU"


def gpu_name(device: str) -> str | None:
    """Found without torch."""
    if device != "cuda":
        return None
    names = command_output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return (names or "GPU").splitlines()[0]


@contextmanager
def lease_gpus(pool: Sequence[str], count: int, locks: Path) -> Iterator[None]:
    """Wait for `count` free GPUs of the pool, and hide all others. Snakemake only counts them."""
    if count > len(pool):
        raise UserError(
            f"A job asks for {count} GPU(s), but {len(pool)} are on offer. Give "
            "`--resources gpu=N`, or lower `gpu` under the plan's `resources`."
        )
    with ExitStack() as held:
        while len(leased := _take_free(pool, count, locks, held)) < count:
            held.close()  # Holding some while waiting for more could deadlock two jobs.
            time.sleep(1)
        if leased:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(leased)
        yield


def _take_free(pool: Sequence[str], count: int, locks: Path, held: ExitStack) -> list[str]:
    leased: list[str] = []
    for gpu in pool:
        if len(leased) < count and (lease := lock(locks / f"gpu-{gpu.replace('/', '-')}.lock")):
            held.enter_context(lease)
            leased.append(gpu)
    return leased
