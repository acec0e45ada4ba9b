"""Evaluation episodes: fix a held-out bug, and now and then propose one in the same function."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rltrials import Answer
from rltrials_studies.debugzero import metrics
from rltrials_studies.debugzero.bug_set import BugSet
from rltrials_studies.debugzero.env import DebugZeroEnv, Turn
from rltrials_studies.debugzero.prompts import SOLVER, CodePrompt
from rltrials_studies.debugzero.settings import DebugZeroSettings
from rltrials_studies.debugzero.verifier import VERIFIER, Bug

BLOCK = 3
"""Episodes in a row on one function, whose prompts start alike. The first asks the proposer too."""


class EvaluationEnv(DebugZeroEnv):
    """Consecutive seeds go round the functions, and through each one's bugs without repeats."""

    def __init__(
        self,
        bug_set: BugSet,
        settings: DebugZeroSettings,
        metric_names: Iterable[str],
        functions: Sequence[str],
    ) -> None:
        super().__init__(bug_set, settings)
        self._metrics = dict.fromkeys(metric_names)
        self._functions = functions

    def _draw(self, seed: int) -> tuple[Bug, bool]:
        size = self._settings.episodes_per_function or BLOCK
        block, place = divmod(seed, size)
        lap, index = divmod(block, len(self._functions))
        bugs = [bug for bug in self._bug_set.bugs if bug.function == self._functions[index]]
        order = np.random.default_rng(index).permutation(len(bugs))
        proposing = place == 0 and "proposals_valid" in self._metrics
        return bugs[order[(lap * size + place) % len(bugs)]], proposing

    def _first_prompt(self) -> CodePrompt:
        self._transcript: dict[str, dict[str, str]] = {}
        return self._bug_set.to_solve(self._bug)

    def _answer(self, prompt: CodePrompt, answer: Answer) -> Turn:
        written = prompt.read(answer.text)
        if prompt.role != SOLVER:
            if not answer.skipped:
                self._note(prompt, answer, VERIFIER.proposal(self._task, written))
            return None, 0.0, self._result()
        verdict = VERIFIER.repair(self._task, self._bug, written)
        self._note(prompt, answer, verdict)
        reward = self._settings.solver_reward(verdict)
        if self._proposing:
            return self._bug_set.to_propose(self._bug, optional=True), reward, {}
        return None, reward, self._result()

    def _note(self, prompt: CodePrompt, answer: Answer, verdict: str) -> None:
        turn = {"prompt": prompt.user, "answer": answer.text, "verdict": verdict}
        if prompt.code not in prompt.user:  # With a choice, the prompt does not show the bug.
            turn["code"] = prompt.code
        self._transcript = {**self._transcript, prompt.role: turn}

    def _result(self) -> dict[str, Any]:
        verdicts = {role: turn["verdict"] for role, turn in self._transcript.items()}
        details = {"function": self._bug.function, "family": self._bug.family, **self._transcript}
        scores = metrics.score(self._bug, verdicts)
        return {"metrics": {name: scores.get(name) for name in self._metrics}, "details": details}
