"""What an update trains on, and what its row of the curve says about that."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch

from rltrials.api.text import Prompt
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.grpo import loss
from rltrials.integrations.llm.grpo.rollouts import Branch
from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.storage.runs import TrainingAnswers, Turn


@dataclass
class Trajectory:
    """One answer, or all that one role wrote in a conversation."""

    completions: list[Completion]
    advantage: float
    flat: bool
    old: torch.Tensor | None = None
    reference: torch.Tensor | None = None
    """Its tokens' log-probabilities before this update, and before training."""

    @property
    def length(self) -> int:
        return sum(completion.decisions for completion in self.completions)


def samples_of(branches: Sequence[Branch], settings: GRPOSettings) -> list[list[Trajectory]]:
    """Each branch's samples. A role is compared only with itself in the group's other branches."""
    samples: list[list[Trajectory]] = [[] for _ in branches]
    for role in dict.fromkeys(turn.prompt.role for branch in branches for turn in branch.trained):
        turns = [[it for it in branch.trained if it.prompt.role == role] for branch in branches]
        played = [index for index, own in enumerate(turns) if own]
        if len(played) < 2:
            continue
        returns = np.array([[branches[index].earned[role] for index in played]])
        flat = bool(loss.is_flat(returns)[0])
        for index, advantage in zip(played, loss.advantages(returns, settings)[0], strict=True):
            written = [turn.completion for turn in turns[index] if turn.completion.decisions]
            samples[index].append(Trajectory(written, float(advantage), flat))
    return samples


def returns_of(groups: Sequence[Sequence[Branch]]) -> np.ndarray:
    """By group and answer."""
    return np.array([[branch.earned[branch.role] for branch in group] for group in groups])


def describe(groups: Sequence[Sequence[Branch]]) -> dict[str, float]:
    returns = returns_of(groups)
    branches = [branch for group in groups for branch in group]
    turns = [turn for branch in branches for turn in branch.trained]
    entropies = [value for turn in turns for value in turn.completion.entropies]
    row = {
        "reward": float(returns.mean()),
        "reward_sd": float(returns.std(axis=1, ddof=1).mean()),
        "flat_groups": float(loss.is_flat(returns).mean()),
        "format_rate": fmean(turn.valid for turn in turns),
        "answer_tokens": fmean(turn.completion.decisions for turn in turns),
        "truncated": fmean(turn.completion.truncated for turn in turns),
        "entropy": fmean(entropies or [0.0]),
    }
    if any(branch.whole for branch in branches):
        row["turns"] = len(turns) / len(branches)
    return row


def logged(groups: Sequence[Sequence[Branch]]) -> dict[str, float]:
    """The means of each role's reward, and of what the environment reported."""
    rows = [_logged(branch) for group in groups for branch in group]
    keys = sorted({key for row in rows for key in row})
    return {key: fmean(row[key] for row in rows if key in row) for key in keys}


def _logged(branch: Branch) -> dict[str, float]:
    roles = {turn.prompt.role for turn in branch.trained} - {Prompt.role}
    return {f"{role}_reward": branch.earned[role] for role in roles} | branch.logged


def transcripts(group: Sequence[Branch]) -> TrainingAnswers:
    return TrainingAnswers(answers=list(map(_transcript, group)))


def _transcript(branch: Branch) -> list[Turn]:
    return [
        Turn(
            role=turn.prompt.role,
            system=turn.prompt.system,
            prompt=turn.prompt.latest,
            answer=turn.completion.answer().text,
            reward=turn.reward if branch.whole else branch.earned[branch.role],
            valid=turn.valid,
        )
        for turn in branch.trained
    ]
