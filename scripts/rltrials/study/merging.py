"""Joins the folders in which parts of one study ran. Each step can be repeated after a kill."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from rltrials.api.settings.base import digest
from rltrials.errors import UserError
from rltrials.migration.folder import migrate, readable, was_migrated
from rltrials.storage.aliases import Alias, AliasTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import atomic, atomic_folder
from rltrials.storage.locks import is_held, lock
from rltrials.storage.paths import DUPLICATES, PREPARED, RunKey, RunPaths, StudyPaths, glob
from rltrials.storage.plans import FolderFormat, Registration
from rltrials.storage.runs import BestTrial, EvaluationRecord, PreparedRecord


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
        source = readable(source)
        if conflict := next(_conflicts(source, target), None):
            raise UserError(f"Nothing was merged, since {conflict}")
        if was_migrated(source):  # Its checkpoints may name classes by their old paths.
            FolderFormat(migrated=True).write(target.format)
        for pattern in ("inputs/[!.]*", "code/[!.]*", "trials/*/*.json", "stages/*/*.json"):
            for path in source.folder.glob(pattern):
                if not (new := target.folder / source.relative(path)).exists():
                    _copy(path, new)
        _joined(AliasTable.of(source), AliasTable.of(target)).write(target.aliases)
        merged, theirs, ours = Merged(), _ledger(source), _ledger(target)
        for name in sorted({*theirs, *(run.name for run in source.run_folders())}):
            _merge_run(source.run(name), target.run(name), theirs[name], ours, merged)
        return merged


@contextmanager
def _at_rest(source: StudyPaths, target: StudyPaths) -> Iterator[None]:
    for paths in (source, target):
        if not paths.has_begun():
            raise UserError(f"{paths.folder} is not the folder of a study, such as results/STUDY.")
        going = any(attempt.status == "running" for attempt in read_attempts(paths))
        if going or is_held(paths.controller_lock):
            raise UserError(f"The study in {paths.folder} is running. Let it finish, or stop it.")
    if source.folder.samefile(target.folder):
        raise UserError("Name two different folders.")
    migrate(target)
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
    for path in source.folder.glob(f"inputs/*/{PREPARED}"):
        own = target.folder / source.relative(path)
        if own.exists() and PreparedRecord.read(own).made != PreparedRecord.read(path).made:
            yield f"their runs had different inputs. Compare {path} with {own}."
    for path in source.folder.glob("trials/*/*.json"):
        own = target.folder / source.relative(path)
        if own.exists() and BestTrial.read(own).values != BestTrial.read(path).values:
            yield (
                f"tuning chose other values for {path.parent.name} in each. Tune on one machine, "
                "and copy its folder to the other before the runs begin."
            )
    for path in source.folder.glob("stages/*/*.json"):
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


def _ledger(paths: StudyPaths) -> dict[str, list[Attempt]]:
    by_run = defaultdict(list)
    for attempt in sorted(map(Attempt.read, paths.attempt_files()), key=lambda it: it.started):
        if not attempt.run.startswith("summaries/"):
            by_run[attempt.run].append(attempt)
    return by_run


def _merge_run(
    source: RunPaths,
    target: RunPaths,
    theirs: Sequence[Attempt],
    ledger: dict[str, list[Attempt]],
    merged: Merged,
) -> None:
    """The attempts of the side that does not count stay in the ledger, under another name."""
    ours, aside = ledger[target.name], DUPLICATES + target.name.removeprefix(DUPLICATES)
    only_theirs, only_ours = _without(theirs, ours), _without(ours, theirs)
    goes_on = bool(only_theirs) and not only_ours and not target.name.startswith(DUPLICATES)
    further = _progress(source) > _progress(target) and (_progress(target) < 2 or not only_ours)
    if only_theirs and only_ours and source.folder.is_dir():
        merged.repeated.append(target.name)
        merged.differing += [target.name] * _differ(source, target)
    if not (further or (goes_on and _progress(source) >= _progress(target))):
        return _set_aside(only_theirs, source.study, target.study, aside, ledger)
    _set_aside(only_ours, target.study, target.study, aside, ledger)
    if source.folder.is_dir():
        if target.folder.exists():
            kept = StudyPaths(target.study).summaries().set_aside / target.name
            free = next(it for n in count(1) if not (it := Path(f"{kept}-{n}")).exists())
            free.parent.mkdir(parents=True, exist_ok=True)
            target.folder.rename(free)
        _copy(source.folder, target.folder)
        merged.added.append(target.name)
    for attempt in only_ours:
        target.attempt(attempt.job, attempt.attempt).unlink()
    for attempt in theirs:
        attempt.write(target.attempt(attempt.job, attempt.attempt))
    return None


def _progress(run: RunPaths) -> int:
    """It has no folder, has begun, has finished, or has also been evaluated."""
    evaluated = bool(glob(run.evaluation("*"))) or run.trial.exists()
    return 3 if evaluated else 2 if run.trained.exists() else int(run.folder.is_dir())


def _without(attempts: Sequence[Attempt], others: Sequence[Attempt]) -> list[Attempt]:
    known = {(it.job, it.host, it.started) for it in others}
    return [it for it in attempts if (it.job, it.host, it.started) not in known]


def _differ(source: RunPaths, target: RunPaths) -> bool:
    pairs = ((path, target.folder / path.name) for path in glob(source.evaluation("*")))
    records = (map(EvaluationRecord.read, pair) for pair in pairs if pair[1].exists())
    return any((a.evaluations, a.failure) != (b.evaluations, b.failure) for a, b in records)


def _set_aside(
    attempts: Sequence[Attempt],
    source: Path,
    target: Path,
    name: str,
    ledger: dict[str, list[Attempt]],
) -> None:
    run = RunPaths(target, name)
    for attempt in _without(attempts, ledger[name]):
        file = run.attempt(attempt.job, number := 1 + run.attempt_count(attempt.job))
        log = file.with_suffix(".log")
        if (source / attempt.log).exists():
            _copy(source / attempt.log, log)
        moved = {"run": name, "attempt": number, "log": log.relative_to(target).as_posix()}
        ledger[name].append(entry := attempt.model_copy(update=moved))
        entry.write(file)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        with atomic_folder(target) as scratch:
            shutil.copytree(source, scratch, ignore_dangling_symlinks=True, dirs_exist_ok=True)
    else:
        with atomic(target) as scratch:
            shutil.copy2(source, scratch)
