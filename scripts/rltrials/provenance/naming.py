"""Names each run and each evaluation by a hash of what decides its result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rltrials.api.settings.base import digest
from rltrials.plan.arms import Arm
from rltrials.plan.model import Plan
from rltrials.provenance.revisions import (
    Identity,
    Revisions,
    essence_of,
    fingerprinted,
    metrics_key,
)
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths
from rltrials.storage.revisions import Revision
from rltrials.study.search import Search


@dataclass(frozen=True)
class Naming:
    plan: Plan
    paths: StudyPaths
    revisions: Revisions
    searches: Mapping[str, Search]
    """By arm."""
    data: Identity
    """That of the plan's data files."""

    def identity(self, arm: Arm) -> dict[str, Any]:
        """What decides an arm's runs, besides their seeds, as the plan and the code are now."""
        source = {"start_from": self.identity(arm.source)} if arm.source else {}
        return {**self._own_identity(arm), "snapshots": arm.snapshots, **source}

    def named_as(self, arm: Arm, own: Identity | None = None) -> Identity:
        """The `identity` that names its runs, which an edit that changes no result leaves alone."""
        source = {"start_from": self.named_as(arm.source)} if arm.source else {}
        return {**(own or self.revision(arm).identity), "snapshots": arm.snapshots, **source}

    def run_paths(self, arm: Arm, seed: int | None, identity: Identity) -> RunPaths:
        group, key = "runs" if arm.trained else "baselines", RunKey(arm.name, seed, arm.task)
        return self.paths.planned_run(group, key, digest(identity | {"seed": seed}))

    def _own_identity(self, arm: Arm) -> Identity:
        as_trained = replace(arm, environment=arm.environment.as_trained())
        components = [component.identity() for component in as_trained.components()]
        if search := self.searches.get(arm.name):  # The winner is not known yet, so its recipe.
            components[1] = {"search": search.key, "trials": search.tuning.trials}
        return {"components": components} | self.data

    def revision(self, arm: Arm) -> Revision:
        if known := self.revisions.current.get(str(arm)):
            return known

        def count_runs(own: Identity) -> int:
            identity, seeds = self.named_as(arm, own), (None, *self.plan.seeds)
            return sum(self.run_paths(arm, seed, identity).folder.exists() for seed in seeds)

        environment, own = arm.environment.as_trained(), self._own_identity(arm)
        essence = essence_of(arm, environment) | self.data
        if arm.name in self.searches:
            essence["learner"] = own["components"][1]
        metrics, untrained = metrics_key(environment), _evaluation_sources(arm)
        return self.revisions.resolve(str(arm), own, essence, count_runs, metrics, untrained)

    def settings_key(self, arm: Arm) -> str:
        """A hash of an arm's settings alone, which no edit of code, metric or budget alters."""
        search = self.searches.get(arm.name)
        learner = search.arms[arm.task].learner if search else arm.learner
        environment = arm.environment.as_trained()
        parts = (environment.with_metrics(()), learner)
        source = [self.settings_key(arm.source)] if arm.source else []
        # Without their hashes, only its name tells one game or data set from another.
        given = map(arm.environment.as_trained().changed().get, arm.environment.unhashed)
        files = [name for name in given if isinstance(name, str)]
        return digest([*(part and part.identity()["settings"] for part in parts), *source, *files])

    def evaluation_key(self, played: Iterable[Arm]) -> str:
        """A hash of what decides an evaluation, besides the run, for all arms and baselines."""
        arms = {str(arm): arm for arm in played}
        revisions = {name: self.revision(arm) for name, arm in arms.items()}
        metrics = {name: metrics_key(arm.environment.as_trained()) for name, arm in arms.items()}
        # A run's name stands for the metrics that its arm had at first.
        are_new = any(metrics[name] != revisions[name].metrics for name in arms)
        parts = {
            "own": _shared({name: self._examination(arm) for name, arm in arms.items()}),
            "metrics": _shared(metrics) if are_new else None,
            "edits": sorted(
                {it.evaluated_since for it in revisions.values() if it.evaluated_since}
            ),
            "loaders": {
                k: v for arm in arms.values() for k, v in self._edited_loaders(arm).items()
            },
            "reported": _shared(
                {str(a): a.reporting() for a in arms.values() if a.reported_metric}
            ),
        }
        given = {key: part for key, part in parts.items() if part}
        return digest(self.plan.evaluation.identity() | given, length=8)

    def _edited_loaders(self, arm: Arm) -> dict[str, str]:
        """The sources that only evaluation reads, where the run's name stands for earlier ones."""
        first = self.revision(arm).essence.get("learner", {}).get("sources", {})
        own = _evaluation_sources(arm)
        return {name: it for name, it in own.items() if first.get(name, it) != it}

    def _examination(self, arm: Arm) -> dict[str, Any]:
        examined = arm.environment.examination()
        sources = arm.environment.sources() if examined else {}
        first_seen = {f"sources.{k}": v for k, v in self.revisions.sources(sources).items()}
        return {
            key: first_seen[key]
            if value == sources.get(key.removeprefix("sources."), ...)
            else value
            for key, value in examined.items()
        }


def _evaluation_sources(arm: Arm) -> dict[str, str]:
    if not (arm.learner and (names := arm.learner.evaluation_sources())):
        return {}
    sources = fingerprinted(arm.learner.sources())
    return {name: sources[name] for name in names}


def _shared(by_arm: dict[str, Any]) -> Any:
    """What all arms agree on, if they do, so that one more has none of them evaluated again."""
    first = next(iter(by_arm.values()), None)
    return first if all(other == first for other in by_arm.values()) else by_arm
