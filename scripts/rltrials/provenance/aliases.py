"""Finds where the results of an identity are stored. Folders are never renamed.

An identity that the table lacks is stored under its own hash, and under its arm's name of the day.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import count

from rltrials.api.settings.base import digest
from rltrials.provenance.identity import Identity, Places, places
from rltrials.storage.aliases import Alias, AliasTable, Kind
from rltrials.storage.paths import RunKey, StudyPaths


def tuning_of(arm: str) -> str:
    """What a kept edit calls an arm's search."""
    return f"the tuning of {arm}"


class Aliases:
    """A study's table, with all that a plan adds to it. Only `save` writes."""

    def __init__(self, paths: StudyPaths, table: AliasTable) -> None:
        self.paths, self.table = paths, table
        self._used: dict[tuple[Kind, str, str], Alias] = {}
        self._places: dict[Kind, list[tuple[Alias, Places]]] = {}
        self._exact: dict[tuple[Kind, str], list[Alias]] = defaultdict(list)
        for alias in reversed(table.aliases):
            self._exact[alias.kind, digest(alias.identity)].append(alias)

    def matching(self, kind: Kind, identity: Identity) -> list[Alias]:
        """The one that was last in use comes first."""
        if kind not in self._places:
            stored = (alias for alias in reversed(self.table.aliases) if alias.kind == kind)
            self._places[kind] = [(alias, places(alias.identity)) for alias in stored]
        return [alias for alias, stored in self._places[kind] if identity.matches(stored)]

    def find(self, kind: Kind, identity: Identity, arm: str = "") -> Alias | None:
        """Where two arms have stored one identity apart, each finds its own."""

        def own(found: list[Alias]) -> Alias | None:
            return next((it for it in found if arm in {key.arm for key in self.owners(it)}), None)

        if alias := own(self._exact[kind, identity.hash]):  # As in every job, and much quicker.
            return alias
        found = self.matching(kind, identity)
        return own(found) or next(iter(found), None)

    def use(self, kind: Kind, identity: Identity, alias: Alias | None, key: str = "") -> Alias:
        """Without a stored alias it makes one, whose key is by default the identity's hash."""
        alias = alias or Alias(kind=kind, identity=identity.parts, key=key or identity.hash)
        alias.identity = identity.completed(alias.identity)
        return self._used.setdefault(_entry(alias), alias)

    def evaluation(
        self, identity: Identity, scorings: Mapping[str, str], key: str, inherited: Alias | None
    ) -> Alias:
        """The one that has the most of these runs, and none of them with another scoring."""
        agreeing = [
            alias
            for alias in [*self.matching("evaluation", identity), *filter(None, [inherited])]
            if all(alias.runs.get(run, scoring) == scoring for run, scoring in scorings.items())
        ]
        best = max(agreeing, key=lambda it: len(it.runs.keys() & scorings), default=None)
        while any(alias.key == key for alias in self.table.aliases):
            key = digest(key, length=len(key))
        alias = self.use("evaluation", identity, best, key)
        alias.runs |= scorings
        return alias

    def folders(self, wanted: Mapping[RunKey, str]) -> dict[RunKey, str]:
        """The stored folder of each run, given the one that it would get today."""
        stored = defaultdict(list)
        for name in self.table.owners:
            stored[_slot(name)].append(name)
        found: dict[RunKey, str] = {}
        taken: set[str] = set()
        # Arms that train alike and are scored differently have one hash, and a folder each.
        claims: list[Callable[[RunKey, str], bool]] = [
            lambda key, name: self.table.owners[name] == key._replace(seed=None),
            lambda key, name: name == wanted[key],
            lambda key, name: True,
        ]
        for claim in claims:
            for key in sorted(wanted.keys() - found.keys(), key=str):
                free = (name for name in stored[_slot(wanted[key])] if name not in taken)
                if own := next((name for name in free if claim(key, name)), None):
                    found[key] = own
                    taken.add(own)
        for key in wanted.keys() - found.keys():
            group, arm, leaf = wanted[key].split("/")
            names = (f"{group}/{arm}{'+' * number}/{leaf}" for number in count())
            found[key] = next(name for name in names if name not in taken)
        return {key: found[key] for key in wanted}

    def assign(self, runs: Mapping[str, RunKey]) -> None:
        """Give the plan's runs their owners. An arm that was renamed takes its past along."""
        table = self.table
        moves = {(it.arm, key.arm) for n, key in runs.items() if (it := table.owners.get(n))}
        # An arm that has runs under its own name is no other's successor, whatever it takes over.
        staying = {old for old, new in moves if old == new}
        renamed = {old: new for old, new in sorted(moves) if not staying & {old, new}}
        subjects = {tuning_of(old): tuning_of(new) for old, new in renamed.items()}
        for name, owner in table.owners.items():
            if owner.arm in renamed:
                table.owners[name] = owner._replace(arm=renamed[owner.arm])
                subjects[str(owner)] = str(table.owners[name])
        table.owners |= {name: key._replace(seed=None) for name, key in runs.items()}
        for edit in table.edits:
            edit.arms = [subjects.get(subject, subject) for subject in edit.arms]

    def owners(self, alias: Alias) -> set[RunKey]:
        return {self.table.owners[name] for name in alias.runs if name in self.table.owners}

    def runs_under(self, key: str) -> list[str]:
        return [name for alias in self.table.aliases if alias.key == key for name in alias.runs]

    def history(self, kind: Kind, owner: RunKey) -> list[Alias]:
        """What an arm or its search has been. The one that was last in use comes first."""
        return self._histories.get((kind, owner), [])

    @cached_property
    def _histories(self) -> dict[tuple[Kind, RunKey], list[Alias]]:
        histories = defaultdict(list)
        for alias in reversed(self.table.aliases):
            for owner in self.owners(alias):
                histories[alias.kind, owner].append(alias)
        return histories

    def save(self, kept: Iterable[Alias] | None = None) -> None:
        """With the aliases that the plan uses, or else with only these new ones."""
        latest = self._used if kept is None else {_entry(alias): alias for alias in kept}
        earlier = [alias for alias in self.table.aliases if _entry(alias) not in latest]
        table = self.table.model_copy(update={"aliases": [*earlier, *latest.values()]})
        if table.model_dump(exclude={"sha256"}) != AliasTable.of(self.paths).model_dump(
            exclude={"sha256"}
        ):
            table.write(self.paths.aliases)


def _entry(alias: Alias) -> tuple[Kind, str, str]:
    return alias.kind, alias.key, digest(alias.identity)


def _slot(name: str) -> tuple[str, ...]:
    """A folder's name without those of its arm and task. A baseline's name says how it plays."""
    group, arm, leaf = name.split("/")
    if group == "trials":  # All of a search's have one hash.
        return group, leaf
    return group, arm if group == "baselines" else "", leaf.rpartition("+")[2]
