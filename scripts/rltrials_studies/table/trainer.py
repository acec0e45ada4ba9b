"""Try each choice of a prompt on a branch, as a GRPO group does, and go on with the best so far."""

import pickle
from contextlib import closing
from pathlib import Path

import numpy as np

from rltrials.api.environment import training_seed
from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.errors import UserError
from rltrials_studies.table.policy import SNAPSHOT, RewardTable, TablePolicy


class TableTrainer:
    _prompt: Prompt

    def __init__(self, env: TextEnv, seed: int) -> None:
        self._env, self._generator = env, np.random.default_rng(seed)
        self._table = RewardTable(rewards={})
        self._begin()

    def update(self) -> dict[str, float]:
        prompt = self._prompt
        for choice in prompt.choices:
            with closing(self._env.branch()) as branch:
                self._table.add(prompt, choice, float(branch.step(Answer(prompt.lead + choice))[1]))
        answer = TablePolicy(self._table).choose(prompt, self._generator)
        following, reward, terminated, truncated, _ = self._env.step(answer)
        if terminated or truncated:
            self._begin()
        else:
            self._prompt = _checked(following)
        return {"reward": float(reward)}

    def state(self) -> bytes:
        generator = self._generator.bit_generator.state
        return pickle.dumps((self._table.rewards, generator, self._env.state_dict()))

    def restore(self, state: bytes) -> None:
        rewards, self._generator.bit_generator.state, episode = pickle.loads(state)
        self._table, self._prompt = RewardTable(rewards=rewards), self._env.load_state_dict(episode)

    def snapshot(self, folder: Path) -> None:
        self._table.write(folder / SNAPSHOT)

    def close(self) -> None:
        self._env.close()

    def _begin(self) -> None:
        self._prompt = _checked(self._env.reset(seed=training_seed(self._generator))[0])


def _checked(prompt: Prompt) -> Prompt:
    if not prompt.choices or prompt.paid_later:
        raise UserError(
            "The table learner needs prompts that list their `choices` and are rewarded at once, "
            f"but got {prompt.latest!r:.80}. Use grpo for this task."
        )
    return prompt
