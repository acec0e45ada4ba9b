"""Finds where the results of an identity are stored. Folders are never renamed.

An identity that the table lacks is stored under its own hash, and under its arm's name of the day.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count

from rltrials.api.settings.base import digest
from rltrials.provenance.identity import Identity, Places, places
from rltrials.provenance.renaming import find_renaming
from rltrials.storage.aliases import Alias, AliasTable, Kind
from rltrials.storage.locks import in_turn
from rltrials.storage.paths import RunKey, StudyPaths

_Entry = tuple[Kind, str, str]


class Aliases:
    """A study's table, with all that a plan adds to it. Only `save` writes."""

    def __init__(
        self,
        paths: StudyPaths,
        stored: AliasTable,
        exploratory: bool,
        table: AliasTable | None = None,
    ) -> None:
        """`table` stands in for the `stored` one, if this command has changed that already."""
        self.paths, self._exploratory = paths, exploratory
        self._as_read, self._read = stored.model_copy(), set(map(_entry, stored.aliases))
        self.table = table = table or stored
        self._planned: dict[str, RunKey] = {}
        self._used: dict[_Entry, Alias] = {}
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

    def used(self, kind: Kind, key: str) -> Alias:
        return next(it for it in self._used.values() if (it.kind, it.key) == (kind, key))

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

    def assign(self, runs: Mapping[str, RunKey], likeness: Mapping[str, str]) -> None:
        """Give the plan's runs their owners. What was renamed takes its past along."""
        self._planned = {name: key._replace(seed=None) for name, key in runs.items()}
        self.table.likeness = {**self.table.likeness, **likeness}
        self._rename(self.table)

    def _rename(self, table: AliasTable) -> None:
        renaming, owners = find_renaming(table, self._planned, self.table.likeness), table.owners
        table.edits = [renaming.of_edit(edit, set(owners.values())) for edit in table.edits]
        # Kept runs may also go to another arm, while their own goes on with new settings.
        for alias in table.aliases:
            if alias.kept_by and alias.kind == "runs":
                edit = table.edits[alias.kept_by - 1]
                runs = self._planned.keys() & self.runs_under(alias.key)
                edit.arms += sorted({str(self._planned[name]) for name in runs} - {*edit.arms})
        table.owners = {name: renaming(key) for name, key in owners.items()} | self._planned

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
        """With the aliases that the plan uses, or else with only those that the last edit keeps.

        What another command has stored meanwhile stays in the table.
        """
        latest = self._used if kept is None else {_entry(alias): alias for alias in kept}
        with in_turn(self.paths.aliases_lock):
            stored = AliasTable.of(self.paths)
            table = (stored if self.paths.aliases.exists() else self._as_read).model_copy()
            self._name(table, with_last_edit=kept is not None)
            table.aliases = self._merged(stored.aliases, latest)
            table.likeness = table.likeness | self.table.likeness
            table.generation = max(table.generation, self.table.generation)
            table.inherited_code = table.inherited_code | self.table.inherited_code
            if table.model_dump(exclude={"sha256"}) != stored.model_dump(exclude={"sha256"}):
                table.write(self.paths.aliases)

    def _name(self, table: AliasTable, with_last_edit: bool) -> None:
        edits = self.table.edits[-1:] if with_last_edit else []
        if self._exploratory:  # Its names are not the study's.
            back = find_renaming(table, self._planned, self.table.likeness).undone()
            new = {name: back(key) for name, key in self._planned.items()}
            table.owners = new | table.owners
            edits = [back.of_edit(edit, set(self._planned.values())) for edit in edits]
        else:
            self._rename(table)
        if edits:
            table.edits = [*table.edits[: len(self.table.edits) - 1], *edits]

    def _merged(self, stored: Sequence[Alias], latest: Mapping[_Entry, Alias]) -> list[Alias]:
        merged = {_entry(it): it for it in self.table.aliases if _entry(it) not in latest}
        for alias in stored:
            if own := latest.get(entry := _entry(alias)) or merged.get(entry):
                own.runs = alias.runs | own.runs
            elif entry not in self._read:
                merged[entry] = alias
        return [*merged.values(), *latest.values()]


def _entry(alias: Alias) -> _Entry:
    return alias.kind, alias.key, digest(alias.identity)


def _slot(name: str) -> tuple[str, ...]:
    """A folder's name without those of its arm and task. A baseline's name says how it plays."""
    group, arm, leaf = name.split("/")
    if group == "trials":  # All of a search's have one hash.
        return group, leaf
    return group, arm if group == "baselines" else "", leaf.rpartition("+")[2]
