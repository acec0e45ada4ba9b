"""What decides each result: a run, a search, an evaluation, a study's looks and an input.

An identity holds resolved settings, code and data. No name or order of arms is in it.
"""

import glob
import json
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from rltrials.api.component import Component, Hashed
from rltrials.api.environment import Environment
from rltrials.api.settings.base import Settings, at_default, digest, resolved
from rltrials.api.settings.trees import Keys, leaves, mismatches, without
from rltrials.api.source_hashes import as_one_program, script_hashes, verbatim
from rltrials.errors import UserError
from rltrials.plan.arms import Arm
from rltrials.plan.evaluation import ASKING, EVALUATION_VERSION, Evaluation
from rltrials.plan.model import Plan
from rltrials.plan.tuning import Range, Tuning
from rltrials.provenance.layout import is_environment
from rltrials.provenance.project import Project, Start, merged
from rltrials.storage.plans import FrozenCode
from rltrials.storage.secrets import withhold

# Raise it with any change of how trials are proposed or the winner is chosen.
SEARCH_VERSION = 1
FILES = "files"
"""The part of an identity, and of a protocol, that has the other files of a project."""
_READ = (".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".jinja", ".j2")

Parts = dict[str, Any]
Places = dict[Keys, str]


class Change(NamedTuple):
    """How an identity differs from a stored one in one place."""

    name: str
    """A setting's dotted key, or words for what is no setting."""
    values: tuple[Any, Any] | None = None
    """A setting's, before and after. `...` stands for none."""

    def __str__(self) -> str:
        if self.values is None:
            return self.name
        before, after = (
            "not given" if it is ... else f"{json.dumps(withhold(it, self.name)):.60}"
            for it in self.values
        )
        return f"{self.name} ({before} -> {after})"


@dataclass(frozen=True)
class Identity:
    """Named parts, each of them JSON data.

    It matches a stored one that has not recorded a whole part, or a setting that is now at its
    default. So a release may add either, and stored runs stay valid.
    """

    parts: Parts
    defaults: frozenset[Keys] = frozenset()
    """The places of the settings that are at their defaults."""

    @classmethod
    def of(cls, **parts: Any) -> Self:
        """Other identities may stand among the parts, in mappings of any depth."""
        defaults: set[Keys] = set()

        def plain(part: Any, keys: Keys) -> Any:
            if isinstance(part, Identity):
                defaults.update((*keys, *place) for place in part.defaults)
                return part.parts
            if isinstance(part, Mapping):
                return {key: plain(inner, (*keys, key)) for key, inner in part.items()}
            return part

        return cls(json.loads(json.dumps(plain(parts, ()))), frozenset(defaults))

    @cached_property
    def hash(self) -> str:
        return digest(self.parts)

    def chosen(self) -> Parts:
        """Without the settings that are at their defaults."""
        return without(self.parts, self.defaults)

    def within(self, *keys: str) -> "Identity":
        inner = (place[len(keys) :] for place in self.defaults if place[: len(keys)] == keys)
        return Identity(_at(self.parts, keys), frozenset(inner))

    def matches(self, stored: Places) -> bool:
        return stored.items() <= self._places.items() and not any(self._added(stored))

    def completed(self, stored: Parts) -> Parts:
        """A matching one, with the defaults of today. A part that it lacks stays unrecorded.

        But a project's files are taken as they are now, so that the next edit is noticed.
        """
        return {name: it for name, it in self.parts.items() if name in stored or name == FILES}

    def changes(self, stored: Parts) -> list[Change]:
        before, now = places(stored), self._places
        altered = [keys for keys in before if before[keys] != now.get(keys)]
        found = {}
        for keys in [*altered, *self._added(before)]:
            lists = (length for length, key in enumerate(keys) if isinstance(key, int))
            keys = keys[: next(lists, None)]
            if len(keys) < 2 or all(keys[:-1] in it for it in (before, now)):
                change = _described(keys, _at(stored, keys), _at(self.parts, keys))
                found[change.name] = change
        return [found[name] for name in sorted(found)]

    @cached_property
    def _places(self) -> Places:
        return places(self.parts)

    def _added(self, stored: Places) -> Iterator[Keys]:
        new = self._places.keys() - stored.keys() - self.defaults
        return (keys for keys in new if keys[:-1] in stored)


def places(parts: Parts) -> Places:
    """Every value as JSON, in which 1 and 1.0 differ as they do in a hash."""

    def walk(value: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
        if isinstance(value, dict | list):
            yield keys, type(value).__name__
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(inner, (*keys, key))
        else:
            yield keys, json.dumps(value)

    return dict(entry for name, part in parts.items() for entry in walk(part, (name,)))


def _at(tree: Any, keys: Keys) -> Any:
    for key in keys:
        tree = tree.get(key, ...) if isinstance(tree, dict) else ...
    return tree


def _described(keys: Keys, before: Any, after: Any) -> Change:
    match keys[2:] if keys[0] == "tasks" and len(keys) > 2 else keys:
        case ["data_files" | "files", str(name)]:
            return Change(f"a file in {name}" if name.endswith("/") else f"the file {name}")
        case ["steps"]:
            return Change("tuning.budget", (before, after))
        case [role, "sources", name]:
            return Change(f"the {role}'s source {name}")
        case [role, "inputs"]:
            return Change(f"the {role}'s prepared inputs")
        case [role, "settings", *path] | [role, *path]:
            return Change(".".join([role, *path]), (before, after))
    raise AssertionError(keys)


def _of_settings(settings: Settings) -> Identity:
    return Identity(resolved(settings), frozenset(at_default(settings)))


def of_component(component: Hashed, inputs: Mapping[str, str] | None = None) -> Identity:
    """An environment's, a learner's or a recipe's. `inputs` has the stored key of each recipe."""
    parts = component.identity()
    parts["sources"] = as_one_program(parts["sources"])
    if isinstance(component, Component) and inputs:
        parts["inputs"] = [inputs.get(key, key) for key in parts["inputs"]]
    return Identity(parts, frozenset(at_default(component, ("settings",))))


class Dependencies:
    """What runs depend on beyond their components' `sources`. A job has it from `frozen`."""

    def __init__(self, plan: Plan, frozen: FrozenCode | None = None) -> None:
        self.project, self._frozen = Project(plan), frozen
        self.data_files: list[str] = []
        if not frozen:
            folder = plan.plan_folder
            files = [file for pattern in plan.data_files for file in _data_files(pattern, folder)]
            hashes = script_hashes(files, folder)
            self.data_files = [os.path.normpath(folder / name) for name in hashes]
            self.project.selections["data_files"] = verbatim(hashes)
            if serving := script_hashes(_serving_files(plan), folder):
                self.project.selections["serve"] = serving
        self.data = (frozen or self.project).selections["data_files"]
        self.serving = (frozen or self.project).selections.get("serve", {})
        self.uses_code = False

    def of(self, *components: Component | None, loaders: Collection[str] = ()) -> Parts:
        """Parts of an identity. With none of the user's code, there are no `files`."""
        starts = [start for it in components if it and (start := Start.of(it, loaders))]
        self.uses_code |= bool(starts)
        files = {FILES: merged(map(self._hashes, starts))} if starts else {}
        return {"data_files": self.data} | files

    def _hashes(self, start: Start) -> dict[str, str]:
        if not self._frozen:
            return self.project.hashes(start)
        if start.key not in self._frozen.selections:
            raise UserError(
                "Code outside the project was edited while the study ran. Start the workflow again."
            )
        return self._frozen.selections[start.key]

    def of_training(self, arm: Arm) -> Parts:
        loaders = arm.learner.evaluation_sources() if arm.learner else []
        return self.of(_bare(arm.environment), arm.learner, loaders=loaders)

    def of_scoring(self, arm: Arm) -> dict[str, str]:
        trained = self.of_training(arm).get(FILES, {})
        whole = self.of(arm.environment, arm.learner).get(FILES, {})
        return {name: it for name, it in whole.items() if trained.get(name) != it} | self.serving


def _serving_files(plan: Plan) -> Iterator[Path]:
    """The scripts and settings that `evaluation.serve` names in the plan's folder, and no log."""
    folder = plan.plan_folder
    for flag, word in pairwise(["", *shlex.split(plan.evaluation.serve or "")]):
        name = f"{word.replace('.', '/')}.py" if flag == "-m" else word.rpartition("=")[2]
        file = folder / name.removeprefix("{plan}/")
        is_own = file.is_relative_to(folder) and not is_environment(str(file.parent.parent))
        if is_own and os.path.isfile(file) and (file.suffix in _READ or os.access(file, os.X_OK)):  # noqa: PTH113 (a word may be too long)
            yield file


def _data_files(pattern: str, folder: Path) -> list[Path]:
    pattern = str(Path(pattern).expanduser())
    exact = [pattern] if (folder / pattern).exists() else []
    found = [
        folder / name / inner
        for name in exact or glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        # As a shell does, this leaves out hidden files, which copies of a folder may lack.
        for inner in ["", *glob.glob("**", root_dir=folder / name, recursive=True)]  # noqa: PTH207
    ]
    if not (files := [path for path in found if path.is_file() and path.suffix != ".pyc"]):
        raise UserError(f"data_files: no file matches {pattern!r}. Paths start from {folder}.")
    return files


def of_training(
    arm: Arm, project: Parts, inputs: Mapping[str, str], search: Parts | None = None
) -> Identity:
    """What decides an arm's runs, besides their seeds, their snapshots and any warm start.

    A tuned arm has its `search` in place of its learner, as the winner is not known yet.
    """
    learner: Identity | Parts | None = search
    if arm.learner and not search:
        whole = of_component(arm.learner, inputs)
        loaders = frozenset(("sources", name) for name in arm.learner.evaluation_sources())
        learner = Identity(without(whole.parts, loaders), whole.defaults)
    environment = of_component(_bare(arm.environment), inputs)
    return Identity.of(environment=environment, learner=learner, **project)


def _bare(environment: Environment) -> Environment:
    return environment.as_trained().with_metrics(())


def run_hash(lineage: Sequence[tuple[Parts, Sequence[int]]], seed: int | None) -> str:
    """From the stored key and the snapshots of an arm, and of each that it starts from."""
    parts: Parts = {}
    for own, snapshots in reversed(lineage):
        parts = own | {"snapshots": snapshots} | ({"start_from": parts} if parts else {})
    return digest(parts | {"seed": seed})


def of_search(
    arms: Mapping[str | None, Arm],
    tuning: Tuning,
    space: Mapping[str, Range | list[Any]],
    metric: tuple[str, bool],
    evaluation: Evaluation,
    references: Mapping[str, Any],
    dependencies: Dependencies,
    inputs: Mapping[str, str],
) -> Identity:
    """What decides each trial, so more trials keep the earlier ones. `arms` are by task."""

    def scored(arm: Arm) -> Environment:
        names = [name for name in arm.environment.metrics() if metric[0].startswith(name)]
        return arm.environment.with_metrics(names)

    def played(arm: Arm) -> Parts:
        assert arm.learner is not None
        return {
            "environment": of_component(scored(arm), inputs),
            "learner": of_component(arm.learner, inputs),
            "steps": arm.steps,
            "reported": arm.reporting() if arm.reported_metric else None,
        }

    tried = {key: _of_settings(it) if isinstance(it, Range) else it for key, it in space.items()}
    return Identity.of(
        tasks={task or "": played(arm) for task, arm in arms.items()},
        references=references,
        tuning={"space": tried, "parallel": tuning.parallel, "seeds": tuning.seeds_per_trial},
        metric=metric,
        evaluation=of_evaluation(evaluation),
        version=SEARCH_VERSION,
        **dependencies.of(*(it for arm in arms.values() for it in (scored(arm), arm.learner))),
    )


def of_evaluation(evaluation: Evaluation) -> Identity:
    """What decides all evaluations. Each arm adds its `scoring`."""
    return Identity.of(settings=_of_settings(evaluation), version=EVALUATION_VERSION)


def of_answers(arm: Arm, evaluation: Evaluation, project: Parts) -> Parts:
    """What decides how a policy answers a prompt, besides its weights and its packages."""
    assert arm.learner is not None
    parts = [arm.learner, *([arm.environment] if arm.learner.policy_reads_environment() else [])]
    return {
        "components": [of_component(part).parts for part in parts],
        "evaluation": {key: it for key, it in resolved(evaluation).items() if key not in ASKING},
        "version": EVALUATION_VERSION,
        **project,
    }


def scoring(arm: Arm, inputs: Mapping[str, str] | None = None) -> Parts:
    """What decides an arm's scores, and is no part of its training."""
    whole, trained = (
        dict(leaves(of_component(it, inputs).parts, is_leaf=lambda mapping: not mapping))
        for it in (arm.environment, _bare(arm.environment))
    )
    own = {".".join(keys): it for keys, it in whole.items() if trained.get(keys, ...) != it}
    loaders = arm.learner.evaluation_sources() if arm.learner else []
    sources = of_component(arm.learner).parts["sources"] if arm.learner and loaders else {}
    return {
        "environment": own,
        "metrics": {name: it.censored_at for name, it in arm.environment.metrics().items()},
        "loaders": {name: sources[name] for name in loaders},
        "reported": arm.reporting() if arm.reported_metric else None,
    }


def of_looks(protocol: Parts, chosen: Parts, runs: Sequence[str], evaluation: str) -> Identity:
    """`chosen` is the protocol without its defaults.

    A look's decisions name arms. So after a renaming it is taken again, from the same evaluations.
    """
    defaults = frozenset(it.keys for it in mismatches(chosen, protocol) if it.added)
    frozen = Identity(protocol, defaults)
    return Identity.of(protocol=frozen, runs=digest(sorted(runs)), evaluation=evaluation)


def likeness(arm: Arm, source: str | None) -> str:
    """A hash of the chosen settings alone, by which an arm is known in another study's ledger.

    No edit of code, metric or budget alters it, and no release does. `source` is that of the arm
    that it starts from.
    """
    parts = (_bare(arm.environment), arm.learner)
    settings = [part and of_component(part).chosen() for part in parts]
    # Without their hashes, only its name tells one game or data set from another.
    given = map(arm.environment.as_trained().changed().get, arm.environment.unhashed)
    files = [name for name in given if isinstance(name, str | dict)]
    return digest([*(it and it["settings"] for it in settings), *filter(None, [source]), *files])
