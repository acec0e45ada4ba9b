"""What each role is shown, and how its answer becomes code."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rltrials import Prompt
from rltrials_studies.code.bank import Grade
from rltrials_studies.code.mutations import Edit
from rltrials_studies.code.tasks import Task, literal
from rltrials_studies.debugzero.edits import editable_lines, fitting_edits

Form = Literal["line", "function", "choice"]
SOLVER, PROPOSER = "solver", "proposer"
REQUESTS = {
    "loop_boundary": "a loop that starts or ends one step off",
    "slice_boundary": "a slice that starts or ends one place off",
    "negated_condition": "a negated condition",
    "wrong_operator": "a wrong operator",
    "off_by_one": "a number that is off by one",
    "wrong_builtin": "a wrong built-in function",
    "swapped_targets": "two swapped variables",
    "dropped_return": "a missing return",
}
FENCE = "```"
SHOWN_CHARACTERS = 60
_LEADS = {SOLVER: "The bug is in the line `", PROPOSER: "Replace `"}
_PROPOSERS_COMMENT = "# This function has a bug.\n"
_LINKS = {SOLVER: "`. It should be `", PROPOSER: "` with `"}


@dataclass(frozen=True)
class CodePrompt(Prompt):
    """A prompt to change `code`, which it shows. The whole function is written anew."""

    code: str = ""
    function: str = ""
    """The name of its task, for a baseline that runs the visible cases."""

    def read(self, text: str) -> str | None:
        """The code that an answer stands for, or None if it does not have the form."""
        return text.removeprefix(self.lead).partition(FENCE)[0]

    def write(self, edit: Edit) -> str:
        """The answer that makes an edit."""
        return f"{self.lead}\n{edit.apply(self.code)}\n"


@dataclass(frozen=True)
class LinePrompt(CodePrompt):
    """The answer quotes one line, and writes it anew without its indentation."""

    def read(self, text: str) -> str | None:
        for number, quoted in _quotes(self.code).items():
            if text.startswith(start := f"{self.lead}{quoted}{self.then}"):
                old = self.code.split("\n")[number - 1]
                new = re.split("[`\n]", text.removeprefix(start))[0].strip()
                indentation = old.removesuffix(old.lstrip())
                return Edit("", number, indentation + new).apply(self.code) if new else None
        return None

    def write(self, edit: Edit) -> str:
        return f"{self.lead}{_quotes(self.code)[edit.line]}{self.then}{edit.text.strip()}"


@dataclass(frozen=True)
class ChoicePrompt(CodePrompt):
    """The function's head as plain code, with a choice of bodies that each differ by an edit."""

    def read(self, text: str) -> str | None:
        return (_head(self.code) + text).rstrip() if text in self.choices else None

    def write(self, edit: Edit) -> str:
        return _body(self.code, edit)


def to_choose(task: Task, code: str, edits: Sequence[Edit], role: str, **turn: Any) -> ChoicePrompt:
    """Only the proposer's comment tells the model which role it has."""
    return ChoicePrompt(
        (_PROPOSERS_COMMENT if role == PROPOSER else "") + _head(code),
        choices=tuple(_body(code, edit) for edit in edits),
        role=role,
        code=code,
        function=task.name,
        **turn,
    )


def to_solve(task: Task, code: str, graded: Grade, form: Form, **turn: Any) -> CodePrompt:
    """It has the buggy code and a visible case, and nothing else of the task."""
    if form == "choice":
        return to_choose(task, code, fitting_edits(code), SOLVER, **turn)
    user = f"Fix the one faulty line.\n{FENCE}python\n{code}\n{FENCE}\n{_symptom(task, graded)}"
    return _code_prompt(user, code, form, SOLVER, function=task.name, **turn)


def to_propose(task: Task, family: str, form: Form, **turn: Any) -> CodePrompt:
    user = (
        f"Put a small bug into one line.\n{FENCE}python\n{task.code}\n{FENCE}\n"
        f"Make it {REQUESTS[family]}."
    )
    return _code_prompt(user, task.code, form, PROPOSER, **turn)


def _code_prompt(user: str, code: str, form: Form, role: str, **turn: Any) -> CodePrompt:
    if form == "function":
        user += "\nWrite the whole function, and keep its signature and docstring."
        return CodePrompt(user, lead=f"{FENCE}python", stop=(FENCE,), role=role, code=code, **turn)
    return LinePrompt(
        user,
        lead=_LEADS[role],
        choices=tuple(_quotes(code).values()),
        then=_LINKS[role],
        stop=("`", "\n"),
        role=role,
        code=code,
        **turn,
    )


def _head(code: str) -> str:
    """All ahead of the first line that can be edited: usually a signature and its docstring."""
    return "\n".join(code.split("\n")[: min(editable_lines(code)) - 1]).rstrip()


def _body(code: str, edit: Edit) -> str:
    # The newline ends it, or a body would always be likelier than a longer one that starts alike.
    return edit.apply(code).removeprefix(_head(code)) + "\n"


def _quotes(code: str) -> dict[int, str]:
    """How an answer names each line. A small model can quote a line, but cannot count to it."""
    lines = editable_lines(code)
    counts = Counter(lines.values())
    return {
        number: line if counts[line] == 1 else f"{line}  # line {number}"
        for number, line in lines.items()
    }


def _symptom(task: Task, graded: Grade) -> str:
    results = zip(task.visible, graded.passed, graded.execution.outcomes, strict=False)
    for case, passed, outcome in results:
        if not passed:
            found = outcome.error.partition(":")[0] if outcome.error else _shown(outcome.value)
            return (
                f"{case.call(task.function)} should give {literal(case.expected)}, "
                f"not {found[:SHOWN_CHARACTERS]}."
            )
    return "It fails a hidden test."


def _shown(value: object) -> str:
    try:
        return literal(value)  # Unlike repr, it gives a set the same order in every process.
    except ValueError:
        return "a number that is not finite"
