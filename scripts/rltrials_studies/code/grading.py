"""Grade a version of a task's code. Expected values never leave this process."""

from dataclasses import dataclass

from rltrials_studies.code.execution import Execution
from rltrials_studies.code.sandbox import Limits, Sandbox
from rltrials_studies.code.tasks import Task
from rltrials_studies.code.values import same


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
