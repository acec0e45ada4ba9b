"""The scores that a script has logged, and whether it kept to its budget."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rltrials.errors import Unsound, UserError, abridged
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.finding import list_files
from rltrials.importers.reading import RunLog
from rltrials.importers.steps import NEAR, ended_at, final_score, reaches, stops_by, until
from rltrials.integrations.command.settings import CommandSettings

log = logging.getLogger(__name__)


def output_folder(work: Path) -> Path:
    """Where the script runs, within the context's `folder`."""
    return work.absolute() / "output"


def run_log(settings: CommandSettings, work: Path) -> RunLog:
    assert settings.scores is not None
    resumed = "checkpoint" in settings.placeholders
    return RunLog(settings.scores, output_folder(work), resumed=resumed)


def whole_curve(settings: CommandSettings, work: Path, budget: int, warn: bool = True) -> Curve:
    """That of a script which has exited, up to the budget. It must hold the key, and get there."""
    assert settings.scores is not None
    folder, key = output_folder(work), settings.scores.key
    try:
        list_files(settings.scores, folder)
    except UserError as error:
        files = sorted(
            str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()
        )
        raise UserError(
            f"The script exited, but learner.scores.files finds no log. {error} "
            f"The script wrote {abridged(files, 20, ', ') or 'no file'} in {folder}."
        ) from None
    whole, warnings = _read(settings, work)
    curve, last = ended_at(whole, budget), int(whole.steps[-1])
    if curve is not whole:
        past = f"The script ran to step {last:,}, past the budget of {budget:,}"
        advice = "Make it stop at {budget}, or set a budget that is a whole number of its updates."
        if settings.policy_loader and not stops_by(whole.steps, budget, NEAR):
            raise UserError(f"{past}, so its saved policy is of a later step. {advice}")
        if not reaches(curve.steps, budget):
            raise UserError(f"{past}, and logged no {key} near the budget. {advice}")
        warnings.append(f"{past}. Its later scores are left out.")
    diverged = not (math.isfinite(curve.values[-1]) or settings.policy_loader)
    if not curve.has_steps:
        require_budget(settings, f"its log of {key} has no steps")
    elif not (diverged or reaches(curve.steps, budget, settings.min_progress)):
        raise UserError(
            f"The script exited, but its log of {key} ends at step {last:,} of the budget of "
            f"{budget:,}. Check learner.scores, or lower learner.min_progress if the log "
            f"counts something else. To run it again, delete {folder.parents[1]}."
        )
    for warning in warnings if warn else ():
        log.warning("%s", warning)
    return curve


def _read(settings: CommandSettings, work: Path) -> tuple[Curve, list[str]]:
    try:
        return run_log(settings, work).read()
    except MissingKey as error:
        raise UserError(
            f"{error} If you correct learner.scores.key or learner.scores.metrics, the script "
            "does not run again."
        ) from None


def require_budget(settings: CommandSettings, reason: str) -> None:
    """Where no log shows how long a script trains, it must at least be told."""
    if "budget" not in settings.placeholders and settings.min_progress:
        raise Unsound(
            f"Nothing shows how long the script trains: the command has no {{budget}}, and "
            f"{reason}. Add either, or set `learner.min_progress: 0` if you know that it trains "
            "for the budget."
        )


def reading(settings: CommandSettings, metric: Mapping[str, Any]) -> CommandSettings:
    """With a further metric in the place of the scores, unless `metric` is empty."""
    assert settings.scores is not None
    if not metric:
        return settings
    source = settings.scores.model_copy(update={"censored_at": None, **metric})
    return settings.model_copy(update={"scores": source})


def reported_score(
    settings: CommandSettings, work: Path, step: int, final: bool, metric: Mapping[str, Any]
) -> float | None:
    own = reading(settings, metric)
    with _unless_diverged(settings, work, metric):
        # The plan may name another key than it did in training.
        curve = whole_curve(own, work, step) if final else _read(own, work)[0]
        return score_at(own, curve, step, final)
    return None


def reported_files(settings: CommandSettings, work: Path, metric: Mapping[str, Any]) -> list[Path]:
    source = reading(settings, metric).scores
    assert source is not None
    with _unless_diverged(settings, work, metric):
        files, whole = list_files(source, output_folder(work)), work.absolute()
        return [work / it.relative_to(whole) for it in files if it.is_relative_to(whole)]
    return []


@contextmanager
def _unless_diverged(
    settings: CommandSettings, work: Path, metric: Mapping[str, Any]
) -> Iterator[None]:
    """A script that stops at a NaN may not have got as far as logging a further metric."""
    try:
        yield
    except UserError:
        if not metric or math.isfinite(_read(settings, work)[0].values[-1]):
            raise


def score_at(settings: CommandSettings, curve: Curve, step: int, final: bool) -> float | None:
    """As if the log ended at a snapshot, or None if it does not show that step."""
    assert settings.scores and settings.scores.final
    rule = settings.scores.final
    end = final_score(curve.steps, curve.values, rule)
    if final or (curve.steps[-1] <= step and not math.isfinite(end)):
        return end
    early = until(curve, step)
    if curve.steps[-1] < step or not reaches(early.steps, step):
        return None
    score = final_score(early.steps, early.values, rule)
    return None if math.isfinite(end) and not math.isfinite(score) else score
