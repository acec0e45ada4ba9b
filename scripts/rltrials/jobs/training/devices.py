"""Which device a job computes on."""

import os

from rltrials.errors import UserError
from rltrials.storage.provenance import command_output


def visible_gpus() -> list[str]:
    """The ids of the NVIDIA GPUs that this process may use, found without torch."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        named = os.environ["CUDA_VISIBLE_DEVICES"].replace(" ", "").split(",")
        return [name for name in named if name not in ("", "-1")]
    return (
        command_output("nvidia-smi", "--query-gpu=index", "--format=csv,noheader") or ""
    ).split()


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
            f"{build * (device == 'cuda')}To use the CPU, run with `--config device=cpu`."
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
