"""The names that formats 1 and 2 gave to results, and the hashes in their registrations.

Those were made from the settings that differed from their defaults, and from the exact text of
the code. Format 2 listed them in revisions.json. Format 1 did not, so its names can be told only
from a plan and its code. They are looked for whenever a plan is read, since it may have been
edited before the upgrade and put back after it.

The aliases made here take an absent setting to have had today's default. So a release that changes
a default must write the old one into them.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import Field

from rltrials.api.component import Hashed, Recipe
from rltrials.api.environment import Environment
from rltrials.api.settings.base import digest
from rltrials.api.settings.trees import leaves, without
from rltrials.api.source_hashes import Code, verbatim
from rltrials.errors import UserError
from rltrials.plan.arms import Arm
from rltrials.plan.evaluation import Evaluation
from rltrials.provenance.identity import (
    FILES,
    Identity,
    Parts,
    of_component,
    of_evaluation,
    places,
    run_hash,
)
from rltrials.storage.aliases import Alias, AliasTable, KeptEdit, Kind
from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.plans import Registration
from rltrials.storage.records import Fields, HashedRecord
from rltrials.storage.runs import TrainedRecord

_CODE = "code"  # In a protocol, by source and fingerprint, the hash of a text.
_FOLDERS = ("runs/*/*/", "baselines/*/*/", "trials/*/*/")
Sources = Callable[[Mapping[str, str]], dict[str, str]]


class _Revision(Fields):
    """One state of an arm or a search: its identity, and what its names were hashed from."""

    essence: Parts
    identity: Parts
    metrics: str = ""
    kept_by: int | None = None
    evaluated_since: int | None = None
    runs: list[str] = Field(default_factory=list)

    def alias(self, kind: Kind) -> Alias:
        parts: Parts = {"data_files": {}} | self.essence
        return Alias(
            kind=kind,
            identity=_search(parts) if kind == "trials" else {"learner": None} | parts,
            key=digest(self.identity),
            basis=None if kind == "trials" else self.identity,
            kept_by=self.kept_by,
            evaluated_since=self.evaluated_since,
            runs=dict.fromkeys(self.runs, ""),
        )


class _Revisions(HashedRecord):
    code: dict[str, dict[str, str]] = Field(default_factory=dict)
    revisions: dict[str, list[_Revision]] = Field(default_factory=dict)
    edits: list[KeptEdit] = Field(default_factory=list)


def _search(essence: Parts) -> Parts:
    parts = dict(essence)
    own = {k: parts.pop(k) for k in ("environment", "learner", "steps", "reported") if k in parts}
    tasks = {task: {"reported": None} | it for task, it in parts.pop("suite", {"": own}).items()}
    return {"references": {}} | parts | {"tasks": tasks, "tuning": {"seeds": 1} | parts["tuning"]}


def registered_settings(protocol: Parts) -> Parts:
    return {key: value for key, value in protocol.items() if key != _CODE}


class OldNames:
    """Gives a study's table, and the aliases that the table still lacks."""

    def __init__(self, paths: StudyPaths, registration: Registration | None) -> None:
        self._paths, self._registration = paths, registration
        self.table = AliasTable.read(paths.aliases) if paths.aliases.exists() else self._table()
        named = {
            name
            for alias in self.table.aliases
            if alias.kind != "evaluation"
            for name in alias.runs
        }
        self._keys = {alias.key for alias in self.table.aliases}
        self._unclaimed = {
            name.rpartition("-")[2] for name in self.table.inherited if name not in named
        }

    @cached_property
    def _record(self) -> _Revisions:
        file = self._paths.folder / "revisions.json"
        return _Revisions.read(file) if file.exists() else _Revisions()

    def _table(self) -> AliasTable:
        """All that can be told without a plan."""
        record, paths = self._record, self._paths
        table = AliasTable(edits=record.edits, inherited_code=record.code)
        for root in (paths.folder, paths.run("").attempts):  # The ledger knows deleted runs.
            for folder in sorted(folder for pattern in _FOLDERS for folder in root.glob(pattern)):
                if key := paths.run(name := folder.relative_to(root).as_posix()).key:
                    task = None if name.startswith("trials/") else key.task
                    table.owners[name] = RunKey(key.arm, None, task)
        inputs = [*paths.inputs.glob("*/"), *paths.preparation("").attempts.glob("*/")]
        table.inherited = [*table.owners, *sorted({f"inputs/{it.name}" for it in inputs})]
        for subject, revisions in record.revisions.items():
            for revision in (revision for revision in revisions if revision.runs):
                kind: Any = revision.runs[0].partition("/")[0]
                arm, _, task = subject.removeprefix("the tuning of ").partition(" on ")
                table.aliases.append(revision.alias(kind))
                table.owners |= dict.fromkeys(revision.runs, RunKey(arm, None, task or None))
        return table

    def input(self, recipe: Recipe, identity: Identity) -> Alias | None:
        key = recipe.key
        is_old = f"inputs/{key}" in self.table.inherited or key in self._recorded_inputs
        if is_old and key not in self._keys:
            return Alias(kind="inputs", identity=identity.parts, key=key)
        return None

    @cached_property
    def _recorded_inputs(self) -> set[str]:
        """A study may have been sent without its inputs."""
        essences = (it.essence for own in self._record.revisions.values() for it in own)
        return {
            key for it in essences for at, keys in leaves(it) if at[-1] == "inputs" for key in keys
        }

    def arm(
        self,
        arm: Arm,
        identity: Identity,
        found: Alias | None,
        sources: Sequence[tuple[Parts, Sequence[int]]],
        seeds: Sequence[int],
    ) -> Alias | None:
        """`found` is the table's, and `sources` is the lineage of the arm that it starts from."""
        kind: Kind = "runs" if arm.trained else "baselines"
        if not (found or self.table.inherited):
            return None
        found = found or self._with_loader(arm, identity, kind)
        candidates = []
        for basis in self._bases(arm, identity) if self._unclaimed else ():
            lineages = ([(basis, steps), *sources] for steps in {arm.snapshots, *self._snapshots})
            hashes = {run_hash(it, seed) for it in lineages for seed in (None, *seeds)}
            alias = Alias(kind=kind, identity=identity.parts, key=digest(basis), basis=basis)
            candidates.append((alias, hashes))
        return self._fullest(found, candidates)

    def search(
        self, arms: Mapping[str | None, Arm], identity: Identity, found: Alias | None
    ) -> Alias | None:
        texts = (verbatim, self._first_seen) if self._unclaimed else ()
        keys = (digest(_search_basis(arms, identity, sources)) for sources in texts)
        aliases = (Alias(kind="trials", identity=identity.parts, key=key) for key in keys)
        return self._fullest(found, [(alias, {alias.key}) for alias in aliases])

    def _fullest(
        self, found: Alias | None, candidates: Iterable[tuple[Alias, set[str]]]
    ) -> Alias | None:
        """Runs may have been made anew while an edit of a comment hid the old ones."""
        for alias, hashes in candidates:
            # Once the table has its key, it also has the project's files as they were then.
            is_edited = any(
                it.key == alias.key
                and it.identity.get(FILES) not in (None, alias.identity.get(FILES))
                for it in self.table.aliases
            )
            if hashes & self._unclaimed and not (is_edited or (found and found.key == alias.key)):
                old = [it for it in self.table.inherited if it.rpartition("-")[2] in hashes]
                new = found.runs if found else ()
                if len(old) >= sum(self._paths.run(name).folder.exists() for name in new):
                    alias.runs = dict.fromkeys(old, "")
                    return alias
        return found

    def _with_loader(self, arm: Arm, identity: Identity, kind: Kind) -> Alias | None:
        """The module that only loads a script's policy was listed with the learner's sources."""
        names = arm.learner.evaluation_sources() if arm.learner else []
        loaders = frozenset(("learner", "sources", name) for name in names)
        for alias in reversed(self.table.aliases) if loaders else ():
            parts = without(alias.identity, loaders)
            if alias.kind == kind and alias.basis and identity.matches(places(parts)):
                return alias.model_copy(update={"identity": parts}, deep=True)
        return None

    @cached_property
    def _snapshots(self) -> set[tuple[int, ...]]:
        """Those of the finished runs, whose budget may be another than the plan's now."""
        found = set()
        for name in self.table.inherited:
            with suppress(FileNotFoundError, UserError):
                found.add(tuple(TrainedRecord.read(self._paths.run(name).trained).snapshots))
        return found

    def _bases(self, arm: Arm, identity: Identity) -> Iterator[Parts]:
        learner = identity.parts["learner"]
        for sources in (verbatim, self._first_seen):
            components = [_component(arm.environment.as_trained(), sources)]
            if arm.learner:
                components.append(
                    learner if "search" in learner else _component(arm.learner, sources)
                )
            yield {"components": components} | _data(identity)

    def evaluation(
        self,
        evaluation: Evaluation,
        played: Iterable[tuple[Arm, Identity, Alias, Mapping[str, str]]],
    ) -> Alias | None:
        """Each arm comes with its identity, its alias, and by folder the scoring of its runs."""
        parts: dict[str, Parts] = {"own": {}, "metrics": {}, "reported": {}, "loaders": {}}
        runs: dict[str, str] = {}
        edits, are_new = set(), False
        for arm, identity, alias, scorings in played:
            if not (revision := alias.basis and self._revision(arm, identity, alias)):
                continue
            runs |= scorings
            name = str(RunKey(next(iter(scorings)).split("/")[1], None, arm.task))
            parts["own"][name] = _examination(arm.environment, self._first_seen)
            parts["metrics"][name] = _metrics(arm.environment.as_trained())
            parts["reported"] |= {name: arm.reporting()} if arm.reported_metric else {}
            parts["loaders"] |= _edited_loaders(arm, revision)
            are_new |= parts["metrics"][name] != revision.metrics
            edits.add(alias.evaluated_since)
        given = {
            "own": _shared(parts["own"]),
            "metrics": _shared(parts["metrics"]) if are_new else None,
            "edits": sorted(filter(None, edits)),
            "loaders": parts["loaders"],
            "reported": _shared(parts["reported"]),
        }
        identity = of_evaluation(evaluation)
        key = digest(identity.chosen() | {k: part for k, part in given.items() if part}, length=8)
        if not runs or key in self._keys:
            return None
        return Alias(kind="evaluation", identity=identity.parts, key=key, runs=runs)

    def _revision(self, arm: Arm, identity: Identity, alias: Alias) -> _Revision | None:
        if listed := self._revisions.get(alias.key):
            own = [it for it in listed if it.kept_by == alias.kept_by]
            return (own or listed)[-1]
        if all(basis != alias.basis for basis in self._bases(arm, identity)):
            return None  # Its first metrics are not known.
        return _Revision(essence={}, identity={}, metrics=_metrics(arm.environment.as_trained()))

    @cached_property
    def _revisions(self) -> dict[str, list[_Revision]]:
        by_key: dict[str, list[_Revision]] = {}
        for revision in (it for own in self._record.revisions.values() for it in own):
            by_key.setdefault(digest(revision.identity), []).append(revision)
        return by_key

    def looks(
        self, identity: Identity, chosen: Parts, runs: Iterable[str], evaluation: str
    ) -> Alias | None:
        """`chosen` is the protocol without its defaults."""
        key = digest([_with_sources(chosen, self._first_seen), sorted(runs), evaluation])
        if self.table.inherited and self._paths.look(key, 1).parent.exists():
            return Alias(kind="looks", identity=identity.parts, key=key)
        return None

    def as_registered(self, protocol: Parts) -> Parts:
        """With the hash that an older record has for each file whose code is still the same.

        That is the registration, or else the summaries of a study that has none.
        """

        def known(sources: Mapping[str, str]) -> dict[str, str]:
            hashes = self._first_seen(sources)
            for name, code in sources.items():
                if not isinstance(code, Code):
                    continue
                if hashes[name] in self._recorded:
                    self.table.inherited_code.setdefault(name, {})[code] = hashes[name]
                elif self._registration or code not in self.table.inherited_code.get(name, {}):
                    hashes[name] = code
            return hashes

        return _with_sources(protocol, known)

    @cached_property
    def _recorded(self) -> str:
        if self._registration:
            return json.dumps(self._registration.entries[-1].protocol)
        files = self._paths.summaries().protocols() if self.table.inherited else ()
        return "".join(file.read_text(encoding="utf-8") for file in files)

    def _first_seen(self, sources: Mapping[str, str]) -> dict[str, str]:
        """The hash that each file had before any edit of its comments or layout."""
        hashes = verbatim(sources)
        entries = self._registration.entries if self._registration else []
        records = [self.table.inherited_code, *(it.protocol.get(_CODE, {}) for it in entries)]
        for name, code in sources.items():
            if isinstance(code, Code) and not (entries and hashes[name] in self._recorded):
                for record in records:
                    hashes[name] = record.get(name, {}).get(code, hashes[name])
        return hashes


def _with_sources(tree: Any, convert: Sources) -> Any:
    if not isinstance(tree, dict):
        return tree
    if any(isinstance(value, Code) for value in tree.values()):
        return convert(tree)
    return {key: _with_sources(value, convert) for key, value in tree.items()}


def _settings(component: Hashed) -> Parts:
    return of_component(component).chosen()


def _component(component: Hashed, sources: Sources) -> Parts:
    parts = _settings(component)
    return parts | {"sources": sources(parts["sources"])}


def _data(identity: Identity) -> Parts:
    return {"data_files": files} if (files := identity.parts["data_files"]) else {}


def _search_basis(arms: Mapping[str | None, Arm], identity: Identity, sources: Sources) -> Parts:
    played: dict[Any, Parts] = {
        task: {"components": [_component(it, sources) for it in arm.components()]}
        | {"steps": arm.steps}
        | ({"reported": arm.reporting()} if arm.reported_metric else {})
        for task, arm in arms.items()
    }
    parts = identity.chosen()
    tuning = {key: it for key, it in parts["tuning"].items() if (key, it) != ("seeds", 1)}
    tuning["space"] = {
        key: {"log": False} | values if isinstance(values, dict) else values
        for key, values in tuning["space"].items()
    }
    return {
        **played.get(None, {"suite": played, "references": parts["references"]}),
        **{key: parts[key] for key in ("metric", "evaluation", "version")},
        "tuning": tuning,
        **_data(identity),
    }


def _examination(environment: Environment, sources: Sources) -> Parts:
    def entries(each: Environment) -> Parts:
        parts = _component(each, sources)
        named = {f"{k}.{key}": it for k in ("settings", "sources") for key, it in parts[k].items()}
        return named | dict.fromkeys(parts["inputs"], True)

    trained = entries(environment.as_trained())
    return {key: it for key, it in entries(environment).items() if trained.get(key) != it}


def _metrics(environment: Environment) -> str:
    whole, bare = (
        dict(leaves(_component(each, dict), is_leaf=lambda mapping: not mapping))
        for each in (environment, environment.with_metrics(()))
    )
    own = {".".join(key): value for key, value in whole.items() if bare.get(key, ...) != value}
    return digest([{name: it.censored_at for name, it in environment.metrics().items()}, own])


def _edited_loaders(arm: Arm, revision: _Revision) -> dict[str, str]:
    if not (arm.learner and (names := arm.learner.evaluation_sources())):
        return {}
    first = revision.essence.get("learner", {}).get("sources", {})
    sources = _settings(arm.learner)["sources"]
    return {
        name: sources[name] for name in names if first.get(name, sources[name]) != sources[name]
    }


def _shared(by_arm: Parts) -> Any:
    first = next(iter(by_arm.values()), None)
    return first if all(other == first for other in by_arm.values()) else by_arm
