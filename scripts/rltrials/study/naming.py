"""Gives a plan's runs, searches, evaluations and inputs the names that they are stored under."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rltrials.api.settings.base import digest
from rltrials.errors import UserError
from rltrials.migration.names import OldNames
from rltrials.plan.arms import Arm
from rltrials.plan.model import Plan
from rltrials.provenance import identity as identities
from rltrials.provenance.aliases import Aliases
from rltrials.provenance.identity import Identity, Parts, places
from rltrials.storage.aliases import Alias, AliasTable, Kind
from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.plans import FrozenCode, Registration
from rltrials.study.runs import Run
from rltrials.study.search import Search


class Named(NamedTuple):
    """An arm or a search as it is now, and what it is stored under."""

    identity: Identity
    alias: Alias


class Naming:
    def __init__(
        self,
        plan: Plan,
        paths: StudyPaths,
        registration: Registration | None,
        table: AliasTable | None = None,
        code: FrozenCode | None = None,
    ) -> None:
        self._plan, self._paths, self._registration = plan, paths, registration
        self.old = OldNames(paths, registration)
        self.project = identities.Dependencies(plan, code)
        self.aliases = Aliases(paths, self.old.table, plan.exploratory, table)
        self.inputs: dict[str, str] = {}
        """By a recipe's key, the name of its folder."""
        self.arms: dict[RunKey, Named] = {}
        self.searches: dict[str, Named] = {}
        self._searches: Mapping[str, Search] = {}

    def name_searches(self, searches: Mapping[str, Search]) -> None:
        self._searches, wanted = searches, {}
        for name, search in searches.items():
            self._name_inputs(search.arms.values())
            search.stored_tasks = self._stored_tasks(search)
            identity = search.identity(self.project, self.inputs, search.stored_tasks)
            found = self.aliases.find("trials", identity, name)
            alias = self.aliases.use(
                "trials", identity, self.old.search(search.arms, identity, found)
            )
            self.searches[name] = Named(identity, alias)
            search.key = digest([alias.key, alias.generation]) if alias.generation else alias.key
            wanted[RunKey(name, None)] = min(search.trial(0, task).name for task in search.arms)
        for key, first in self.aliases.folders(wanted).items():
            search = searches[key.arm]
            search.folder = first.split("/")[1]
            alias = self.searches[key.arm].alias
            alias.runs |= {run.name: alias.generation for run in search.runs()}

    def _stored_tasks(self, search: Search) -> dict[str | None, str]:
        """If the search is stored with other names for its tasks, those.

        It has them after an edit of code too, so that `keep` finds that nothing else differs.
        """
        identity = search.identity(self.project, self.inputs, {})
        if None in search.arms or self.aliases.find("trials", identity, search.arm):
            return {}
        own = {task: identity.within("tasks", task or "") for task in search.arms}
        settings = {task: _without_files(it.parts) for task, it in own.items()}
        edited: dict[str | None, str] = {}
        for alias in (it for it in self.aliases.table.aliases if it.kind == "trials"):
            stored = {name: places(part) for name, part in alias.identity["tasks"].items()}
            names = {task: n for task in own for n in stored if own[task].matches(stored[n])}
            if len({*names.values()}) == len(own) and self.aliases.matching(
                "trials", search.identity(self.project, self.inputs, names)
            ):
                return names
            alike = {_without_files(part): name for name, part in alias.identity["tasks"].items()}
            if sorted(alike) == sorted(settings.values()):
                edited = {task: alike[it] for task, it in settings.items()}
        return edited

    def name_runs(self, seeds: Sequence[tuple[Arm, Sequence[int | None]]]) -> dict[str, Run]:
        """By folder, the run of each arm and baseline on each of its seeds."""
        arms = {arm.run_key(seed): arm for arm, own in seeds for seed in own}
        wanted = {
            key: key.folder(_kind(arm), self.run_hash(arm, key.seed)) for key, arm in arms.items()
        }
        folders = self.aliases.folders(wanted)
        for key in (key for key in wanted if wanted[key] not in self.aliases.table.owners):
            stored, moved = (self._paths.folder / it[key] for it in (folders, wanted))
            if stored != moved and moved.exists() and not stored.exists():
                raise UserError(
                    f"{moved} was moved from {stored}. Move it back: a run keeps its folder when "
                    "its arm or its task is renamed."
                )
        for key, name in folders.items():
            alias = self.named(arms[key]).alias
            alias.runs[name] = alias.generation
        trials = {
            it.name: RunKey(arm, None) for arm, s in self._searches.items() for it in s.runs()
        }
        known = self.aliases.table.likeness
        new = {name: arms[key] for key, name in folders.items() if name not in known}
        alike = {str(arm): arm for arm in new.values() if arm.trained}
        hashes = {subject: self.likeness(arm) for subject, arm in alike.items()}
        self.aliases.assign(
            trials | {name: key for key, name in folders.items()},
            {name: hashes[str(arm)] for name, arm in new.items() if arm.trained},
        )
        return {folders[key]: self.run(arm, key.seed, folders) for key, arm in arms.items()}

    def run(self, arm: Arm, seed: int | None, folders: Mapping[RunKey, str]) -> Run:
        source = self.run(arm.source, seed, folders) if arm.source else None
        return Run(arm, seed, self._paths.run(folders[arm.run_key(seed)]), source)

    def is_stored_as(self, run: Run, evaluation_key: str) -> bool:
        """Whether its folder, and the evaluation of this key, are those of its arm as it is now."""
        evaluations = self.aliases.matching(
            "evaluation", identities.of_evaluation(self._plan.evaluation)
        )
        scoring = self._scoring(run.arm)
        return run.name.endswith(self.run_hash(run.arm, run.seed)) and any(
            it.key == evaluation_key and it.runs.get(run.name) == scoring for it in evaluations
        )

    def named(self, arm: Arm) -> Named:
        if (key := arm.run_key(None)) not in self.arms:
            self._name_inputs([arm])
            search = self._searches.get(arm.name)
            tuned = {"search": search.key, "trials": search.tuning.trials} if search else None
            files = self.project.of_training(self._untuned(arm))
            identity = identities.of_training(arm, files, self.inputs, tuned)
            found = self.aliases.find(_kind(arm), identity, arm.name)
            found = self.old.arm(arm, identity, found, self._lineage(arm.source), self._plan.seeds)
            self.arms[key] = Named(identity, self.aliases.use(_kind(arm), identity, found))
        return self.arms[key]

    def is_known(self, baseline: Arm) -> bool:
        """Whether the registration has this baseline's learner, or else the table of aliases."""
        if not self._registration:
            self._name_inputs([baseline])
            identity = identities.of_training(
                baseline, self.project.of_training(baseline), self.inputs
            )
            return bool(self.aliases.matching("baselines", identity))
        frozen = self._registration.entries[-1].protocol["baselines"].get(baseline.name, {})
        learner = frozen.get("suite", {}).get(baseline.task, frozen).get("learner", {})
        now = baseline.settings()["learner"]
        return bool(learner) and all(learner.get(key, it) == it for key, it in now.items())

    def run_hash(self, arm: Arm, seed: int | None) -> str:
        return identities.run_hash(self._lineage(arm), seed)

    def _lineage(self, arm: Arm | None) -> list[tuple[Parts, Sequence[int]]]:
        aliases = [(self.named(each).alias, each) for each in arm.lineage] if arm else []
        return [(_basis(it), each.snapshots) for it, each in aliases]

    def _name_inputs(self, arms: Iterable[Arm]) -> None:
        for recipe in (recipe for arm in arms for recipe in arm.recipes()):
            if (key := recipe.key) not in self.inputs:
                identity = Identity.of(name=recipe.name, recipe=identities.of_component(recipe))
                found = self.aliases.find("inputs", identity) or self.old.input(recipe, identity)
                name = f"{recipe.name}-{identity.hash}"
                self.inputs[key] = self.aliases.use("inputs", identity, found, name).key

    def evaluation_key(self, runs: Iterable[Run]) -> str:
        """One for all runs. An arm that is added or taken out has no other evaluated again."""
        played: dict[RunKey, tuple[Arm, Identity, Alias, dict[str, str]]] = {}
        hashes: dict[RunKey, str] = {}
        for run in runs:
            if (key := run.arm.run_key(None)) not in played:
                played[key] = run.arm, *self.named(run.arm), {}
                hashes[key] = self._scoring(run.arm)
            played[key][3][run.name] = hashes[key]
        identity = identities.of_evaluation(self._plan.evaluation)
        each = sorted((self.arms[key].alias.key, scoring) for key, scoring in hashes.items())
        return self.aliases.evaluation(
            identity,
            {name: scoring for *_, own in played.values() for name, scoring in own.items()},
            digest([identity.hash, each], length=8),
            self.old.evaluation(self._plan.evaluation, played.values()),
        ).key

    def _scoring(self, arm: Arm) -> str:
        """A hash of how its runs are scored."""
        later = [generation] if (generation := self.aliases.table.generation) else []
        scoring = identities.scoring(arm, self.inputs)
        if files := self.project.of_scoring(self._untuned(arm)):
            scoring[identities.FILES] = files
        return digest([scoring, self.named(arm).alias.evaluated_since, *later])

    def looks_key(self, protocol: Parts, chosen: Parts, runs: list[str], evaluation: str) -> str:
        """`chosen` is the protocol without its defaults."""
        identity = identities.of_looks(protocol, chosen, runs, evaluation)
        if not self._plan.stages:  # Only summaries go by it then, which are quickly made again.
            return identity.hash
        found = self.aliases.find("looks", identity)
        found = found or self.old.looks(identity, chosen, runs, evaluation)
        return self.aliases.use("looks", identity, found).key

    def files(self, arms: Iterable[Arm]) -> dict[str, str]:
        """All that count for these arms, besides their `sources`."""
        parts = (it for arm in map(self._untuned, arms) for it in (arm.environment, arm.learner))
        return self.project.of(*parts).get(identities.FILES, {})

    def answering(self, arm: Arm) -> Parts:
        """What its stored answers are reused under."""
        untuned = self._untuned(arm)
        reads = arm.learner and arm.learner.policy_reads_environment()
        files = self.project.of(untuned.learner, untuned.environment if reads else None)
        files |= {"serve": self.project.serving} if self.project.serving else {}
        return identities.of_answers(arm, self._plan.evaluation, files)

    def _untuned(self, arm: Arm) -> Arm:
        search = self._searches.get(arm.name)
        return replace(arm, learner=search.arms[arm.task].learner) if search else arm

    def renamed_looks(self, key: str) -> list[str]:
        """The keys of the looks at the same evaluations, whose arms had other names or code."""
        now = self.aliases.used("looks", key).identity

        def seen(parts: Parts) -> tuple[object, object]:
            return parts.get("runs"), parts.get("evaluation")

        return [
            alias.key
            for alias in self.aliases.table.aliases
            if alias.kind == "looks"
            and seen(alias.identity) == seen(now)
            and alias.identity["protocol"]["arms"] != now["protocol"]["arms"]
        ]

    def likeness(self, arm: Arm) -> str:
        return identities.likeness(
            self._untuned(arm), self.likeness(arm.source) if arm.source else None
        )


def _basis(alias: Alias) -> Parts:
    later = {"generation": alias.generation} if alias.generation else {}
    return (alias.basis or {"key": alias.key}) | later


def _without_files(task: Parts) -> str:
    """A hash of what a search has set for one of its tasks."""
    return digest([task["environment"]["settings"], task["learner"]["settings"], task["steps"]])


def _kind(arm: Arm) -> Kind:
    return "runs" if arm.trained else "baselines"
