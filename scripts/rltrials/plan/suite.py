"""The `suite` block of a plan: tasks that each have training runs of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import Count, Real, as_list, without_duplicates
from rltrials.errors import UserError
from rltrials.storage.paths import folder_name


class TaskOverrides(Settings):
    """What changes on one task."""

    environment: dict[str, Any] = Field(default_factory=dict)
    """Laid over `environment`."""
    learner: dict[str, Any] = Field(default_factory=dict)
    """Laid over `learner`."""
    budget: Count | None = None
    """In place of `budget`."""


class SuiteTask(TaskOverrides):
    """A task of the suite."""

    low: Annotated[Real | str, Field(union_mode="left_to_right")] | None = None
    """The score that is normalised to 0: a number, or the name of a baseline."""
    high: Annotated[Real | str, Field(union_mode="left_to_right")] | None = None
    """The score that is normalised to 1: a number, or the name of a baseline."""
    floor: Real | None = None
    """The raw score of a failed run on the plan's metric, in place of `analysis.floor`."""


def _by_name(given: object) -> object:
    """A list of names stands for tasks that override nothing."""
    given = as_list(given)
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        return {name: {} for name in without_duplicates([name.strip() for name in given])}
    return {name: task or {} for name, task in given.items()} if isinstance(given, dict) else given


def _told_apart(tasks: dict[str, SuiteTask]) -> dict[str, SuiteTask]:
    folders: dict[str, str] = {}
    for name in tasks:
        if not 0 < len(name) <= 80:
            raise ValueError(f"a task's name needs 1 to 80 characters, unlike {name!r}")
        if (first := folders.setdefault(folder_name(name).lower(), name)) != name:
            raise ValueError(f"{first} and {name} would share their folders. Rename one")
    return tasks


Suite = Annotated[
    dict[str, SuiteTask],
    BeforeValidator(_by_name, json_schema_input_type=dict[str, SuiteTask | None] | list[str]),
    AfterValidator(_told_apart),
]


@contextmanager
def on_task(task: str | None) -> Iterator[None]:
    """Name the task in any error."""
    try:
        yield
    except UserError as error:
        raise (type(error)(f"On the task {task}, {error}") if task else error) from None
