"""Which of a plan's arms and tasks are stored ones under other names."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import count
from typing import NamedTuple

from rltrials.storage.aliases import AliasTable, KeptEdit
from rltrials.storage.paths import RunKey

Move = tuple[RunKey, RunKey]
"""An arm on a task, by its stored names and by those of the plan."""


def tuning_of(arm: str) -> str:
    """What a kept edit calls an arm's search."""
    return f"the tuning of {arm}"


def taken_name(name: str | None) -> str:
    """What an arm or a task was called until another took that name, if that has happened."""
    return (name or "").rpartition(" (former")[0]


class Renaming(NamedTuple):
    """New names by old ones."""

    arms: dict[str, str]
    tasks: dict[str, str]

    def __call__(self, key: RunKey) -> RunKey:
        task = key.task and self.tasks.get(key.task, key.task)
        return RunKey(self.arms.get(key.arm, key.arm), key.seed, task)

    def of_edit(self, edit: KeptEdit, owners: Collection[RunKey]) -> KeptEdit:
        subjects = {tuning_of(old): tuning_of(new) for old, new in self.arms.items()}
        subjects |= {str(owner): str(self(owner)) for owner in owners}
        return edit.model_copy(update={"arms": [subjects.get(it, it) for it in edit.arms]})

    def undone(self) -> "Renaming":
        """For an exploratory plan, whose new arm may have a name that is another's in the study."""
        arms, tasks = (
            {old: f"{old} (exploratory)" for old in names} | {names[old]: old for old in names}
            for names in self
        )
        return Renaming(arms, tasks)


def find_renaming(
    table: AliasTable, runs: Mapping[str, RunKey], likeness: Mapping[str, str]
) -> Renaming:
    """`runs` are the plan's, and have no seeds. They and `likeness` are by folder."""
    moves = {(table.owners[name], key) for name, key in runs.items() if name in table.owners}
    had: dict[str, set[RunKey]] = defaultdict(set)
    latest: dict[RunKey, str] = {}
    for alias in (it for it in table.aliases if it.kind == "runs"):
        for name in alias.runs:
            if (like := likeness.get(name)) and (owner := table.owners.get(name)):
                had[like].add(owner)
                latest[owner] = like
    now = {key: likeness[name] for name, key in runs.items() if name in likeness}
    moves |= _by_settings(moves, had, now)
    # An arm that goes on with new settings keeps its past, though another takes up earlier ones.
    going_on = {key.arm for key in runs.values()} - {new.arm for _, new in moves}
    moves -= {
        (old, new)
        for old, new in moves
        if old.arm in going_on and latest.get(old) not in (None, now.get(new))
    }
    owners = set(table.owners.values())
    arms = {(old.arm, new.arm) for old, new in moves}
    tasks = {(old.task, new.task) for old, new in moves if old.task and new.task}
    return Renaming(
        _new_names(arms, {it.arm for it in owners}),
        _new_names(tasks, {it.task for it in owners if it.task}),
    )


def _by_settings(
    moves: set[Move], had: Mapping[str, set[RunKey]], likeness: Mapping[RunKey, str]
) -> set[Move]:
    """For the arms that share no run with the table, as after an edit or with a longer budget."""
    claimed, found = {old for old, _ in moves}, set()
    for key in likeness.keys() - {new for _, new in moves}:
        free = had.get(likeness[key], set()) - claimed
        alike = [it for it in free if it.arm == key.arm] or list(free)
        alike = [it for it in alike if it.task == key.task] or alike
        if len(alike) == 1:
            found.add((alike[0], key))
    return found


def _new_names(moves: set[tuple[str, str]], stored: set[str]) -> dict[str, str]:
    # What has runs under its own name is no other's successor, whatever it takes over.
    staying = {old for old, new in moves if old == new}
    names = {old: new for old, new in sorted(moves) if not staying & {old, new}}
    # What had one of the new names must not pass its failures and its costs on to the newcomer.
    for name in (stored & {*names.values()}) - names.keys():
        former = (f"{name} (former{f' {number}' if number > 1 else ''})" for number in count(1))
        names[name] = next(it for it in former if it not in stored)
    return names
