"""Runs that an earlier release trained wrongly. They keep their hashes, so they would be reused."""

from collections.abc import Iterator

from rltrials.integrations.dataset.factory import Dataset
from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.integrations.llm.trl.settings import TRLSettings
from rltrials.integrations.sb3.settings import SB3Settings
from rltrials.migration.releases import trained_by_release
from rltrials.plan.arms import Arm
from rltrials.storage.paths import RunPaths


def mistrained(arm: Arm, run: RunPaths) -> tuple[str, bool] | None:
    """What a release did to this run, and whether that is sure to have mattered."""
    fault = next(_faults(arm), None) if arm.trained else None
    return fault if fault and trained_by_release(run) else None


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
