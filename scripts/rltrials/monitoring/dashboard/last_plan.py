"""The plan that last ran in a folder, with the runs that it had then.

A stored plan names its code and data, but does not hold them. After an edit of those, it would name
runs that do not exist.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from rltrials.errors import UserError
from rltrials.plan.grid import Grid
from rltrials.plan.revisions import Identity, Revisions, changes
from rltrials.plan.study import Study
from rltrials.settings.base import digest
from rltrials.storage.paths import StudyPaths, glob
from rltrials.storage.revisions import Revision


@dataclass(frozen=True)
class LastPlan:
    study: Study
    edits: list[str]
    """What has changed since, such as "the environment's source maze"."""


def last_plan(folder: Path) -> LastPlan:
    paths = StudyPaths(folder)
    started = max(map(modified, glob(paths.frozen_plan("*"))), default=0)
    return _last_plan(folder, started, modified(paths.revisions))


def modified(path: Path) -> int:
    """In nanoseconds. It is 0 for a file that is absent or may not be read."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


@lru_cache(maxsize=16)  # Building a grid can hash a model's files.
def _last_plan(folder: Path, started: int, recorded: int) -> LastPlan:
    study = next(Study.stored(folder), None)
    if study is None:
        raise UserError(f"{StudyPaths(folder).frozen_plans} is empty.")
    # A dry run records its revisions too, and the first release recorded none.
    revisions = _LastRevisions(study, as_started=0 < recorded <= started)
    grid = Grid(study.plan, study.paths.folder, revisions=revisions)
    unnamed = not (revisions.as_started or grid.has_begun()) and any(grid.paths.stored_runs())
    # The looks of a staged study are stored under a hash of its code.
    if unnamed or (revisions.edits and study.plan.stages):
        raise UserError("Its code, or a file that it names, has changed since it ran.")
    return LastPlan(replace(study, grid=grid), list(dict.fromkeys(revisions.edits)))


class _LastRevisions(Revisions):
    """Gives each arm the revision that it last ran as."""

    def __init__(self, study: Study, as_started: bool) -> None:
        """`as_started` is whether the record is as the last workflow left it."""
        super().__init__(study.paths, study.registration)
        self.as_started = as_started
        self.edits: list[str] = []

    def resolve(
        self,
        subject: str,
        identity: Identity,
        essence: Identity,
        count_runs: Callable[[Identity], int],
        metrics: str = "",
    ) -> Revision:
        now = super().resolve(subject, identity, essence, count_runs, metrics)

        def has_run(revision: Revision) -> bool:
            same_settings = not any(change.values for change in changes(revision, now))
            return self.as_started or (same_settings and count_runs(revision.identity) > 0)

        last = next(filter(has_run, self.history(subject)), now)
        if digest(last.identity) != digest(now.identity):
            self.edits += [change.name for change in changes(last, now)]
            self.current[subject] = last.model_copy(update={"runs": []})
        return self.current[subject]
