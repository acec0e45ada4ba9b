"""The table of mean rewards, and the policy that looks its answers up."""

import math
import re

import numpy as np

from rltrials.api.baselines import RulePolicy
from rltrials.api.text import Answer, Prompt
from rltrials.storage.records import Record

SNAPSHOT = "table.json"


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
