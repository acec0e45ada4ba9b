"""What a job may use. None of it enters a hash or a registration."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import Count, LocalPath, NonNegative


def _gpu_count(given: float) -> float:
    if given == int(given):
        return int(given)
    if not 0.01 <= given < 1:
        raise ValueError("give a whole number of GPUs, or a share of one from 0.01 to 0.99")
    return given


class Stage(Settings):
    """The needs of one training or evaluation job."""

    threads: Count = 1
    """Cores of each job."""
    mem_mb: Count = 2000
    """Its memory. Local jobs run side by side only as far as the machine's memory allows."""
    runtime: Count = 240
    """Minutes of one allocation on a cluster. A longer run takes several."""
    gpu: Annotated[NonNegative, AfterValidator(_gpu_count)] | None = None
    """GPUs for each job, or a share of one. Left out, it follows `device` and `--resources`."""
    partition: str | None = None
    """The cluster's partition or queue."""
    account: str | None = None
    """The cluster's account or project."""
    gpu_model: Annotated[str, Field(pattern=r"^[\w.]+$")] | None = None
    """The kind of GPU to ask SLURM or LSF for, such as `a100`."""
    gres: Annotated[str, Field(pattern=r"^\w+(:[\w.]+){0,2}$")] | None = None
    """For a SLURM that wants `--gres`, such as `gpu:a100:1`, in place of `gpu` and `gpu_model`."""
    seeds_per_job: Count | None = None
    """The most runs that one job takes: together if the learner can, or else one after another.
    Left out, batches fill the cores and fit the memory."""

    def gpus(self, default: int) -> float:
        if self.gres and self.gres.startswith("gpu"):
            count = re.search(r":(\d+)$", self.gres)
            return int(count[1]) if count else 1
        if self.gpu is None:
            return 1 if self.gpu_model else default
        return self.gpu


class Resources(Settings):
    train: Stage = Stage()
    evaluate: Stage = Stage()
    preload: bool = True
    """Fork small jobs from one process that has imported their libraries."""
    conda: LocalPath | None = None
    """With `--sdm conda`, a file to use in place of those in `envs/`, which may add packages."""
    container: str | None = None
    """With `--sdm apptainer`, the file or URL of an image that has the packages of `envs/`."""
    checkpoint_seconds: NonNegative = 60
    """The time between checkpoints, and so about the most that a kill can cost."""
    keep_checkpoint_mb: NonNegative = 100
    """A finished run keeps its last checkpoint up to this size, so that a longer budget can go on
    from it. 0 keeps none."""
