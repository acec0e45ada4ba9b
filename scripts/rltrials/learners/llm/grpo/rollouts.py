"""Training episodes, and the branches that score a group's answers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rltrials.api.seeds import training_seed
from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.learners.llm.grpo.settings import GRPOSettings

Respond = Callable[[Sequence[Prompt]], Sequence[Answer]]


class Branch:
    """One answer's future."""

    def __init__(self, env: TextEnv, prompt: Prompt, answer: Answer) -> None:
        self.env = env.branch()
        self.prompt = prompt
        self.role = prompt.role
        self.earned = 0.0
        """What the answer's role has earned since."""
        self.logged: dict[str, float] = {}
        self.valid = bool(self.step(answer).get("valid", True))

    def step(self, answer: Answer) -> dict[str, Any]:
        own_turn = self.prompt.role == self.role
        self.prompt, reward, terminated, truncated, info = self.env.step(answer)
        self.over = terminated or truncated
        self.earned += own_turn * float(reward) + info.get("paid", {}).get(self.role, 0.0)
        self.logged |= info.get("logged", {})
        return info


class Rollouts:
    """`settings.groups` episodes side by side, each waiting at one of `prompts`."""

    def __init__(
        self, env: TextEnv, settings: GRPOSettings, generator: np.random.Generator
    ) -> None:
        self._settings = settings
        self._generator = generator
        self.prompts = [self._begin(env)]
        # Branches, so that all episodes share whatever outlives one.
        self._envs = [env, *(env.branch() for _ in range(settings.groups - 1))]
        self.prompts += [self._begin(other) for other in self._envs[1:]]

    def play(self, groups: Sequence[Sequence[Answer]], respond: Respond) -> list[list[Branch]]:
        """Try each episode's answers on branches, then move the episode on by its first answer.

        `respond` plays the further turns of a branch whose answer is judged by what follows.
        """
        tried, unsettled = [], []
        for index, answers in enumerate(groups):
            prompt = self.prompts[index]
            branches = [Branch(self._envs[index], prompt, answer) for answer in answers]
            tried.append(branches)
            if prompt.paid_later or self._settings.credit == "return_to_go":
                unsettled += branches
            self._follow(index, branches[0])
        while unsettled := [branch for branch in unsettled if not branch.over]:
            turns = [branch for branch in unsettled for _ in range(branch.prompt.repeats)]
            replies = respond([branch.prompt for branch in turns])
            for branch, reply in zip(turns, replies, strict=True):
                branch.step(reply)
        for branches in tried:
            for branch in branches:
                branch.env.close()
        return tried

    def state_dict(self) -> list[dict[str, Any]]:
        return [env.state_dict() for env in self._envs]

    def load_state_dict(self, states: Sequence[dict[str, Any]]) -> None:
        self.prompts = [
            env.load_state_dict(state) for env, state in zip(self._envs, states, strict=True)
        ]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _follow(self, index: int, branch: Branch) -> None:
        if branch.over or branch.prompt.optional or self._settings.rounds == "first":
            self.prompts[index] = self._begin(self._envs[index])
        else:
            self._envs[index].close()
            self._envs[index], self.prompts[index] = branch.env.branch(), branch.prompt

    def _begin(self, env: TextEnv) -> Prompt:
        return env.reset(seed=training_seed(self._generator))[0]
