"""Tells the work of an earlier release from today's."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import RunPaths, StudyPaths, glob
from rltrials.storage.plans import Registration, RegistrationSummary
from rltrials.storage.runs import TrainedRecord

RELEASES = ("0.1.0", "0.2.0")
"""They wrote formats 1 and 2."""


def old_attempts(files: Iterable[Path]) -> Iterator[Attempt]:
    for file in files:
        with suppress(UserError):  # Whatever needs a damaged record reports it.
            if (attempt := Attempt.read(file)).packages.get("rltrials") in RELEASES:
                yield attempt


def trained_by_release(run: RunPaths) -> bool:
    """In part, at least. The ledger also has deleted runs, so the run's own records are read."""
    files = glob(run.own_attempt("train", "*"))
    if any(attempt.steps or attempt.finished for attempt in old_attempts(files)):
        return True
    shorter = {Attempt.read(file).continues for file in files}
    return any(trained_by_release(RunPaths(run.study, name)) for name in shorter if name)


def without_our_versions(attempts: Iterable[Attempt], study: StudyPaths) -> list[Attempt]:
    """An earlier release recorded its own packages for a script."""

    def ran_script(attempt: Attempt) -> bool:
        if attempt.packages.get("rltrials") not in RELEASES:
            return False
        with suppress(OSError, UserError):
            return TrainedRecord.read(study.run(attempt.run).trained).learner["kind"] == "command"
        return (study.run(attempt.run).work / "output").is_dir()

    blank = {"script": True, "packages": {}}
    return [it.model_copy(update=blank) if ran_script(it) else it for it in attempts]


# A registration is never rewritten, as its copies may be public.
def registered_defaults(registration: RegistrationSummary | None) -> dict[str, Any]:
    """The settings whose defaults were others when a study was registered."""
    return {"analysis": {"improvement": 0.75}} if _is_first(registration) else {}


def pools_held_out(registration: Registration | None) -> bool:
    """Whether it was made when every claim was about all tasks. No amendment alters that."""
    return registration is not None and "tasks" not in registration.protocol["analysis"]


def registration_note(registration: RegistrationSummary | None, rule: int) -> str:
    """What a paper must say of the decision rule that was registered, if it was not this one."""
    if not _is_first(registration):
        return ""
    return (
        "The study was registered with rltrials 0.1.0, whose default threshold applies unless the "
        f"plan sets another. It was judged by version {rule} of the decision rule, which corrects "
        "that release's intervals, guards against unequal spreads, and tests equivalence on means."
    )


def _is_first(registration: RegistrationSummary | None) -> bool:
    return registration is not None and registration.format == 1
