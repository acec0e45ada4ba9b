"""The scores that a script has logged, and whether it got far enough."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rltrials.errors import UserError, listing
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.final import final_score
from rltrials.importers.finding import list_files
from rltrials.importers.run_log import RunLog
from rltrials.learners.command.settings import CommandSettings

MOST_OVERSHOOT = 1.1


def run_log(settings: CommandSettings, folder: Path) -> RunLog:
    assert settings.scores is not None
    return RunLog(settings.scores, folder, resumed="checkpoint" in settings.placeholders)


def whole_curve(settings: CommandSettings, folder: Path, budget: int, warn: bool = True) -> Curve:
    """That of a script which has exited. It must hold the key, and reach the budget."""
    assert settings.scores is not None
    try:
        list_files(settings.scores, folder)
    except UserError as error:
        files = sorted(
            str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()
        )
        raise UserError(
            f"The script exited, but learner.scores.files finds no log. {error} "
            f"The script wrote {listing(files, 20, ', ') or 'no file'} in {folder}."
        ) from None
    try:
        curve, warnings = run_log(settings, folder).read()
    except MissingKey as error:
        raise UserError(
            f"{error} If you correct learner.scores.key, the script does not run again."
        ) from None
    last = int(curve.steps[-1])
    # The episode that was going when the budget ran out has no point.
    reach = last + (np.diff(curve.steps).max() if len(set(curve.steps)) > 2 else 0)
    if last and reach < settings.min_progress * budget:
        keys = listing(run_log(settings, folder).keys(), 40, ", ")
        raise UserError(
            f"The script exited, but its log of {settings.scores.key} ends at step {last:,} of the "
            f"budget of {budget:,}. It logged {keys}. If that is as it should be, lower "
            f"learner.min_progress. To run it again, delete {folder.parents[1]}."
        )
    for warning in (*warnings, *_doubts(settings, curve, budget)) if warn else ():
        logging.getLogger(__name__).warning("%s", warning)
    return curve


def _doubts(settings: CommandSettings, curve: Curve, budget: int) -> Iterator[str]:
    """Where the final score may not be what it is taken for."""
    assert settings.scores is not None
    key, last = settings.scores.key, int(curve.steps[-1])
    if last < settings.min_progress * budget:
        end = f"ends at step {last:,}" if last else "has no step above 0"
        yield f"The log of {key} {end}, so it does not show that the script ran {budget:,} steps."
    if last > MOST_OVERSHOOT * budget:
        yield f"The script ran to step {last:,}, well past the budget of {budget:,}."
    count = int((curve.steps == last).sum())
    if count > 1 and settings.scores.final == "last" and not settings.policy_loader:
        yield f"The last value of {key} is the mean of the {count:,} values at step {last:,}."


def reported_score(settings: CommandSettings, folder: Path, step: int, final: bool) -> float | None:
    """As if the log ended at this step, or None if it has no point by then.

    The final score takes the whole log, since scripts round a budget up as well as down.
    """
    assert settings.scores and settings.scores.final
    if final:  # The plan may name another key than it did in training.
        curve = whole_curve(settings, folder, step)
    else:  # A log without steps holds only a final score.
        curve, _ = run_log(settings, folder).read()
        curve = curve.take((curve.steps <= step) & curve.steps.any())
    rule = settings.scores.final
    return final_score(curve.steps, curve.values, rule) if len(curve.steps) else None
