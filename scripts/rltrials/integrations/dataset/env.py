"""An episode: one row's prompt, and one answer to it."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.integrations.dataset.rewards import Reward, TrainerState
from rltrials.integrations.dataset.rows import Table
from rltrials.integrations.dataset.settings import RANDOM

Scores = dict[str, float | None]


class QuestionEnv(TextEnv):
    """For evaluation: `reset(seed=i)` asks row `i`."""

    def __init__(self, table: Table, rewards: Sequence[Reward]) -> None:
        self._table, self._rewards = table, rewards
        self._index = 0
        self._scored: Scores | None = None
        """Those of the next answer, if it was scored with its group."""

    def score_group(self, answers: Sequence[Answer], state: TrainerState) -> list[Self]:
        """A branch for each answer. A function sees them all, and may compare them."""
        branches = [self.branch() for _ in answers]
        for branch, scores in zip(branches, self._score(answers, state), strict=True):
            branch._scored = scores
        return branches

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Prompt, dict[str, Any]]:
        super().reset(seed=seed)
        return self._ask(self._next_row(seed)), {}

    def step(self, answer: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        scores, self._scored = self._scored or self._score([answer])[0], None
        total = sum(reward.weight * (scores[reward.name] or 0) for reward in self._rewards)
        logged = {f"reward_{name}": score for name, score in scores.items() if score is not None}
        info = {"metrics": scores, "logged": logged, "details": {"answer": answer.text}}
        return self.prompt, float(total), True, False, info

    def branch(self) -> Self:
        return copy.copy(self)

    def state_dict(self) -> dict[str, Any]:
        return {"row": self._index}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        return self._ask(state["row"])

    def _score(self, answers: Sequence[Answer], state: TrainerState | None = None) -> list[Scores]:
        table, row, found = self._table, self._table.rows[self._index], {}
        noise = [[self._noise(answer) for _ in self._rewards] for answer in answers]
        for reward, entropies in zip(self._rewards, zip(*noise, strict=True), strict=True):
            seeds = [int(np.random.SeedSequence(it).generate_state(1)[0]) for it in entropies]
            if reward.name == RANDOM:  # An answer's coin does not depend on its group.
                pairs = zip(answers, seeds, strict=True)
                found[RANDOM] = [reward.scores(table, row, [it], seed)[0] for it, seed in pairs]
            else:
                found[reward.name] = reward.scores(table, row, answers, seeds[0], state)
        return [dict(zip(found, own, strict=True)) for own in zip(*found.values(), strict=True)]

    def _ask(self, index: int) -> Prompt:
        self._index, self.prompt = index, self._table.rows[index].prompt
        return self.prompt

    def _next_row(self, seed: int | None) -> int:
        return (self._index + 1 if seed is None else seed) % len(self._table.rows)

    def _noise(self, answer: Answer) -> list[int]:
        """What seeds a reward function's random numbers."""
        return [self._index, *answer.text.encode(errors="replace")]


@dataclass
class Progress:
    """Of a training run. All its episodes and their branches share it."""

    seed: int | None = None
    asked: int = 0
    scored: int = 0


class TrainingEnv(QuestionEnv):
    """Goes through all rows in a shuffled order, again and again. The first seed decides it."""

    def __init__(self, table: Table, rewards: Sequence[Reward]) -> None:
        super().__init__(table, rewards)
        self._progress = Progress()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"progress": asdict(self._progress)}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        vars(self._progress).update(state["progress"])
        return super().load_state_dict(state)

    def _next_row(self, seed: int | None) -> int:
        progress, count = self._progress, len(self._table.rows)
        if progress.seed is None:
            progress.seed = int(self.np_random.integers(2**32))
        epoch, place = divmod(progress.asked, count)
        progress.asked += 1
        return int(_order(progress.seed, epoch, count)[place])

    def _noise(self, answer: Answer) -> list[int]:
        # A group whose answers all got the same draw would have no advantages.
        self._progress.scored += 1
        return [self._progress.seed or 0, self._progress.scored]


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
