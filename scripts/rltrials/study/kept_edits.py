"""Keep the runs from before an edit that, as its author records, changes no result."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rltrials.errors import UserError, abridged
from rltrials.provenance.identity import Change, Identity
from rltrials.provenance.machine import git_state, utc_now
from rltrials.provenance.renaming import tuning_of
from rltrials.storage.aliases import Alias, KeptEdit
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths, glob, registration_file
from rltrials.storage.plans import Difference
from rltrials.study.grid import Grid
from rltrials.study.naming import Named
from rltrials.study.registration import amend, check_results, read_registration
from rltrials.study.secrets import reason
from rltrials.study.versions import Versions


class _Edited(NamedTuple):
    """An arm or a search that would start afresh."""

    subject: str
    now: Named
    earlier: Alias
    changes: list[Change]


def keep_runs(
    plan_file: Path, grid: Grid, why: str, settings: Collection[str], evaluate_again: bool
) -> tuple[Grid, KeptEdit]:
    """Give the plan's identities the keys of those before them. Returns the grid with those.

    An edit of files is covered as a whole. A setting is covered only if `settings` names it, since
    most changes of a setting are meant to change results.
    """
    why = reason(why)
    path = registration_file(plan_file, grid.plan.study)
    registration = read_registration(path) if path.exists() else None
    if not grid.plan.exploratory:
        check_results(grid, registration)
    edited = list(_edited(grid, settings))
    named = {change.name for it in edited for change in it.changes if change.values}
    if unknown := [key for key in settings if not any(_covers([key], name) for name in named)]:
        choices = f"These did: {', '.join(sorted(named))}." if named else "No setting did."
        raise UserError(f"--setting {unknown[0]} did not change since any earlier run. {choices}")
    edits = grid.edits
    edit = KeptEdit(
        time_utc=utc_now(),
        **git_state(plan_file.parent),
        why=why,
        arms=[],
        changed=[],
        evaluated_again=evaluate_again,
    )

    def record(kept: Sequence[_Edited]) -> Grid:
        edit.arms += [it.subject for it in kept]
        edit.changed = sorted({*edit.changed, *(c.name for it in kept for c in it.changes)})
        grid.naming.aliases.table.edits = [*edits, edit]
        grid.naming.aliases.save(_kept(it, len(edits) + 1, evaluate_again) for it in kept)
        return Grid(grid.plan, grid.plan_folder, grid.paths.folder, registration)

    # Only a repeat of the bare command reaches further back, as it can mean nothing else.
    further = not (edited or settings or evaluate_again)
    # A tuned arm differs in its search, until the first round has kept that.
    while covered := [
        it
        for it in _edited(grid, settings, further)
        if it.subject not in edit.arms and not _unnamed(it.changes, settings)
    ]:
        grid = record(covered)
    if evaluate_again and not edit.arms and (covered := list(_with_kept_scores(grid))):
        grid = record(covered)
    arms, edit.versions = Versions(grid).to_keep(alone=not edit.arms)
    if edit.versions:
        edit.arms += [arm for arm in arms if arm not in edit.arms]
        edit.changed += [f"{name} ({', '.join(own)})" for name, own in edit.versions.items()]
        grid.naming.aliases.table.edits = [*edits, edit]
        grid.naming.aliases.table.generation += evaluate_again
        grid.naming.aliases.save([])
        grid = Grid(grid.plan, grid.plan_folder, grid.paths.folder, registration)
        grid, _ = Versions(grid).follow_upgrades(registration)
    if not edit.arms:
        raise UserError(_nothing_to_keep(edited, settings))
    grid.remember()
    if registration and not grid.plan.exploratory:
        kept_runs = Difference(setting="the earlier runs", before="to be redone", after="kept")
        amend(plan_file, grid, why, also=[kept_runs])
    return grid, edit


def _kept(edited: _Edited, number: int, evaluate_again: bool) -> Alias:
    now, earlier = edited.now.alias, edited.earlier
    since = number if evaluate_again else now.evaluated_since or earlier.evaluated_since
    update = {"identity": now.identity, "kept_by": number, "evaluated_since": since}
    return earlier.model_copy(update=update)


def _subjects(grid: Grid) -> Iterator[tuple[str, RunKey, Named]]:
    naming = grid.naming
    yield from ((tuning_of(arm), RunKey(arm, None), it) for arm, it in naming.searches.items())
    for arm in (arm for arms in grid.by_task.values() for arm in arms):
        yield str(arm), arm.run_key(None), naming.named(arm)


def _with_kept_scores(grid: Grid) -> Iterator[_Edited]:
    """What an earlier edit kept, scores and all."""
    for subject, _, now in _subjects(grid):
        if (number := now.alias.kept_by) and now.alias.evaluated_since != number:
            yield _Edited(
                subject, now, now.alias, list(map(Change, grid.edits[number - 1].changed))
            )


def _edited(grid: Grid, settings: Collection[str], further: bool = False) -> Iterator[_Edited]:
    paths, only = grid.paths, grid.plan.only_arms
    for subject, owner, now in _subjects(grid):
        if (only and owner.arm not in only) or (now.alias.kept_by and not further):
            continue
        history = grid.naming.aliases.history(now.alias.kind, owner)
        same = [it for it in history if it.key == now.alias.key]
        if any(_has_finished_run(paths, it) for it in (now.alias, *same)):
            continue
        begun = [it for it in history if it.key != now.alias.key and _begun(paths, it)]
        # Other settings may have been tried since, but no earlier edit of a file is covered.
        last = Identity(begun[0].identity if begun else {})
        alike = [it for it in begun if all(change.values for change in last.changes(it.identity))]
        if not alike:
            continue
        options = (_Edited(subject, now, it, now.identity.changes(it.identity)) for it in alike)
        edited = min(options, key=lambda it: len(_unnamed(it.changes, settings)))
        # Another search may have another winner, whatever the user believes.
        names = {change.name for change in edited.changes}
        if names and not (grid.searches and names & {"learner.search", "learner.trials"}):
            yield edited


def _begun(study: StudyPaths, alias: Alias) -> list[RunPaths]:
    return [run for run in map(study.run, alias.runs) if run.folder.exists()]


def _has_finished_run(study: StudyPaths, alias: Alias) -> bool:
    runs = _begun(study, alias)
    return any(it.trained.exists() or it.trial.exists() or glob(it.evaluation("*")) for it in runs)


def _covers(settings: Collection[str], name: str) -> bool:
    return any(f"{name}.".startswith(f"{key}.") for key in settings)


def _unnamed(found: Sequence[Change], settings: Collection[str]) -> list[Change]:
    return [change for change in found if change.values and not _covers(settings, change.name)]


def _nothing_to_keep(edited: Sequence[_Edited], settings: Collection[str]) -> str:
    unnamed = [change for it in edited for change in _unnamed(it.changes, settings)]
    if unnamed:
        return (
            f"These settings changed: {abridged(list(dict.fromkeys(map(str, unnamed))))}. If one "
            f"has no effect, name it, as in `--setting {unnamed[0].name}`."
        )
    return (
        "No edit would train a recorded run again, so there is nothing to keep. To record a change "
        "of a registered plan, use `rltrials amend`. If the runs are from an earlier release, "
        "undo the edit, run the study, and edit again."
    )
