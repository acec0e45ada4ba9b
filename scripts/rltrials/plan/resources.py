"""What a job may use. None of it enters a hash or a registration."""

import re
from typing import Annotated

from pydantic import Field

from rltrials.settings.base import Settings
from rltrials.settings.types import Count, Natural, NonNegative


class Stage(Settings):
    """The needs of one training or evaluation job."""

    threads: Count = 1
    """Cores of each job."""
    mem_mb: Count = 2000
    """Its memory."""
    runtime: Count = 240
    """Minutes of one SLURM allocation. A longer run takes several."""
    gpu: Natural | None = None
    """GPUs for each job. Left out, it follows `device` and `--resources gpu=N`."""
    partition: str | None = None
    """The SLURM partition."""
    account: str | None = None
    """The SLURM account."""
    gpu_model: Annotated[str, Field(pattern=r"^[\w.]+$")] | None = None
    """The kind of GPU to ask SLURM for, such as `a100`."""
    gres: Annotated[str, Field(pattern=r"^\w+(:[\w.]+){0,2}$")] | None = None
    """For clusters that want `--gres`, such as `gpu:a100:1`, in place of `gpu` and `gpu_model`."""

    def gpus(self, default: int) -> int:
        if self.gres and self.gres.startswith("gpu"):
            count = re.search(r":(\d+)$", self.gres)
            return int(count[1]) if count else 1
        if self.gpu is None:
            return 1 if self.gpu_model else default
        return self.gpu


class Resources(Settings):
    train: Stage = Stage()
    evaluate: Stage = Stage()
    checkpoint_seconds: NonNegative = 60
    """The time between resume points, and so about the most that a kill can cost."""
    keep_checkpoint_mb: NonNegative = 100
    """A finished run keeps its last checkpoint up to this size, so that a longer budget can go on
    from it. 0 keeps none."""
