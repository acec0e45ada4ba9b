"""The task bank: checked functions, their graded one-line edits, and the split between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from rltrials import UserError
from rltrials_studies.code.mutations import Edit, canonical, edits
from rltrials_studies.code.sandbox import Execution, Limits, Sandbox
from rltrials_studies.code.tasks import Task, same
from rltrials_studies.files import digest

REFERENCE_SECONDS = 10.0
SLACK = 10
"""Code may take this many times the CPU of a slow reference. The idea is EvalPlus's."""


@dataclass(frozen=True)
class Mutant:
    edit: Edit
    passed: tuple[bool, ...]
    """For each of the task's cases."""


@dataclass(frozen=True)
class BankEntry:
    task: Annotated[Task, PlainValidator(Task.from_json), PlainSerializer(Task.to_json)]
    """Its code is canonical, and passes all of its cases."""
    bugs: tuple[Mutant, ...]
    """The edits that fail at least one case."""
    harmless: tuple[Edit, ...]
    """The edits that fail none."""


def verified(sandbox: Sandbox, task: Task, where: str) -> Task:
    """The task in canonical form and with its CPU limit, if its own code passes."""
    task = replace(task, code=canonical(task.code))
    graded = grade(sandbox, replace(task, cpu_seconds=REFERENCE_SECONDS), task.code)
    if not graded.solved:
        index = graded.passed.index(False)
        case, outcome = task.cases[index], graded.execution.outcomes[index]
        found = outcome.error or f"{outcome.value!r:.200}"
        raise UserError(
            f"{where}: {case.call(task.function)} should give {case.expected!r:.200}, "
            f"but gave {found}. Fix the code or the case."
        )
    # Whole tenths, so that the usual few milliseconds of jitter leave no trace in the bank.
    needed = round(SLACK * graded.execution.cpu_seconds, 1)
    return replace(task, cpu_seconds=max(task.cpu_seconds, needed))


def mutated(sandbox: Sandbox, task: Task) -> BankEntry:
    mutants = [
        Mutant(edit, grade(sandbox, task, edit.apply(task.code)).passed)
        for edit in edits(task.code)
    ]
    bugs = tuple(mutant for mutant in mutants if not all(mutant.passed))
    return BankEntry(task, bugs, tuple(mutant.edit for mutant in mutants if all(mutant.passed)))


def split(names: Iterable[str], share: float, seed: int) -> tuple[list[str], list[str]]:
    """Training and held-out functions, by a hash of their names. Neither part is left empty."""
    ranked = sorted(names, key=lambda name: digest([seed, name]))
    count = min(max(round(share * len(ranked)), 1), len(ranked) - 1)
    return ranked[count:], ranked[:count]


@dataclass(frozen=True)
class Grade:
    execution: Execution
    passed: tuple[bool, ...]
    """For each of `task.cases`, so the visible ones come first."""

    @property
    def solved(self) -> bool:
        return all(self.passed)


def grade(sandbox: Sandbox, task: Task, code: str) -> Grade:
    """Expected values never leave this process."""
    calls = [case.arguments for case in task.cases]
    execution = sandbox.run(code, task.function, calls, Limits(task.cpu_seconds))
    passed = tuple(
        outcome.error is None and same(outcome.value, case.expected)
        for case, outcome in zip(task.cases, execution.outcomes, strict=True)
    )
    return Grade(execution, passed)
