"""What a view of the plan that ran last must add: it is not the study's, or nothing runs it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rltrials.plan.model import Plan
from rltrials.storage.paths import glob, registration_file
from rltrials.storage.plans import Registration
from rltrials.study.outline import StoredGrid
from rltrials.watch.status import RunStatus, workflow_began
from rltrials.words import listing


def caveats(grid: StoredGrid, statuses: Sequence[RunStatus], given: Plan | None) -> Iterator[str]:
    """`given` is the plan that the user has named, as it is now."""
    if not grid.plan_file:  # It has never run.
        return
    if grid.plan.exploratory:
        yield "This is an exploratory run. It changes none of the study's own results."
    ended = all(it.finished for it in statuses) and (grid.partial or current_report(grid))
    if reasons := _amendments(grid, grid.plan_file):
        yield (
            f"The plan has been amended since this ran: {listing(f'“{it}”' for it in reasons)}. "
            "`rltrials run PLAN` brings the study up to date."
        )
    elif given and (others := grid.differs_from(given)):
        yield (
            f"This is the plan as it last ran, with other settings of {listing(others)}. "
            "`rltrials run PLAN --dry-run` shows what the present one would do."
        )
    elif not (ended or workflow_began(grid.paths)):
        what = "It" if grid.plan.exploratory else "The study"
        yield (
            f"{what} is unfinished, and no workflow is running. `rltrials run PLAN`, with "
            "the same overlays and flags, carries on from where it stopped."
        )


def current_report(grid: StoredGrid) -> Path | None:
    """Unless it is that of another protocol."""
    files = grid.paths.summaries(grid.plan.exploratory)
    is_current = files.report.exists() and glob(files.protocol(grid.outline.protocol_key))
    return files.report if is_current else None


def _amendments(grid: StoredGrid, plan_file: Path) -> list[str]:
    """The reasons for those that the registration beside the plan has gained since."""
    then, file = grid.registration, registration_file(plan_file, grid.plan.study)
    if not (then and file.is_file()) or (now := Registration.read(file)).hash != then.hash:
        return []
    return [deviation.why for deviation in now.deviations[len(then.deviations) :]]
