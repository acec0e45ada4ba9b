"""Keep the runs from before an edit that, as its author records, changes no result."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rltrials.api.settings.base import digest
from rltrials.errors import UserError, listing
from rltrials.provenance.revisions import Change, add_revision, changes, tuning_of
from rltrials.storage.paths import RunPaths, StudyPaths, glob, registration_file
from rltrials.storage.plans import Difference
from rltrials.storage.provenance import git_state, utc_now
from rltrials.storage.revisions import KeptEdit, Revision, RevisionsRecord
from rltrials.study.grid import Grid
from rltrials.study.registration import amend, check_results, read_registration
from rltrials.study.secrets import reason


def keep_runs(
    plan_file: Path, grid: Grid, why: str, settings: Collection[str], evaluate_again: bool
) -> tuple[Grid, KeptEdit]:
    """Give the plan's revisions the identities of those before them. Returns the grid with those.

    An edit of files is covered as a whole. A setting is covered only if `settings` names it, since
    most changes of a setting are meant to change results.
    """
    why = reason(why)
    path = registration_file(plan_file, grid.plan.study)
    registration = read_registration(path) if path.exists() else None
    if not grid.plan.exploratory:
        check_results(grid, registration)
    edited = list(_edited(grid, settings))
    named = {change.name for *_, found in edited for change in found if change.values}
    if unknown := [key for key in settings if not any(_covers([key], name) for name in named)]:
        choices = f"These did: {', '.join(sorted(named))}." if named else "No setting did."
        raise UserError(f"--setting {unknown[0]} did not change since any earlier run. {choices}")
    record = grid.revisions.read()
    edit = KeptEdit(
        time_utc=utc_now(),
        **git_state(plan_file.parent),
        why=why,
        arms=[],
        changed=[],
        evaluated_again=evaluate_again,
    )
    record.edits.append(edit)
    # Only a repeat of the bare command reaches further back, as it can mean nothing else.
    further = not (edited or settings or evaluate_again)
    # A tuned arm differs in its search, until the first round has kept that.
    while covered := [
        it
        for it in _edited(grid, settings, further)
        if it[0] not in edit.arms and not _unnamed(it[2], settings)
    ]:
        for subject, earlier, found in covered:
            current = grid.revisions.current[subject]
            since = current.evaluated_since or earlier.evaluated_since
            kept = earlier.model_copy(update={"essence": current.essence, "evaluated_since": since})
            _add_to_last_edit(record, subject, kept, [change.name for change in found])
        record.write(grid.paths.revisions)
        grid = Grid(grid.plan, grid.plan_folder, grid.paths.folder, registration)
    if evaluate_again and not edit.arms and _drop_kept_scores(grid, record):
        record.write(grid.paths.revisions)
        grid = Grid(grid.plan, grid.plan_folder, grid.paths.folder, registration)
    if not edit.arms:
        raise UserError(_nothing_to_keep(edited, settings))
    grid.remember()
    if registration and not grid.plan.exploratory:
        kept_runs = Difference(setting="the earlier runs", before="to be redone", after="kept")
        amend(plan_file, grid, why, also=[kept_runs])
    return grid, edit


def _add_to_last_edit(
    record: RevisionsRecord, subject: str, revision: Revision, changed: Sequence[str]
) -> None:
    edit, number = record.edits[-1], len(record.edits)
    since = number if edit.evaluated_again else revision.evaluated_since
    kept = revision.model_copy(update={"kept_by": number, "evaluated_since": since})
    add_revision(record, subject, kept)
    edit.arms.append(subject)
    edit.changed = sorted({*edit.changed, *changed})


def _drop_kept_scores(grid: Grid, record: RevisionsRecord) -> bool:
    """Make the record's last edit repeat those that kept scores too. Returns whether any did."""
    for subject, current in grid.revisions.current.items():
        if current.kept_by and current.evaluated_since != current.kept_by:
            _add_to_last_edit(record, subject, current, record.edits[current.kept_by - 1].changed)
    return bool(record.edits[-1].arms)


def _edited(
    grid: Grid, settings: Collection[str], further: bool = False
) -> Iterator[tuple[str, Revision, list[Change]]]:
    """What would start afresh, with the revision that it last ran as and the changes since."""
    paths, only = grid.paths, grid.plan.only_arms
    arms = [arm for name, own in grid.by_task.items() for arm in own if name in (only or [name])]
    searches = [tuning_of(name) for name in grid.searches if name in (only or [name])]
    for subject in (*searches, *map(str, arms)):
        current, history = grid.revisions.current[subject], grid.revisions.history(subject)
        same = [it for it in history if digest(it.identity) == digest(current.identity)]
        if current.kept_by and not further:
            continue
        if any(_has_finished_run(paths, it) for it in (current, *same)):
            continue
        begun = [it for it in history if it not in same and _begun(paths, it)]
        # Other settings may have been tried since, but no earlier edit of a file is covered.
        alike = [it for it in begun if all(change.values for change in changes(it, begun[0]))]
        if not alike:
            continue
        earlier = min(alike, key=lambda it: len(_unnamed(changes(it, current), settings)))
        found = changes(earlier, current)
        # Another search may have another winner, whatever the user believes.
        retuned = searches and any(it.name in ("learner.search", "learner.trials") for it in found)
        if found and not retuned:
            yield subject, earlier, found


def _begun(study: StudyPaths, revision: Revision) -> list[RunPaths]:
    return [run for run in map(study.run, revision.runs) if run.folder.exists()]


def _has_finished_run(study: StudyPaths, revision: Revision) -> bool:
    runs = _begun(study, revision)
    return any(it.trained.exists() or it.trial.exists() or glob(it.evaluation("*")) for it in runs)


def _covers(settings: Collection[str], name: str) -> bool:
    return any(f"{name}.".startswith(f"{key}.") for key in settings)


def _unnamed(found: Sequence[Change], settings: Collection[str]) -> list[Change]:
    return [change for change in found if change.values and not _covers(settings, change.name)]


def _nothing_to_keep(
    edited: Sequence[tuple[str, Revision, list[Change]]], settings: Collection[str]
) -> str:
    unnamed = [change for *_, found in edited for change in _unnamed(found, settings)]
    if unnamed:
        return (
            f"These settings changed: {listing(list(dict.fromkeys(map(str, unnamed))))}. If one "
            f"has no effect, name it, as in `--setting {unnamed[0].name}`."
        )
    return (
        "No edit would train a recorded run again, so there is nothing to keep. To record a change "
        "of a registered plan, use `rltrials amend`. If the runs are from rltrials 0.1.0, undo the "
        "edit, make a dry run, and edit again."
    )
