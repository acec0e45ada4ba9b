"""Joins the folders in which parts of one study ran. Each step can be repeated after a kill."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from rltrials.api.settings.base import digest
from rltrials.errors import UserError
from rltrials.migration.folder import is_old, was_migrated
from rltrials.storage.aliases import Alias, AliasTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import atomic, atomic_folder
from rltrials.storage.locks import is_held, lock
from rltrials.storage.paths import DUPLICATES, PREPARED, RunKey, RunPaths, StudyPaths, glob
from rltrials.storage.plans import FolderFormat, OtherResultsRecord, Registration
from rltrials.storage.runs import BestTrial, EvaluationRecord, PreparedRecord, TrialRecord
from rltrials.study.other_results import recorded_results

WINNERS, LOOKS = "trials/*/[!.]*.json", "stages/*/[!.]*.json"


@dataclass
class Merged:
    """The names of runs, by what became of them."""

    added: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    """Each folder had run them by itself."""
    differing: list[str] = field(default_factory=list)
    """Those of them whose evaluations differ."""


def merge(source: StudyPaths, target: StudyPaths) -> Merged:
    """The source stays as it is. A run that has finished in the target stays too."""
    with _at_rest(source, target):
        theirs, ours = _ledger(source), _ledger(target)
        folders = (run.name for run in source.run_folders() if run.folder.name[0] != ".")
        names = sorted({*theirs, *folders})
        pairs = [_Pair(source.run(it), target.run(it), theirs[it], ours) for it in names]
        conflicts = chain(_conflicts(source, target), _unfounded(source, target, pairs))
        if conflict := next(conflicts, None):
            raise UserError(f"Nothing was merged, since {conflict}")
        if was_migrated(source):  # Its checkpoints may name classes by their old paths.
            FolderFormat(migrated=True).write(target.format)
        for path in source.folder.glob(f"inputs/[!.]*/{PREPARED}"):
            if not (new := target.folder / source.relative(path)).exists():
                _copy(path.parent, new.parent)
        for path in _lacking(source, target, "code/[!.]*"):
            _copy(path, target.folder / source.relative(path))
        _joined(AliasTable.of(source), AliasTable.of(target)).write(target.aliases)
        _join_other_results(source, target)
        merged = Merged()
        # Last, what was set aside there, as some of it counts here.
        for pair in sorted(pairs, key=lambda it: it.target.name.startswith(DUPLICATES)):
            pair.merge(merged)
        for path in chain(*(_lacking(source, target, it) for it in (WINNERS, LOOKS))):
            _copy(path, target.folder / source.relative(path))
        return merged


@contextmanager
def _at_rest(source: StudyPaths, target: StudyPaths) -> Iterator[None]:
    for paths in (source, target):
        if not paths.has_begun():
            raise UserError(f"{paths.folder} is not the folder of a study, such as results/STUDY.")
        going = any(attempt.status == "running" for attempt in read_attempts(paths))
        if going or is_held(paths.controller_lock):
            raise UserError(f"The study in {paths.folder} is running. Let it finish, or stop it.")
        if is_old(paths) or not paths.aliases.exists():  # Only its plan tells what its runs are.
            raise UserError(
                f"An earlier release wrote {paths.folder}. Where it was made, first run "
                "`rltrials run PLAN results/STUDY/ledger.csv --force`, which trains nothing."
            )
    if source.folder.samefile(target.folder):
        raise UserError("Name two different folders.")
    if not (held := lock(target.controller_lock)):
        raise UserError(f"A workflow has just begun in {target.folder}.")
    with held:
        yield


def _conflicts(source: StudyPaths, target: StudyPaths) -> Iterator[str]:
    sides = (source, target)
    again = "Run the same plan and code in both, which trains only what that changes."
    first, second = (
        it.registration.exists() and Registration.read(it.registration) for it in sides
    )
    if first != second:
        yield f"the two folders do not have the same registration and deviations. {again}"
    theirs, ours = map(AliasTable.of, sides)
    if not {*map(_entry, theirs.aliases)} & {*map(_entry, ours.aliases)}:
        yield "the two folders hold different studies."
    if (theirs.edits, theirs.generation) != (ours.edits, ours.generation):
        yield "the two folders have kept different edits or upgrades. Run the rest in one of them."
    their_arms, our_arms = _versions(theirs), _versions(ours)
    for arm, version in their_arms.items():
        renamed = arm not in our_arms and version in our_arms.values()
        if renamed or our_arms.get(arm, version) != version:
            yield f"the arm {arm} has another name, other settings or other code in each. {again}"
    scorings = {_entry(it): it.runs for it in ours.aliases if it.kind == "evaluation"}
    for alias in (it for it in theirs.aliases if _entry(it) in scorings):
        for run, scoring in alias.runs.items():
            if scorings[_entry(alias)].get(run, scoring) != scoring:
                yield f"{run} is scored in another way in each. Run the rest in one of them."
    for path in source.folder.glob(f"inputs/*/{PREPARED}"):
        own = target.folder / source.relative(path)
        if own.exists() and PreparedRecord.read(own).made != PreparedRecord.read(path).made:
            yield f"their runs had different inputs. Compare {path} with {own}."
    for path in source.folder.glob(WINNERS):
        own = target.folder / source.relative(path)
        if own.exists() and BestTrial.read(own).values != BestTrial.read(path).values:
            yield (
                f"tuning chose other values for {path.parent.name} in each. Tune on one machine, "
                "and copy its folder to the other before the runs begin."
            )
    for path in source.folder.glob(LOOKS):
        own = target.folder / source.relative(path)
        if own.exists() and own.read_bytes() != path.read_bytes():
            yield f"each has taken its own {path.stem}. Run the rest in one of them."


def _entry(alias: Alias) -> tuple[str, ...]:
    return alias.kind, alias.key, alias.generation, digest(alias.identity)


def _versions(table: AliasTable) -> dict[RunKey, tuple[str, ...]]:
    """What each trained arm was when it last ran."""
    trained = (alias for alias in table.aliases if alias.kind == "runs")
    return {
        table.owners[run]: _entry(it) for it in trained for run in it.runs if run in table.owners
    }


def _joined(theirs: AliasTable, ours: AliasTable) -> AliasTable:
    own = {_entry(alias): alias for alias in ours.aliases}
    for alias in theirs.aliases:
        if same := own.get(_entry(alias)):
            same.runs = alias.runs | same.runs
    ours.aliases[:0] = [alias for alias in theirs.aliases if _entry(alias) not in own]
    ours.owners, ours.likeness = theirs.owners | ours.owners, theirs.likeness | ours.likeness
    ours.inherited = list(dict.fromkeys([*ours.inherited, *theirs.inherited]))
    ours.inherited_code = theirs.inherited_code | ours.inherited_code
    return ours


def _join_other_results(source: StudyPaths, target: StudyPaths) -> None:
    ours = recorded_results(target)
    if new := [it for it in recorded_results(source) if it not in ours]:
        found = {it.folder: it for it in sorted([*ours, *new], key=lambda it: it.runs)}
        OtherResultsRecord(found=list(found.values())).write(target.other_results)


def _lacking(source: StudyPaths, target: StudyPaths, pattern: str) -> list[Path]:
    paths = source.folder.glob(pattern)
    return [path for path in paths if not (target.folder / source.relative(path)).exists()]


def _ledger(paths: StudyPaths) -> dict[str, list[Attempt]]:
    by_run = defaultdict(list)
    for attempt in sorted(map(Attempt.read, paths.attempt_files()), key=lambda it: it.started):
        if not attempt.run.startswith("summaries/"):
            by_run[attempt.run].append(attempt)
    return by_run


class _Pair:
    """One run in both folders. Each attempt is in the ledger once: as the run's, or set aside."""

    def __init__(
        self,
        source: RunPaths,
        target: RunPaths,
        theirs: list[Attempt],
        ledger: dict[str, list[Attempt]],
    ) -> None:
        self.source, self.target, self._theirs, self._ledger = source, target, theirs, ledger
        self._name = target.name.removeprefix(DUPLICATES)
        self._aside = RunPaths(target.study, DUPLICATES + self._name)
        self._only_ours = _without(ledger[self._name], theirs)
        only_theirs = _without(theirs, ledger[self._name])
        self.is_repeated = bool(only_theirs and self._only_ours) and source.folder.is_dir()
        there, here = _progress(source), _progress(target)
        goes_on = not self._only_ours and there >= here + (not only_theirs)
        self.is_taken = target.name == self._name and (goes_on or there > here < 2)

    def agreements(self) -> list[bool]:
        """For each result that both have, whether it is the same."""
        theirs, ours = _results(self.source), _results(self.target)
        return [theirs[name] == ours[name] for name in theirs.keys() & ours]

    def merge(self, merged: Merged) -> None:
        source, target, ledger = self.source, self.target, self._ledger
        if self.is_repeated:
            merged.repeated.append(target.name)
            merged.differing += [target.name] * (not all(self.agreements()))
        if not self.is_taken:
            self._set_aside(_without(self._theirs, ledger[self._name]), source.study)
            return
        self._set_aside(self._only_ours, target.study)
        # While the run has no folder here, a merge that was killed takes it again.
        if source.folder.is_dir() and target.folder.exists():
            kept = StudyPaths(target.study).summaries().set_aside / target.name
            free = next(it for n in count(1) if not (it := Path(f"{kept}-{n}")).exists())
            free.parent.mkdir(parents=True, exist_ok=True)
            target.folder.rename(free)
        for attempt in self._only_ours:
            target.attempt(attempt.job, attempt.attempt).unlink()
        for attempt in self._theirs:
            attempt.write(target.attempt(attempt.job, attempt.attempt))
        aside = ledger[self._aside.name]
        ledger[self._name], ledger[self._aside.name] = self._theirs, _without(aside, self._theirs)
        for attempt in _without(aside, ledger[self._aside.name]):
            self._aside.attempt(attempt.job, attempt.attempt).unlink()
        if source.folder.is_dir():
            _copy(source.folder, target.folder)
            merged.added.append(target.name)

    def _set_aside(self, attempts: Sequence[Attempt], study: Path) -> None:
        run = self._aside
        for attempt in _without(attempts, self._ledger[run.name]):
            number = next(n for n in count(1) if not run.attempt(attempt.job, n).exists())
            log = (file := run.attempt(attempt.job, number)).with_suffix(".log")
            if (study / attempt.log).exists():
                _copy(study / attempt.log, log)
            moved = {"run": run.name, "attempt": number, "log": str(log.relative_to(run.study))}
            self._ledger[run.name].append(entry := attempt.model_copy(update=moved))
            entry.write(file)


def _unfounded(source: StudyPaths, target: StudyPaths, pairs: Sequence[_Pair]) -> Iterator[str]:
    """A look or a search's winner comes only with the results that it was decided on."""
    searches = tuple(it.stem.rpartition("-")[2] for it in _lacking(source, target, WINNERS))
    looks = _lacking(source, target, LOOKS)
    for pair in (it for it in pairs if it.is_repeated and not it.is_taken):
        is_trial = (name := pair.target.name).startswith("trials/")
        decided = (name.endswith(searches) if is_trial else looks) and _progress(pair.source) == 3
        if decided and not all(pair.agreements() or [False]):
            yield (
                f"{source.folder} has {'ended its tuning' if is_trial else 'taken a look'} with "
                f"its own results of {name}, and those here are others. Merge the other way, and "
                "go on from that folder."
            )


def _progress(run: RunPaths) -> int:
    """It has no folder, has begun, has finished, or has also been evaluated."""
    evaluated = bool(glob(run.evaluation("*"))) or run.trial.exists()
    return 3 if evaluated else 2 if run.trained.exists() else int(run.folder.is_dir())


def _without(attempts: Sequence[Attempt], others: Sequence[Attempt]) -> list[Attempt]:
    known = {(it.job, it.host, it.started) for it in others}
    return [it for it in attempts if (it.job, it.host, it.started) not in known]


def _results(run: RunPaths) -> dict[str, object]:
    if run.trial.exists():
        trial = TrialRecord.read(run.trial)
        return {run.trial.name: (trial.values, trial.score)}
    records = {path.name: EvaluationRecord.read(path) for path in glob(run.evaluation("*"))}
    return {name: (it.evaluations, it.failure) for name, it in records.items()}


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        with atomic_folder(target) as scratch:
            shutil.copytree(source, scratch, symlinks=True, dirs_exist_ok=True)
    else:
        with atomic(target) as scratch:
            shutil.copy2(source, scratch)
