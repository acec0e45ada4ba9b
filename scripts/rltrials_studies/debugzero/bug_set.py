"""The bugs of one part of the task bank, and the prompts that ask about them."""

from collections.abc import Sequence
from typing import Any

from rltrials_studies.code.bank import BankEntry
from rltrials_studies.code.mutations import Edit
from rltrials_studies.debugzero import prompts
from rltrials_studies.debugzero.edits import editable_lines, fitting_edits
from rltrials_studies.debugzero.prompts import PROPOSER, CodePrompt, Form
from rltrials_studies.debugzero.verifier import VERIFIER, Bug


class BugSet:
    def __init__(self, entries: Sequence[BankEntry], form: Form) -> None:
        self._form = form
        self.tasks = {entry.task.name: entry.task for entry in entries}
        self._edits = {entry.task.name: _usable_edits(entry, form) for entry in entries}
        self.bugs = [
            Bug(name, edit.apply(task.code), edit.family)
            for name, task in self.tasks.items()
            for edit in self._edits[name]
        ]

    def to_solve(self, bug: Bug, **turn: Any) -> CodePrompt:
        task = self.tasks[bug.function]
        return prompts.to_solve(task, bug.code, VERIFIER.grade(task, bug.code), self._form, **turn)

    def to_propose(self, like: Bug, **turn: Any) -> CodePrompt:
        """Asks for the family of a bug of the bank, so that the request can be met."""
        task = self.tasks[like.function]
        if self._form == "choice":
            return prompts.to_choose(task, task.code, self._edits[task.name], PROPOSER, **turn)
        return prompts.to_propose(task, like.family, self._form, **turn)


def _usable_edits(entry: BankEntry, form: Form) -> list[Edit]:
    """Those that fail a hidden case, since hidden cases are what the solver is rewarded for."""
    code, visible = entry.task.code, len(entry.task.visible)
    lines = editable_lines(code)
    return [
        bug.edit
        for bug in entry.bugs
        if not all(bug.passed[visible:])
        and bug.edit.line in lines
        and (form != "choice" or _can_be_undone(code, bug.edit))
    ]


def _can_be_undone(code: str, bug: Edit) -> bool:
    buggy = bug.apply(code)
    return any(edit.apply(buggy) == code for edit in fitting_edits(buggy))
