"""Verdicts on repairs and proposals. Only here does an answer's code reach the sandbox."""

from dataclasses import dataclass
from typing import Literal

from rltrials_studies.code.bank import Grade, grade
from rltrials_studies.code.sandbox import Sandbox
from rltrials_studies.code.tasks import Task
from rltrials_studies.debugzero.edits import canonical_or_none, is_plausible, signatures

Repair = Literal["syntax_error", "unchanged", "wild", "near_miss", "solved"]
Proposal = Literal[
    "syntax_error",
    "unchanged",
    "new_signature",
    "does_not_load",
    "still_passing",
    "fails_all",
    "implausible",
    "valid",
]
_NOT_LOGIC_ERRORS = ("NameError", "SystemExit")
_REMEMBERED = 1024


@dataclass(frozen=True)
class Bug:
    """A solver's task. It is plain data, and names its function instead of holding it."""

    function: str
    code: str
    family: str
    proposed: bool = False


class Verifier:
    """Keeps one sandbox for as long as any environment holds it."""

    def __init__(self) -> None:
        self._holders = 0
        self._sandbox: Sandbox | None = None
        self._grades: dict[tuple[str, str], tuple[Task, Grade]] = {}

    def hold(self) -> None:
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1
        if not self._holders and self._sandbox:
            self._sandbox.close()
            self._sandbox = None

    def grade(self, task: Task, code: str) -> Grade:
        """The answers of a group often agree, so recent grades are remembered."""
        known = self._grades.get((task.name, code))
        if known and known[0] is task:
            return known[1]
        if len(self._grades) >= _REMEMBERED:
            self._grades.clear()
        self._sandbox = self._sandbox or Sandbox()
        graded = grade(self._sandbox, task, code)
        self._grades[task.name, code] = task, graded
        return graded

    def repair(self, task: Task, bug: Bug, written: str | None) -> Repair:
        """`written` is the code that the answer stands for, or None if it stands for none."""
        if written is None or not (code := canonical_or_none(written)):
            return "syntax_error"
        if code == bug.code:
            return "unchanged"
        graded = self.grade(task, code)
        if not graded.execution.loaded and _raised(graded, "SyntaxError"):
            return "syntax_error"  # Such as a `break` outside a loop, which only compiling finds.
        if graded.solved:
            return "solved"
        return "near_miss" if is_plausible(bug.code, code) else "wild"

    def proposal(self, task: Task, written: str | None) -> Proposal:
        if written is None or not (code := canonical_or_none(written)):
            return "syntax_error"
        if code == task.code:
            return "unchanged"
        if signatures(code) != signatures(task.code):
            return "new_signature"
        graded = self.grade(task, code)
        if not graded.execution.loaded:
            return "does_not_load"
        if all(graded.passed[len(task.visible) :]):
            return "still_passing"
        if not any(graded.passed):
            return "fails_all"
        crude = graded.execution.stop or _raised(graded, *_NOT_LOGIC_ERRORS)
        return "valid" if not crude and is_plausible(task.code, code) else "implausible"


def _raised(graded: Grade, *errors: str) -> bool:
    return any((outcome.error or "").startswith(errors) for outcome in graded.execution.outcomes)


VERIFIER = Verifier()
"""An evaluation plays dozens of environments side by side, and one sandbox serves them all."""
