"""Training episodes, and the branches that score a group's answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from rltrials.api.environment import training_seed
from rltrials.api.text import Prompt, TextEnv
from rltrials.integrations.dataset.rewards import TrainerState
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.grpo.settings import GRPOSettings

Respond = Callable[[Sequence[Prompt]], Sequence[Completion]]


@dataclass(frozen=True)
class PlayedTurn:
    prompt: Prompt
    completion: Completion
    reward: float
    valid: bool


class Branch:
    """One answer's future."""

    def __init__(self, env: TextEnv, prompt: Prompt) -> None:
        self.env, self.prompt, self.role = env, prompt, prompt.role
        self.earned: dict[str, float] = defaultdict(float)
        """What each role has earned since."""
        self.logged: dict[str, float] = {}
        self.turns: list[PlayedTurn] = []
        self.whole = False
        """All of its turns are trained, and not only the first."""

    def step(self, completion: Completion) -> None:
        asked = self.prompt
        self.prompt, reward, terminated, truncated, info = self.env.step(completion.answer())
        self.over = terminated or truncated
        self.earned[asked.role] += float(reward)
        for role, paid in info.get("paid", {}).items():
            self.earned[role] += paid
        self.logged |= info.get("logged", {})
        valid = bool(info.get("valid", True))
        self.turns.append(PlayedTurn(asked, completion, float(reward), valid))

    @property
    def trained(self) -> list[PlayedTurn]:
        later = self.turns[1:] if self.whole else []
        return [self.turns[0], *(turn for turn in later if not turn.prompt.optional)]


def in_conversation(prompt: Prompt) -> bool:
    return bool(prompt.messages or prompt.tools)


def _branches(
    env: TextEnv, answers: Sequence[Completion], state: TrainerState
) -> Iterable[TextEnv]:
    if hasattr(type(env), "score_group"):  # A data set scores a group's answers together.
        return cast(Any, env).score_group([it.answer() for it in answers], state)
    return (env.branch() for _ in answers)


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

    def play(
        self, groups: Sequence[Sequence[Completion]], respond: Respond, state: TrainerState
    ) -> list[list[Branch]]:
        """Try each episode's answers on branches, then move the episode on by its first answer.

        `respond` plays the further turns of a branch whose answer is judged by what follows.
        """
        tried, unsettled = [], []
        for index, answers in enumerate(groups):
            prompt = self.prompts[index]
            envs = _branches(self._envs[index], answers, state)
            branches = [self._try(env, prompt, it) for env, it in zip(envs, answers, strict=True)]
            tried.append(branches)
            whole = self._is_trained_whole(prompt, branches)
            for branch in branches:
                branch.whole = whole
            if whole or prompt.paid_later or self._settings.credit == "return_to_go":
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

    def _try(self, env: TextEnv, prompt: Prompt, answer: Completion) -> Branch:
        branch = Branch(env, prompt)
        if self._settings.independent_draws:
            branch.env.np_random = np.random.default_rng(training_seed(self._generator))
        branch.step(answer)
        return branch

    def _is_trained_whole(self, prompt: Prompt, branches: Sequence[Branch]) -> bool:
        if self._settings.credit != "immediate":
            return self._settings.credit == "episode"
        following = (branch.prompt for branch in branches if not branch.over)
        return any(map(in_conversation, (prompt, *following)))

    def _follow(self, index: int, branch: Branch) -> None:
        done = branch.over or branch.whole or branch.prompt.optional
        if done or self._settings.rounds == "first":
            self.prompts[index] = self._begin(self._envs[index])
        else:
            self._envs[index].close()
            self._envs[index], self.prompts[index] = branch.env.branch(), branch.prompt

    def _begin(self, env: TextEnv) -> Prompt:
        return env.reset(seed=training_seed(self._generator))[0]
