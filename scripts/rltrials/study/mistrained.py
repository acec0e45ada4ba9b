"""Runs that an earlier release trained wrongly. They keep their hashes, so they would be reused."""

from collections.abc import Iterator

import rltrials
from rltrials.integrations.dataset.factory import Dataset
from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.integrations.llm.trl.settings import TRLSettings
from rltrials.integrations.sb3.settings import SB3Settings
from rltrials.plan.arms import Arm
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import RunPaths, glob
from rltrials.study.grid import Grid
from rltrials.study.runs import Run

_RELEASES = {"0.1.0", "0.2.0"}


def mistrained(grid: Grid) -> dict[str, tuple[str, bool]]:
    """By arm with such runs, what the release did, and whether that is sure to have mattered."""
    found = {}
    for run in grid.runs.values():
        each: Run | None = run
        while each and run.arm.name not in found:
            fault = next(_faults(each.arm), None) if each.arm.trained else None
            if fault and _is_old(grid, each.paths):
                found[run.arm.name] = fault
            each = each.source
    return found


def _faults(arm: Arm) -> Iterator[tuple[str, bool]]:
    match arm.learner:
        case SB3Settings(options={"replay_buffer_kwargs": {"copy_info_dict": True}}):
            yield "ignored `copy_info_dict`", True
        case TRLSettings(options={"use_vllm": True}):
            yield "gave all seeds one stream of vLLM's samples", True
        case TRLSettings(quantization="nf4", precision="bf16"):
            yield "rounded small updates of a quantised model's adapter away", True
        case TRLSettings(samples=True):
            yield "hid special tokens from rewards and gave plain prompts no start token", False
        case GRPOSettings() if isinstance(arm.environment, Dataset):
            yield "gave rewards single answers and no `trainer_state`", False


def _is_old(grid: Grid, run: RunPaths) -> bool:
    """The ledger also has the attempts of deleted runs, so the run's own copies are read."""
    releases = _RELEASES - {rltrials.__version__}
    return any(
        (attempt.steps and attempt.packages.get("rltrials") in releases)
        or (attempt.continues and _is_old(grid, grid.paths.run(attempt.continues)))
        for attempt in map(Attempt.read, glob(run.own_attempt("train", 1).with_stem("train-*")))
    )
