"""Which tasks a claim or an estimate covers, where training never meets some of them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from rltrials.api.settings.base import normalize_key
from rltrials.api.settings.types import as_list, without_duplicates
from rltrials.errors import UserError, suggest
from rltrials.words import listing, named, plural

MAX_NAMED = 4
"""More tasks than this are only counted."""

TaskGroup = Literal["training", "held_out", "all"]


def _group_or_names(given: object, union: ValidatorFunctionWrapHandler) -> Any:
    """Only a bare word is a group, so that a list can name a task that is called `all`."""
    if (word := normalize_key(given).replace("-", "_")) in get_args(TaskGroup):
        return word
    if not isinstance(names := as_list(given), list | tuple) or not given:
        raise ValueError("give a list of tasks, or `training`, `held_out` or `all`")
    return tuple(without_duplicates(sorted(str(name).strip() for name in names)))


TaskChoice = Annotated[TaskGroup | tuple[str, ...], WrapValidator(_group_or_names)]


@dataclass(frozen=True)
class HeldOut:
    by_arm: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each arm whose training is known, the tasks that it never trains on."""
    pooled: bool = False
    """Whether they count with the others where the plan does not choose."""

    def arms_without(self, task: str, arms: Iterable[str] = ()) -> list[str]:
        """Those that never train on it, among these arms or else among all."""
        return [arm for arm in self._known(arms) if task in self.by_arm[arm]]

    def is_held_out(self, task: str, arms: Iterable[str] = ()) -> bool:
        """Whether none of them trains on it."""
        known = self._known(arms)
        return bool(known) and self.arms_without(task, known) == known

    def chosen(
        self, choice: TaskChoice | None, tasks: Collection[str], arms: Collection[str] = ()
    ) -> list[str]:
        """The tasks of a claim on these arms, or else those of every arm's estimates.

        Training tasks are those that all of the arms train on, or failing that some of them.
        """
        tasks = sorted(tasks)
        if isinstance(choice, tuple):
            for task in (task for task in choice if task not in tasks):
                raise UserError(f"unknown task {task!r}. {suggest(task, tasks)}")
            return list(choice)
        held_out = [task for task in tasks if self.is_held_out(task, arms)]
        if choice == "held_out" and not held_out:
            raise UserError(
                "no task is held out from all of its arms. Keep one out of training, as "
                "`environment.train_on` does, or list the tasks by name."
            )
        if choice == "held_out":
            return held_out
        if choice == "all" or (choice is None and self.pooled):
            return tasks
        shared = [task for task in tasks if not self.arms_without(task, arms)]
        return shared or [task for task in tasks if task not in held_out] or tasks

    def in_words(self, chosen: Sequence[str], count: int, arms: Collection[str] = ()) -> str:
        """Such as "the held-out task long". All `count` of them need no words, if alike."""
        unseen = [task for task in chosen if self.arms_without(task, arms)]
        held_out = all(self.is_held_out(task, arms) for task in chosen)
        mixed = " (held-out ones included)" if unseen and not held_out else ""
        if len(chosen) == count:
            return f"all {count} tasks{mixed}" if mixed and count > 1 else ""
        noun = plural(len(chosen), "task")
        if any(self.by_arm.values()) and not mixed:
            noun = f"{'held-out' if held_out else 'training'} {noun}"
        if len(chosen) > MAX_NAMED:
            return f"{len(chosen)} {noun} of the {count}{mixed}"
        marks = {task: f" ({self.mark(task, arms)})" for task in unseen if not held_out}
        return f"the {noun} {listing(named(task) + marks.get(task, '') for task in chosen)}"

    def mark(self, task: str, arms: Collection[str] = ()) -> str:
        """What stands beside the name of a task that an arm never trains on."""
        if self.is_held_out(task, arms):
            return "held out"
        return f"held out for {listing(map(named, self.arms_without(task, arms)))}"

    def _known(self, arms: Iterable[str]) -> list[str]:
        return sorted(arm for arm in arms if arm in self.by_arm) or sorted(self.by_arm)
