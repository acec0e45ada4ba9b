"""What training and evaluation episodes have in common."""

import copy
from abc import abstractmethod
from typing import Any, Self

from rltrials import Answer, Prompt, TextEnv, UserError
from rltrials_studies.debugzero.bug_set import BugSet
from rltrials_studies.debugzero.prompts import CodePrompt
from rltrials_studies.debugzero.settings import DebugZeroSettings
from rltrials_studies.debugzero.verifier import VERIFIER, Bug

Turn = tuple[CodePrompt | None, float, dict[str, Any]]
_OVER = Prompt("The episode has ended.")


class DebugZeroEnv(TextEnv):
    """Subclasses rebind their episode's attributes and never alter them, so a copy is a branch."""

    def __init__(self, bug_set: BugSet, settings: DebugZeroSettings) -> None:
        self._bug_set, self._settings = bug_set, settings
        self._prompt: CodePrompt | None = None
        self._open = True
        VERIFIER.hold()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Prompt, dict[str, Any]]:
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        super().reset(seed=seed)
        return self._begin(*self._draw(seed)), {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        if self._prompt is None:
            raise RuntimeError("The episode has ended; call reset().")
        if action.skipped and not self._prompt.optional:
            raise UserError(
                "DebugZero needs whole answers, and this one stops after quoting a line. "
                "Take `train_on: choice` out of the learner."
            )
        self._answers += (action,)
        self._prompt, reward, info = self._answer(self._prompt, action)
        return self._prompt or _OVER, reward, self._prompt is None, False, info

    def branch(self) -> Self:
        VERIFIER.hold()
        return copy.copy(self)

    def close(self) -> None:
        if self._open:
            self._open = False
            VERIFIER.release()

    def state_dict(self) -> dict[str, Any]:
        # Not the seed: what it drew depends on a curriculum that has moved on since.
        answers = [dict(vars(answer)) for answer in self._answers]
        return {"bug": dict(vars(self._bug)), "proposing": self._proposing, "answers": answers}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        prompt: Prompt = self._begin(Bug(**state["bug"]), state["proposing"])
        for answer in state["answers"]:
            prompt = self.step(Answer(**answer))[0]
        return prompt

    def _begin(self, bug: Bug, proposing: bool) -> CodePrompt:
        self._bug, self._proposing = bug, proposing
        self._task = self._bug_set.tasks[bug.function]
        self._answers: tuple[Answer, ...] = ()
        self._prompt = self._first_prompt()
        return self._prompt

    @abstractmethod
    def _draw(self, seed: int) -> tuple[Bug, bool]:
        """The episode's bug, and whether the proposer is asked for one like it."""

    @abstractmethod
    def _first_prompt(self) -> CodePrompt: ...

    @abstractmethod
    def _answer(self, prompt: CodePrompt, answer: Answer) -> Turn:
        """The next prompt, if there is one, the reward and the info."""
