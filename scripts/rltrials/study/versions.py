"""Runs that were made with unlike versions of a package are never pooled.

Only a job knows what it runs on, so versions are in no identity, and in no registration. Each
attempt records its own. Packages that were upgraded where the runs were made start a new generation
of those runs. Anywhere else the runs stand, and no job may add to them with other versions.
"""

import socket
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from rltrials.api.interpreters import Interpreter, interpreter_of, launcher, own_interpreter
from rltrials.api.settings.base import digest
from rltrials.api.user_code import origin
from rltrials.errors import UserError
from rltrials.plan.arms import Arm
from rltrials.provenance.packages import installed_now, libraries
from rltrials.storage.aliases import Alias
from rltrials.storage.attempts import UNKNOWN, Attempt
from rltrials.storage.paths import RunKey, StudyPaths, glob
from rltrials.storage.plans import Registration
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.study.runs import Run
from rltrials.words import counted, listing, named

MAX_NAMED = 5
KEEP = "If the change alters no result, say so with `rltrials keep PLAN --why TEXT`."
_REMEDIES = (
    "Give all jobs the same versions, and run the study again. If the packages were upgraded on "
    "this machine, that trains the earlier runs again. Otherwise delete the folders of the runs "
    f"that are to be redone. {KEEP}"
)
# Every attempt names the first, and older ones the others too, though they decide no result.
_IDLE = ("rltrials", "snakemake", "rliable")

Changes = dict[str, tuple[str, str]]
"""By package, its version before and after."""


class _Work(NamedTuple):
    """The training of an arm or a search on all its seeds, or the evaluation of an arm."""

    arm: Arm
    job: str
    runs: Sequence[str]
    alias: Alias | None
    script: bool
    group: object
    """Arms may name unlike interpreters, and evaluation may have machines of its own."""

    @classmethod
    def of(cls, arm: Arm, job: str, runs: Sequence[str], alias: Alias | None = None) -> "_Work":
        if job == "evaluate" or not arm.learner or not (line := arm.learner.command_line()):
            return cls(arm, job, runs, alias, False, job == "evaluate")
        group = launcher(line, origin(arm.learner.plan_folder)) or line
        return cls(arm, job, runs, alias, True, group)


def place(paths: StudyPaths) -> str:
    return digest([socket.gethostname(), str(paths.folder.resolve())])


def script_interpreter(arm: Arm) -> Interpreter | None:
    assert arm.learner is not None
    return interpreter_of(arm.learner.command_line(), origin(arm.learner.plan_folder))


def described(changes: Changes) -> str:
    named = [f"{name} ({before} -> {after})" for name, (before, after) in sorted(changes.items())]
    return listing(named if len(named) <= MAX_NAMED else [*named[:MAX_NAMED], "more"])


class Versions:
    """What a grid's runs were made with, against what is installed here."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._place = grid, place(grid.paths)
        self._interpreters: dict[object, tuple[str | None, dict[str, str]]] = {}
        self._installed: dict[str, dict[str, str]] = {}
        self._stored, self._listed = cache(_readable), cache(grid.paths.names_in)
        self._alike: dict[tuple[str, str], set[str]] = {}
        for name, kept in (it for edit in grid.edits for it in edit.versions.items()):
            joined = set(kept).union(*(self._alike.get((name, it), ()) for it in kept))
            self._alike |= {(name, it): joined for it in joined}

    def counted(self) -> list[Attempt]:
        """The attempts that the plan's results came from."""
        planned = self._grid.runs.keys() | self._grid.trials.keys()
        works = (it._replace(runs=[n for n in it.runs if n in planned]) for it in self._works)
        return [attempt for work in works for attempt in self._attempts(work)]

    def follow_upgrades(self, registration: Registration | None) -> tuple[Grid, list[str]]:
        """The grid that is to run here, and what its user must be told. Nothing is written."""
        versions, told = self, dict[str, str]()
        for job in ("trial", "train", "evaluate"):  # Each decides the names of those after it.
            if versions._follow(job, told):
                grid = versions._grid
                table = grid.naming.aliases.table
                table.generation += job == "evaluate"
                folders = grid.plan_folder, grid.paths.folder
                versions = Versions(Grid(grid.plan, *folders, registration, table))
        return versions._grid, list(told.values())

    def _follow(self, job: str, told: dict[str, str]) -> bool:
        """Whether any such work changes its generation. Each change of packages is told once."""
        arms, done = defaultdict(list), cache(lambda: self._is_done(job))
        moved: set[int] = set()  # A warm start may share an alias with its source.
        for work in (it for it in self._works if it.job == job):
            changes, in_place = self._changes(work)
            stale = in_place and not (_is_bundled(work.arm, changes) and done())
            if (stale or not changes) and id(work.alias) not in moved and self._move(work, stale):
                moved.add(id(work.alias))
            if changes:
                arms[described(changes), stale].append(work.arm.name)
        for (changed, stale), own in arms.items():
            verb = "evaluated" if job == "evaluate" else "trained"
            runs = f"runs of {listing(dict.fromkeys(own))} were {verb}"
            fact = f"{runs} with other packages than are installed here: {changed}."
            if stale:
                advice = f"Warning: {fact} They no longer count, unless you restore those. {KEEP}"
            elif done():
                advice = f"Note: {fact} They stand, and the report names their versions."
            else:
                advice = f"Note: {fact} A job with these versions will not add to them. {KEEP}"
            told.setdefault(changed + advice.partition(":")[0], advice)
        return bool(moved)

    def require_like_others(self, run: Run, attempt: Attempt) -> None:
        """Before a job begins its work."""
        works = self._works_of(run.arm.name, run.arm.task)
        mine = next((it for it in works if it.job == attempt.job and run.name in it.runs), None)
        if mine is None:
            return
        own = self._attempts(mine._replace(runs=[run.name]))
        for other in (*own, *islice(self._others(mine, run.name), 1)):
            if (other.run, other.attempt) != (attempt.run, attempt.attempt):
                self._require_like(mine, attempt, other)
        for key, other in self._one_of_each_arm(mine, run.name):
            # Only an arm that differs is worth building.
            if self._unlike(other, self._now(mine, other)[0]) and any(
                (it.job, it.group) == (other.job, mine.group)
                for it in self._works_of(key.arm, key.task)
            ):
                self._require_like(mine, attempt, other)

    def _require_like(self, work: _Work, attempt: Attempt, other: Attempt) -> None:
        if changes := self._unlike(other, self._now(work, other)[0]):
            attempt.upgraded = {name: after for name, (_, after) in changes.items()}
            raise UserError(
                f"This job has other packages than {other.run} had: {described(changes)}. "
                f"Runs on unlike versions are not pooled. {_REMEDIES}"
            )

    def _one_of_each_arm(self, mine: _Work, run: str) -> Iterator[tuple[RunKey, Attempt]]:
        """One attempt stands for an arm, or each job would read the records of all runs.

        It is on this work's task if it can be, as tasks differ in the packages that they import.
        """
        grid, evaluates = self._grid, mine.job == "evaluate"
        keys = {name: key for key, name in grid.folders.items()}
        keys |= {name: trial.key for name, trial in grid.trials.items() if not evaluates}
        arms: dict[tuple[str, str], deque[str]] = defaultdict(deque)
        for name, key in keys.items():
            job = "evaluate" if evaluates else "trial" if name in grid.trials else "train"
            if evaluates or key.arm in grid.plan.crossed:
                runs = arms[key.arm, job]
                runs.appendleft(name) if key.task == mine.arm.task else runs.append(name)
        for (_, job), runs in arms.items():
            for other in islice(self._others(mine._replace(job=job, runs=runs), run), 1):
                yield keys.get(other.run, other.key), other

    def require_alike(self) -> None:
        """Before any scores are pooled. Jobs that ran side by side could not see each other."""
        for first, second, changes in self._conflicts():
            how = f"{first.run} and {second.run} were made with unlike packages"
            if first is second:
                how = f"Packages changed while {first.run} was running"
            raise UserError(
                f"{how}: {described(changes)}. Their scores are not pooled. {_REMEDIES}"
            )

    def to_keep(self, alone: bool) -> tuple[list[str], dict[str, list[str]]]:
        """The arms that unlike packages hold up, and by package the versions in question.

        What merely differs on this machine is included if there is nothing else to keep.
        """
        found = [(second.arm, changes) for _, second, changes in self._conflicts()]
        here: list[tuple[str | None, Changes]] = []
        for work in self._works:
            changes, in_place = self._changes(work)
            (found if in_place else here).append((work.arm.name, changes))
            found += [(work.arm.name, it) for it in self._set_aside(work)]
            refused = [it.upgraded for it in self._attempts(work, refused=True) if it.upgraded][-1:]
            for other in (it for it in self._works if refused and it.group == work.group):
                found += [(work.arm.name, self._unlike(a, *refused)) for a in self._attempts(other)]
        found = [it for it in found if it[1]] or [it for it in here if it[1] and alone]
        versions: dict[str, set[str]] = defaultdict(set)
        for name, pair in (it for _, changes in found for it in changes.items()):
            versions[name].update(pair)
        arms = list(dict.fromkeys(arm for arm, _ in found if arm))
        return arms, {name: sorted(versions[name]) for name in sorted(versions)}

    def disclosures(self) -> Iterator[str]:
        unknown: dict[str, list[str]] = defaultdict(list)
        upgraded: dict[str, dict[str, str]] = defaultdict(dict)
        owners = self._grid.naming.aliases.table.owners
        for work in (it for it in self._works if it.job != "evaluate"):
            now: dict[str, str] = {}
            for attempt in self._attempts(work):
                now |= attempt.packages
                if work.script and attempt.packages.get("python", UNKNOWN) == UNKNOWN:
                    known = "are unknown" if attempt.packages else "were not recorded"
                    unknown[known].append(named(work.arm.name))
            for generation in _generations(work)[1:]:
                earlier = list(self._attempts(generation))
                changes = {k: v for it in earlier for k, v in self._unlike(it, now).items()}
                for attempt in (it for it in earlier if changes and it.finished):
                    upgraded[described(changes)][attempt.run] = owners[attempt.run].arm
        for known, arms in unknown.items():
            yield (
                f"The package versions of the script of {listing(dict.fromkeys(arms))} {known}, "
                "so they may differ between its runs."
            )
        for changed, runs in upgraded.items():
            yield (
                f"For {listing(dict.fromkeys(runs.values()))}, {counted(len(runs), 'other run')} "
                f"had finished with other packages, and did not count: {changed}."
            )

    @cached_property
    def _works(self) -> list[_Work]:
        places = product(self._grid.by_task, self._grid.plan.tasks)
        works = (work for name, task in places for work in self._works_of(name, task))
        return sorted(works, key=lambda work: work.job != "trial")

    def _works_of(self, name: str, task: str | None) -> Iterator[_Work]:
        grid = self._grid
        if search := grid.searches.get(name):
            trials = [search.trial(it, task).name for it in range(len(search.tuning.seeds))]
            yield _Work.of(search.arms[task], "trial", trials, grid.naming.searches[name].alias)
        arm = grid.arm(name, task)
        keys = map(arm.run_key, (None, *sorted(grid.plan.seeds)))
        own = [grid.folders[key] for key in keys if key in grid.folders]
        if arm.trained:  # A plan may continue the other runs of its generation, or ask for them.
            alias = grid.naming.named(arm).alias
            others = (name for name, it in alias.runs.items() if it == alias.generation)
            yield _Work.of(arm, "train", list(dict.fromkeys([*own, *others])), alias)
        if not arm.reported_metric:
            yield _Work.of(arm, "evaluate", own)

    def _attempts(self, work: _Work, refused: bool = False) -> Iterator[Attempt]:
        """Those that left work behind, from the runs' own folders, as a deleted run is no more."""
        key = self._grid.evaluation_key if work.job == "evaluate" else None
        study = self._grid.paths.folder
        for name in work.runs:
            arm, _, leaf = name.rpartition("/")
            if leaf not in self._listed(arm):
                continue
            own = [it for it in self._stored(study, name, work.job) if it.evaluation == key]
            for attempt in (it for it in own if work.script and not it.script):
                attempt.script, attempt.packages = True, {}  # It recorded ours.
            working = [it for it in own if it.steps or it.evaluation_steps or it.status != "failed"]
            if refused:
                yield from (it for it in own[-1:] if it not in working)
            elif (ran := [it for it in own if it.installation]) and work.script:
                # An attempt that only read the script's log again has no packages of its own.
                reread = ran[-1:] if any(it.finished for it in working) else []
                yield from [it for it in ran if it in working] or reread
                yield from (it for it in working if not it.packages)
            else:
                yield from (it for it in working if it.steps or not work.script)

    def _others(self, work: _Work, run: str) -> Iterator[Attempt]:
        others = work._replace(runs=[name for name in work.runs if name != run])
        return (it for it in self._attempts(others) if it.steps or it.finished)

    def _now(self, work: _Work, attempt: Attempt) -> tuple[dict[str, str], bool]:
        """What it would run on here, and whether that is the very environment that it had."""
        then = attempt.installation
        if then and (key := str(then.folders)) not in self._installed:
            self._installed[key] = installed_now(then)
        if then and not then.interpreter:  # One that the command starts, and that cannot be asked.
            return self._installed[key], then.place == self._place
        if work.group not in self._interpreters:
            here = script_interpreter(work.arm) if work.script else own_interpreter()
            self._interpreters[work.group] = (here.key, here.versions()) if here else (None, {})
        interpreter, versions = self._interpreters[work.group]
        if not then or interpreter not in (None, then.interpreter):
            return versions, False
        python = {"python": versions.get("python", UNKNOWN)}
        return python | self._installed[key], then.place == self._place

    def _changes(self, work: _Work) -> tuple[Changes, bool]:
        """Since its runs were made, and whether they came by an upgrade in place."""
        found: dict[bool, Changes] = {True: {}, False: {}}
        for attempt in self._attempts(work):
            now, in_place = self._now(work, attempt)
            found[in_place] |= self._unlike(attempt, now)
        return found[True] or found[False], bool(found[True])

    def _unlike(self, attempt: Attempt, now: Mapping[str, str]) -> Changes:
        """Only what both have is compared, as runs differ in what they come to import."""
        if not attempt.installation:  # It has recorded no commits and no hashes.
            now = {name: version.partition("@")[0] for name, version in now.items()}
        return {
            name: (before, after)
            for name, before in (*attempt.upgraded.items(), *attempt.packages.items())
            if name not in _IDLE
            and UNKNOWN not in (before, after := now.get(name, UNKNOWN))
            and _release(name, before) != _release(name, after)
            and after not in self._alike.get((name, before), ())
        }

    def _move(self, work: _Work, stale: bool) -> bool:
        """To the generation that fits this machine and has got furthest. Returns whether it did."""
        if not (alias := work.alias):
            return stale
        generations = _generations(work)
        if not stale and len(generations) == 1:
            return False
        fitting = [it for it in generations[stale:] if not self._changes(it)[0]]
        best = max(fitting, key=self._progress, default=None)
        if best is generations[0]:
            return False
        if best and self._progress(best):
            alias.generation = alias.runs[best.runs[0]]
        else:
            alias.generation = str(1 + max(int(it or 0) for it in alias.runs.values()))
        return True

    def _progress(self, work: _Work) -> int:
        return sum(attempt.steps for attempt in self._attempts(work))

    def _set_aside(self, work: _Work) -> Iterator[Changes]:
        """What stands between a work and an earlier generation that got further."""
        best = max(_generations(work), key=self._progress)
        if best is not work:
            yield self._changes(best)[0]

    def _conflicts(self) -> Iterator[tuple[Attempt, Attempt, Changes]]:
        """What only earlier releases made stays pooled, and is disclosed."""
        planned = self._grid.runs.keys() | self._grid.trials.keys()
        distinct: dict[object, dict[str, Attempt]] = defaultdict(dict)
        for work in self._works:
            attempts = list(self._attempts(work))
            names = {*planned, *(it.continues for it in attempts)}
            for attempt in (it for it in attempts if it.run in names):
                key = digest([attempt.packages, attempt.upgraded, not attempt.installation])
                distinct[work.group].setdefault(key, attempt)
        for group in distinct.values():
            attempts = sorted(group.values(), key=lambda it: bool(it.installation))
            for index, first in enumerate(attempts):
                for second in attempts[index:]:
                    now = second.packages | second.upgraded
                    if second.installation and (changes := self._unlike(first, now)):
                        yield first, second, changes

    def _is_done(self, job: str) -> bool:
        looks = Looks(self._grid)
        if job == "evaluate":
            return all(self._grid.evaluation_file(run).exists() for run in looks.runs())
        trained = (run.paths.trained.exists() for run in looks.runs() if run.arm.trained)
        return not looks.pending and all(trained)


def _generations(work: _Work) -> list[_Work]:
    """It comes first, and then those that upgrades have set aside."""
    others, own = defaultdict(list), set(work.runs)
    for name, generation in work.alias.runs.items() if work.alias else ():
        if work.alias and generation != work.alias.generation and name not in own:
            others[generation].append(name)
    return [work, *(work._replace(runs=names) for names in others.values())]


def _readable(study: Path, name: str, job: str) -> list[Attempt]:
    run, attempts = StudyPaths(study).run(name), []
    for file in sorted(glob(run.own_attempt(job, "*")), key=lambda it: (len(it.name), it.name)):
        try:
            attempts.append(Attempt.read(file))
        except UserError:  # The ledger's copy serves as well.
            attempts.append(Attempt.read(run.attempts / file.name))
    return attempts


def _release(name: str, version: str) -> str:
    """A system's updates bring Python's bug fixes unasked."""
    return ".".join(version.split(".")[:2]) if name == "python" else version


def _is_bundled(arm: Arm, changes: Changes) -> bool:
    """Upgrading rltrials may upgrade torch, and that must not undo a finished study."""
    parts = filter(None, (arm.environment, arm.learner))
    return changes.keys() <= {"python", *libraries()} and not any(it.sources() for it in parts)
