"""Grade a version of a task's code. Expected values never leave this process."""

from dataclasses import dataclass

from rltrials.environments.code.execution import Execution
from rltrials.environments.code.sandbox import Limits, Sandbox
from rltrials.environments.code.tasks import Task
from rltrials.environments.code.values import same


@dataclass(frozen=True)
class Grade:
    execution: Execution
    passed: tuple[bool, ...]
    """For each of `task.cases`, so the visible ones come first."""

    @property
    def solved(self) -> bool:
        return all(self.passed)


def grade(sandbox: Sandbox, task: Task, code: str) -> Grade:
    calls = [case.arguments for case in task.cases]
    execution = sandbox.run(code, task.function, calls, Limits(task.cpu_seconds))
    passed = tuple(
        outcome.error is None and same(outcome.value, case.expected)
        for case, outcome in zip(task.cases, execution.outcomes, strict=True)
    )
    return Grade(execution, passed)


def first_failure(task: Task, graded: Grade) -> str:
    """A sentence on the first case that failed, which may be a hidden one."""
    index = graded.passed.index(False)
    case, outcome = task.cases[index], graded.execution.outcomes[index]
    found = outcome.error or f"{outcome.value!r:.200}"
    return f"{case.call(task.function)} should give {case.expected!r:.200}, but gave {found}"
