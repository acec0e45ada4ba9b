"""An episode: one submission, and three actions on it."""

from collections.abc import Sequence
from typing import Any

import gymnasium

from rltrials_studies.codereview import observations
from rltrials_studies.codereview.observations import Observation, observe
from rltrials_studies.codereview.submissions import (
    ACTIONS,
    BEST,
    PHASES,
    Submission,
    Versions,
    reward,
)


class ReviewEnv(gymnasium.Env[Observation, int]):
    """With `questions`, the seed `i` reviews the function `questions[i]`, and not a drawn one."""

    def __init__(self, functions: Sequence[Versions], questions: Sequence[int] = ()) -> None:
        self.observation_space = observations.space()
        self.action_space: gymnasium.Space[Any] = gymnasium.spaces.Discrete(ACTIONS)
        self._functions, self._questions = functions, questions
        self._function = self._version = 0
        self._actions: list[int] = []

    @property
    def _submission(self) -> Submission:
        return self._functions[self._function].chances()[self._version][0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._function = int(self.np_random.integers(len(self._functions)))
        if self._questions and seed is not None:
            self._function = self._questions[seed % len(self._questions)]
        chances = [chance for _, chance in self._functions[self._function].chances()]
        self._version = int(self.np_random.choice(len(chances), p=chances))
        self._actions = []
        return observe(self._submission.view, []), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < ACTIONS or len(self._actions) == len(PHASES):
            raise ValueError(f"action {action} is out of range, or the review is over")
        submission = self._submission
        earned = reward(submission, len(self._actions), int(action))
        self._actions.append(int(action))
        over = len(self._actions) == len(PHASES)
        info = self._summary() if over else {}
        return observe(submission.view, self._actions), earned, over, False, info

    def state_dict(self) -> dict[str, Any]:
        return {
            "episode": [self._function, self._version, *self._actions],
            "generator": self.np_random.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._function, self._version, *self._actions = state["episode"]
        self.np_random.bit_generator.state = state["generator"]

    def _summary(self) -> dict[str, Any]:
        submission = self._submission
        right = {
            f"{name}_right": reward(submission, phase, self._actions[phase]) == BEST[phase]
            for phase, name in enumerate(PHASES)
        }
        details = {
            "function": self._functions[self._function].name,
            "version": self._version,
            "buggy": submission.buggy,
            "passes_shown": submission.view.passes_shown,
            "actions": list(self._actions),
        }
        return {"metrics": {**right, "all_right": all(right.values())}, "details": details}
