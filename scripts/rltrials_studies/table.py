"""A table of mean rewards: what a text task yields to memory alone, with no model."""

import math
import pickle
import re
from contextlib import closing
from pathlib import Path
from typing import cast

import numpy as np

from rltrials import (
    Answer,
    Environment,
    Learner,
    Policy,
    Prompt,
    Record,
    RulePolicy,
    Site,
    TextEnv,
    Trainer,
    UserError,
    training_seed,
)

SNAPSHOT = "table.json"


class TableLearner(Learner):
    """The mean reward of each choice of each prompt, with no model; a step is one prompt."""

    interface = "text"

    def counts_prompts(self) -> bool:
        return True

    def depends_on_budget(self) -> str | None:
        return None

    def check(self, environment: Environment, site: Site) -> None:
        # An environment with inputs cannot be made yet. Its trainer meets the same check.
        if not environment.recipes():
            self.trainer(environment, site, seed=0, steps=1).close()

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        return TableTrainer(cast(TextEnv, environment.make(site)), seed)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        if snapshot is None:
            raise ValueError("table has no baselines, so its policy needs a snapshot")
        return TablePolicy(RewardTable.read(snapshot / SNAPSHOT))


def _key(prompt: Prompt) -> str:
    """Its text with the choices taken out and listed, so that shuffling makes no new question."""
    text = "\n".join(str(message.get("content")) for message in prompt.conversation)
    words = sorted(choice.strip() for choice in prompt.choices)
    blanked = re.sub(rf"(?<!\w)({'|'.join(map(re.escape, words[::-1]))})(?!\w)", "_", text)
    return "\n".join([blanked, *words])


class RewardTable(Record):
    rewards: dict[str, dict[str, tuple[float, int]]]
    """By prompt and choice, the sum and the number of the rewards that it earned."""

    def add(self, prompt: Prompt, choice: str, reward: float) -> None:
        row = self.rewards.setdefault(_key(prompt), {})
        total, count = row.get(choice, (0.0, 0))
        row[choice] = total + reward, count + 1

    def best(self, prompt: Prompt) -> list[str]:
        """The choices with the highest mean reward, or all of them if none has been tried."""
        row = self.rewards.get(_key(prompt), {})
        means = {it: row[it][0] / row[it][1] for it in prompt.choices if it in row}
        best = [choice for choice, mean in means.items() if mean == max(means.values())]
        return best or list(prompt.choices)


class TablePolicy(RulePolicy):
    def __init__(self, table: RewardTable) -> None:
        self._table = table

    def choose(self, prompt: Prompt, generator: np.random.Generator) -> Answer:
        best = self._table.best(prompt) or [""]
        return Answer(prompt.lead + generator.choice(best), entropy=math.log(len(best)))


class TableTrainer:
    """Tries each choice of a prompt on a branch, as a GRPO group does, and plays the best."""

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
