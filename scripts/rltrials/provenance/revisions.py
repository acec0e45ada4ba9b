"""Lets runs keep their names across edits that change no result.

A name is a hash of an identity, which holds the exact text of the code and the list of metrics.
So a study records each identity under its essence, which holds neither, and goes on using the
first identity that it saw for an essence.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from rltrials.api.environment import Environment
from rltrials.api.settings.base import digest
from rltrials.api.settings.trees import Keys, leaves, mismatches
from rltrials.api.source_hashes import fingerprints
from rltrials.plan.arms import Arm
from rltrials.storage.paths import StudyPaths
from rltrials.storage.plans import CODE, Registration
from rltrials.storage.revisions import CodeHashes, Revision, RevisionsRecord
from rltrials.storage.secrets import withhold

Identity = dict[str, Any]


class Revisions:
    """A study's record as it was when the plan was read, and the revisions that the plan has."""

    def __init__(self, paths: StudyPaths, registration: Registration | None) -> None:
        self.paths = paths
        self.record = self.read()
        self.current: dict[str, Revision] = {}
        self.code: CodeHashes = {}
        """Of the files that the plan uses."""
        self._registered = registration.entries[-1].protocol if registration else {}
        self._registered_text = json.dumps(self._registered)

    def read(self) -> RevisionsRecord:
        file = self.paths.revisions
        return RevisionsRecord.read(file) if file.exists() else RevisionsRecord()

    def sources(self, hashes: Mapping[str, str]) -> dict[str, str]:
        """With the hash that each file had before any edit of its comments or layout."""
        first_seen = dict(hashes)
        for name, fingerprint in fingerprints(hashes).items():
            if hashes[name] not in self._registered_text:
                for known in (self.record.code, self._registered.get(CODE, {})):
                    first_seen[name] = known.get(name, {}).get(fingerprint, first_seen[name])
            self.code.setdefault(name, {})[fingerprint] = first_seen[name]
        return first_seen

    def resolve(
        self,
        subject: str,
        identity: Identity,
        essence: Identity,
        count_runs: Callable[[Identity], int],
        metrics: str = "",
        untrained: Collection[str] = (),
    ) -> Revision:
        """The revision that an arm or its tuning is now. Both dicts come with exact hashes.

        `count_runs` tells how many of the folders that an identity would name exist. An edit of
        the learner's `untrained` sources makes no new revision.
        """
        essence = _with_sources(essence, fingerprinted)
        revision = Revision(
            essence=essence, identity=_with_sources(identity, self.sources), metrics=metrics
        )
        for ignored in (untrained, ()):  # The very same essence wins.
            for known in self.record.revisions.get(subject, ()):
                if _essence_key(known.essence, ignored) == _essence_key(essence, ignored):
                    revision = known.model_copy(update={"runs": []})
        # Runs that are older than the record have the names of their exact text.
        renamed = not revision.kept_by and digest(revision.identity) != digest(identity)
        if renamed and count_runs(identity) >= max(count_runs(revision.identity), 1):
            revision = Revision(essence=essence, identity=identity, metrics=metrics)
        self.current[subject] = revision
        return revision

    def history(self, subject: str) -> list[Revision]:
        """The one that was last in use comes first."""
        return self.record.revisions.get(subject, [])[::-1]

    def remember(self) -> None:
        """Add the plan's revisions to the study's record."""
        record = self.read()
        before = record.model_dump_json()
        for name, hashes in self.code.items():
            record.code.setdefault(name, {}).update(hashes)
        for subject, revision in self.current.items():
            add_revision(record, subject, revision)
        if record.model_dump_json() != before:
            record.write(self.paths.revisions)


def _essence_key(essence: Identity, ignored: Collection[str]) -> str:
    if not (ignored and "sources" in (learner := essence.get("learner", {}))):
        return digest(essence)
    sources = {name: it for name, it in learner["sources"].items() if name not in ignored}
    return digest(essence | {"learner": learner | {"sources": sources}})


def add_revision(record: RevisionsRecord, subject: str, revision: Revision) -> None:
    others, runs = [], set(revision.runs)
    for known in record.revisions.get(subject, ()):
        if digest(known.essence) != digest(revision.essence):
            others.append(known)
        elif digest(known.identity) == digest(revision.identity):
            runs.update(known.runs)
    record.revisions[subject] = [*others, revision.model_copy(update={"runs": sorted(runs)})]


def tuning_of(arm: str) -> str:
    """The subject of a search's revisions. That of an arm's is the arm, with its task."""
    return f"the tuning of {arm}"


def essence_of(arm: Arm, environment: Environment, scored: str = "") -> Identity:
    """By role, without the environment's metrics, unless the metric `scored` is made from one."""
    names = [name for name in environment.metrics() if scored.startswith(name)]
    bare = environment.with_metrics(names)
    learner = {"learner": arm.learner.identity()} if arm.learner else {}
    return {"environment": bare.identity(), **learner}


def metrics_key(environment: Environment) -> str:
    """A hash of the metrics, with the settings and code that only they need."""
    whole, bare = (
        _leaves(_with_sources(each.identity(), fingerprinted))
        for each in (environment, environment.with_metrics(()))
    )
    own = {".".join(key): value for key, value in whole.items() if bare.get(key, ...) != value}
    return digest([{name: it.censored_at for name, it in environment.metrics().items()}, own])


class Change(NamedTuple):
    """How two essences differ in one place."""

    name: str
    """A setting's dotted key, or words for what is no setting."""
    values: tuple[str | None, str | None] | None = None
    """A setting's as JSON, before and after. None stands for its default."""

    def __str__(self) -> str:
        if self.values is None:
            return self.name
        shown = (it and json.dumps(withhold(json.loads(it), self.name)) for it in self.values)
        before, after = (f"{value or 'the default':.60}" for value in shown)
        return f"{self.name} ({before} -> {after})"


def changes(before: Revision, after: Revision) -> list[Change]:
    return list(dict.fromkeys(_changes(before.essence, after.essence)))


def _changes(before: Identity, after: Identity) -> Iterator[Change]:
    # As JSON, in which 1 and 1.0 differ as they do in a hash.
    first, second = (
        {key: json.dumps(value) for key, value in _leaves(it).items()} for it in (before, after)
    )
    outer = {key[:length] for key in first | second for length in range(len(key))}
    for (key,), old, new, _ in sorted(mismatches(first, second)):
        if key in outer:  # An empty mapping that has got entries shows in those.
            continue
        match key[2:] if key[0] == "suite" else key:
            case ["data_files", name]:
                yield Change(f"the file {name}")
            case ["steps"]:
                yield Change("tuning.budget", (old, new))
            case [role, "sources", name]:
                yield Change(f"the {role}'s source {name}")
            case [role, "inputs"]:
                yield Change(f"the {role}'s prepared inputs")
            case [role, "settings", *path] | [role, *path]:
                yield Change(".".join([role, *path]), (old, new))


def _leaves(identity: Identity) -> dict[Keys, Any]:
    """An empty mapping is one, as it enters a hash."""
    return dict(leaves(identity, is_leaf=lambda mapping: not mapping))


def fingerprinted(hashes: Mapping[str, str]) -> dict[str, str]:
    return {**hashes, **fingerprints(hashes)}


def _with_sources(tree: Any, convert: Callable[[Mapping[str, str]], dict[str, str]]) -> Any:
    """A copy in which the `sources` of every component's identity are converted."""
    if isinstance(tree, list | tuple):
        return [_with_sources(item, convert) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.keys() >= {"settings", "sources"}:
        return tree | {"sources": convert(tree["sources"])}
    return {key: _with_sources(value, convert) for key, value in tree.items()}
