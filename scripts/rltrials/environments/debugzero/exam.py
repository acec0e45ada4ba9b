"""Evaluation episodes: mend a held-out bug, and now and then propose one in the same function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rltrials.api.text import Answer
from rltrials.environments.debugzero import scores
from rltrials.environments.debugzero.judge import JUDGE, Bug
from rltrials.environments.debugzero.prompts import SOLVER, Listing
from rltrials.environments.debugzero.turns import Turns
from rltrials.environments.debugzero.workshop import Workshop

if TYPE_CHECKING:
    from rltrials.environments.debugzero.settings import DebugZero

BLOCK = 3
"""Episodes in a row on one function, whose prompts start alike. The first asks the proposer too."""


class Exam(Turns):
    """Consecutive seeds go round the functions, and through each one's bugs without repeats."""

    def __init__(self, workshop: Workshop, settings: DebugZero) -> None:
        super().__init__(workshop)
        self._settings = settings
        self._metrics = dict.fromkeys(settings.metrics())
        self._functions = list(dict.fromkeys(bug.function for bug in workshop.bugs))

    def _draw(self, seed: int) -> tuple[Bug, bool]:
        block, place = divmod(seed, BLOCK)
        lap, index = divmod(block, len(self._functions))
        bugs = [bug for bug in self._workshop.bugs if bug.function == self._functions[index]]
        order = np.random.default_rng(index).permutation(len(bugs))
        return bugs[order[(lap * BLOCK + place) % len(bugs)]], place == 0

    def _first_prompt(self) -> Listing:
        self._transcript: dict[str, dict[str, str]] = {}
        return self._workshop.to_solve(self._bug)

    def _answer(
        self, prompt: Listing, answer: Answer
    ) -> tuple[Listing | None, float, dict[str, Any]]:
        written = prompt.read(answer.text)
        if prompt.role != SOLVER:
            if not answer.skipped:
                self._note(prompt, answer, JUDGE.proposal(self._task, written))
            return None, 0.0, self._result()
        verdict = JUDGE.repair(self._task, self._bug, written)
        self._note(prompt, answer, verdict)
        reward = self._settings.solver_reward(verdict)
        if self._proposing:
            return self._workshop.to_propose(self._bug, optional=True), reward, {}
        return None, reward, self._result()

    def _note(self, prompt: Listing, answer: Answer, verdict: str) -> None:
        turn = {"prompt": prompt.user, "answer": answer.text, "verdict": verdict}
        self._transcript = {**self._transcript, prompt.role: turn}

    def _result(self) -> dict[str, Any]:
        verdicts = {role: turn["verdict"] for role, turn in self._transcript.items()}
        details = {"function": self._bug.function, "family": self._bug.family, **self._transcript}
        return {"metrics": self._metrics | scores.score(self._bug, verdicts), "details": details}
