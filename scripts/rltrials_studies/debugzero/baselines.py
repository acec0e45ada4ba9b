"""Policies that know the mutations, but cannot read."""

from abc import abstractmethod
from collections import Counter

import numpy as np

from rltrials import Answer, RulePolicy
from rltrials_studies.code.mutations import Edit, TokenChange
from rltrials_studies.debugzero.bug_set import BugSet
from rltrials_studies.debugzero.edits import fitting_edits
from rltrials_studies.debugzero.prompts import SOLVER, CodePrompt
from rltrials_studies.debugzero.verifier import VERIFIER


class EditRule(RulePolicy):
    """Makes one of the edits that it rates highest, and any edit as the proposer."""

    def choose(self, prompt: CodePrompt, generator: np.random.Generator) -> Answer:
        if not (edits := fitting_edits(prompt.code)):
            return Answer(prompt.lead)
        ratings = [self.rate(prompt, edit) if prompt.role == SOLVER else 0 for edit in edits]
        best = [edit for edit, rating in zip(edits, ratings, strict=True) if rating == max(ratings)]
        return Answer(prompt.write(best[generator.integers(len(best))]))

    @abstractmethod
    def rate(self, prompt: CodePrompt, edit: Edit) -> float: ...


class RandomEdit(EditRule):
    def rate(self, prompt: CodePrompt, edit: Edit) -> float:
        return 0


class CountingRule(EditRule):
    """Rates a change of tokens by how often it fixed a training bug when it was on offer."""

    def __init__(self, training: BugSet) -> None:
        self._offered: Counter[tuple[str, ...]] = Counter()
        self._fixed: Counter[tuple[str, ...]] = Counter()
        for bug in training.bugs:
            for edit in fitting_edits(bug.code):
                self._offered.update(keys := self._keys(bug.code, edit))
                if edit.apply(bug.code) == training.tasks[bug.function].code:
                    self._fixed.update(keys)

    def rate(self, prompt: CodePrompt, edit: Edit) -> float:
        # The rate of the change alone stands in where its context has seldom been seen.
        rate = 0.0
        for key in self._keys(prompt.code, edit):
            rate = (self._fixed[key] + rate) / (self._offered[key] + 1)
        return rate

    @staticmethod
    def _keys(code: str, edit: Edit) -> list[tuple[str, ...]]:
        """The change, and the change with the token ahead of it."""
        tokens = TokenChange.of(code, edit)
        return [(tokens.change,), ("".join(tokens.before[-1:]), tokens.change)]


class GuidedSearch(EditRule):
    """Runs every edit, and rates it by the visible cases that it passes."""

    def __init__(self, evaluated: BugSet) -> None:
        self._tasks = evaluated.tasks

    def rate(self, prompt: CodePrompt, edit: Edit) -> float:
        task = self._tasks[prompt.function]
        return sum(VERIFIER.grade(task, edit.apply(prompt.code)).passed[: len(task.visible)])
