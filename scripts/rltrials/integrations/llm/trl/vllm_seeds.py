"""Gives each run its own stream of vLLM's samples. Under TRL, all runs would draw alike."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

import transformers

from rltrials.api.settings.base import digest
from rltrials.integrations.llm.trl.ranks import Job


def seeded_engine(job: Job) -> AbstractContextManager[Any]:
    """Build the trainer within it. TRL seeds an engine by rank alone, and takes no other seed."""
    if not job.settings.options.get("use_vllm"):
        return nullcontext()
    from trl.generation import vllm_generation

    engine = vllm_generation.LLM

    def seeded(seed: int, **options: Any) -> Any:
        return engine(seed=_seed(job.seed, job.resume and job.resume.name, seed), **options)

    return mock.patch.object(vllm_generation, "LLM", seeded)


class ServerSeeds(transformers.TrainerCallback):
    """A server is started without the run's seed, so each step's requests carry one."""

    def __init__(self, seed: int, sampling: dict[str, Any]) -> None:
        self._seed, self._sampling = seed, sampling

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._sampling["seed"] = _seed(self._seed, state.global_step)


def _seed(*parts: object) -> int:
    return int(digest(parts, length=7), 16)
