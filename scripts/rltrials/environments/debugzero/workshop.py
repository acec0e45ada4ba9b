"""One part of the task bank, with the means to ask about its functions and judge the answers."""

from collections.abc import Sequence
from typing import Any

from rltrials.environments.code.bank import Entry
from rltrials.environments.debugzero import prompts
from rltrials.environments.debugzero.edits import editable_lines
from rltrials.environments.debugzero.judge import JUDGE, Bug
from rltrials.environments.debugzero.prompts import Form, Listing


class Workshop:
    def __init__(self, entries: Sequence[Entry], form: Form) -> None:
        self._form = form
        self.tasks = {entry.task.name: entry.task for entry in entries}
        self.bugs = [bug for entry in entries for bug in usable_bugs(entry)]

    def to_solve(self, bug: Bug, **turn: Any) -> Listing:
        task = self.tasks[bug.function]
        return prompts.to_solve(task, bug.code, JUDGE.grade(task, bug.code), self._form, **turn)

    def to_propose(self, like: Bug, **turn: Any) -> Listing:
        """Asks for the family of a bug of the bank, so that the request can be met."""
        return prompts.to_propose(self.tasks[like.function], like.family, self._form, **turn)


def usable_bugs(entry: Entry) -> list[Bug]:
    """Those that fail a hidden case, since hidden cases are what the solver is paid for."""
    task, lines = entry.task, editable_lines(entry.task.code)
    return [
        Bug(task.name, bug.edit.apply(task.code), bug.edit.family)
        for bug in entry.bugs
        if not all(bug.passed[len(task.visible) :]) and bug.edit.line in lines
    ]
