"""The scores that a script has logged, and whether it kept to its budget."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rltrials.errors import Unsound, UserError, abridged
from rltrials.importers.curve import Curve, MissingKey, MissingNames
from rltrials.importers.finding import list_files
from rltrials.importers.reading import RunLog
from rltrials.importers.steps import NEAR, ended_at, final_score, reaches, stops_by, until
from rltrials.integrations.command.settings import CommandSettings
from rltrials.storage.files import file_sha256
from rltrials.storage.runs import SharedProcess

log = logging.getLogger(__name__)
_last_read: dict[str, tuple[dict[str, Curve], list[str]]] = {}


def output_folder(work: Path) -> Path:
    """Where the script runs, within the context's `folder`."""
    return work.absolute() / "output"


def run_log(settings: CommandSettings, work: Path) -> RunLog:
    assert settings.scores is not None
    resumed = "checkpoint" in settings.placeholders
    return RunLog(settings.scores, output_folder(work), resumed=resumed, shared=settings.shares)


def missing_seeds(settings: CommandSettings, work: Path, seeds: Sequence[int]) -> list[int]:
    """Those that a shared log lacks. None if it is wrong for all, as it may only be misread."""
    assert settings.scores is not None
    try:
        logged = set(_read_all(settings, work)[0])
    except UserError:
        # One seed's file may be empty, or its folder.
        logged = {str(seed) for seed in seeds if _has_own_log(settings, work, seed)}
    if not logged or logged - set(map(str, seeds)):
        return []
    return [seed for seed in seeds if str(seed) not in logged]


def _has_own_log(settings: CommandSettings, work: Path, seed: int) -> bool:
    assert settings.scores is not None
    if files := [it.replace("{seed}", str(seed)) for it in settings.scores.files if "{seed}" in it]:
        with suppress(UserError):
            source = settings.scores.model_copy(update={"files": files})
            return bool(RunLog(source, output_folder(work), resumed=True).read())
    return False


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
        if settings.has_policy and not stops_by(whole.steps, budget, NEAR):
            raise UserError(f"{past}, so its saved policy is of a later step. {advice}")
        if not reaches(curve.steps, budget):
            raise UserError(f"{past}, and logged no {key} near the budget. {advice}")
        warnings.append(f"{past}. Its later scores are left out.")
    diverged = not (math.isfinite(curve.values[-1]) or settings.has_policy)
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
    """The curve of the run that owns this folder."""
    curves, warnings = _read_all(settings, work)
    if not settings.shares:
        return curves[""], list(warnings)
    own = SharedProcess.read(work / SharedProcess.FILE)
    given, where = list(map(str, own.seeds)), next(iter(curves.values())).where[0]
    if others := [seed or "a blank" for seed in curves if seed not in given]:
        raise UserError(
            f"{where}: the script was given the seeds {abridged(given, 20, ', ')}, but its log has "
            f"{abridged(others, 20, ', ')}. Let it log each seed as it was given, and not its "
            "position or a number made from it."
        )
    if str(own.seed) not in curves:
        raise UserError(
            f"{where}: the log has no scores of seed {own.seed}. Let the script train and log "
            "every seed that it is given."
        )
    return curves[str(own.seed)], list(warnings)


def _read_all(settings: CommandSettings, work: Path) -> tuple[dict[str, Curve], list[str]]:
    """The last reading is kept, since each snapshot of each seed asks for the same long log."""
    assert settings.scores is not None
    reader, folder = run_log(settings, work), output_folder(work)
    try:
        if not settings.shares:
            return reader.read()
        # By content, since each seed has the log under a path of its own.
        paths = list_files(settings.scores, folder)
        files = [(os.path.relpath(path, folder), file_sha256(path)) for path in paths]
        if (key := repr((settings.scores, settings.run, files))) not in _last_read:
            _last_read.clear()
            _last_read[key] = reader.read()
        return _last_read[key]
    except MissingKey as error:
        raise UserError(
            f"{error} If you correct learner.scores.key or learner.scores.metrics, the script "
            "does not run again."
        ) from None
    except MissingNames as error:
        raise UserError(
            f"{error.where}: nothing names the seed, and the command has {{seeds}}. Give the log a "
            "column `seed`, name another with `scores: {columns: {seed: NAME}}`, or write a log "
            "for each seed and put {seed} in learner.scores.files."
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
