"""From other people's logs to a table of scores in which an arm's runs end at one step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rltrials.analysis.binning import with_finals
from rltrials.analysis.design import RANDOM
from rltrials.analysis.scores import ScoreTable
from rltrials.errors import UserError, abridged
from rltrials.importers import files
from rltrials.importers.curve import Curve
from rltrials.importers.reading import Runs, read_logs
from rltrials.importers.source import LogFlags, LogSource
from rltrials.importers.steps import NEAR, SAME, ended_at, reaches, until
from rltrials.study.imported import ImportedArm


class ImportedScores(NamedTuple):
    rows: ScoreTable
    episodes: ScoreTable | None
    """The final episodes, where these are numbered."""
    independent_tasks: bool
    """The paths or the names of the runs show that each task had runs of its own."""


def import_scores(
    source: LogSource,
    folder: Path = Path(),
    step: int | None = None,
    independent_tasks: bool = False,
) -> ImportedScores:
    return tabulate(read_logs(source, folder), source, step, independent_tasks)


def tabulate(
    runs: Runs,
    source: LogSource,
    step: int | None = None,
    independent_tasks: bool = False,
    for_areas: bool = False,
) -> ImportedScores:
    """The scores up to `step`, and no further than all runs got."""
    curves, warnings = runs
    patterns = any("{task}" in given for given in source.files)
    independent = patterns or any(curve.run_per_task for curve in curves)
    independent = independent or independent_tasks
    if step is not None and any(curve.steps[-1] > step for curve in curves):
        curves = [_until(curve, step) for curve in curves]
        warnings.append(f"Scores after step {step:,} were left out, as if training ended there.")
    if source.final is None:
        _check_ends(curves, source, independent)
    groups = _groups(curves, independent)
    curves = [curve for group in groups for curve in _to_one_end(group, source, warnings)]
    episodes = _final_episodes(curves, source.final)
    held_out = {curve.run[::2] for curve in curves if curve.held_out}
    return ImportedScores(
        replace(_rows(curves, source, warnings, independent, for_areas), held_out=held_out),
        _table(episodes, source.key, []) if episodes else None,
        independent,
    )


def imported_rows(arm: ImportedArm) -> ScoreTable:
    """The scores of a plan's arm that is not run here."""
    curves, warnings = arm.runs
    own: list[str] = []
    try:
        curves = [_at_budget(curve, arm, own) for curve in curves]
        if arm.source.final is None:
            _check_ends(curves, arm.source, by_task=True)
        rows = _rows(curves, arm.source, list(dict.fromkeys(own)), True, arm.for_areas)
    except UserError as error:
        raise UserError(f"arms.{arm.name}.logs: {error}") from None
    own = [f"In the logs of {arm.name}: {warning}" for warning in rows.warnings]
    values = rows.values.copy()
    if "failed" in rows.keys:  # The study's floor replaces these, once all arms are scored.
        values[rows.keys.failed & ~np.isfinite(values[arm.source.key])] = 0
    return replace(rows, values=values, warnings=[*warnings, *own])


def _at_budget(whole: Curve, arm: ImportedArm, warnings: list[str]) -> Curve:
    """A table without steps, such as a published one, is taken as it is."""
    budget = arm.budget(whole.run[2])
    if not whole.steps[-1]:
        return whole
    curve = ended_at(whole, budget)
    if not (reaches(curve.steps, budget) or curve.has_failed):
        raise UserError(
            f"{whole} has no score near the budget of {budget:,}. Its log goes from step "
            f"{whole.steps[0]:,} to {whole.steps[-1]:,}. Finish the run, or change the budget. If "
            "its steps count something else, or you mean to compare unequal training, give the "
            f"step to read it at as arms.{arm.name}.budget."
        )
    if curve is not whole:
        warnings.append(f"Scores after the budget of {budget:,} steps were left out.")
    return curve


def _to_one_end(curves: list[Curve], source: LogSource, warnings: list[str]) -> list[Curve]:
    """Runs that trained for longer than others are cut short, if that loses little."""
    arms = [runs for runs in _by_arm(curves) if _is_trained(runs)]
    runs = [curve for own in arms for curve in own if not curve.has_failed]
    if not runs:
        return curves
    shortest, longest = (f(runs, key=lambda curve: curve.steps[-1]) for f in (min, max))
    first, end = int(shortest.steps[-1]), int(longest.steps[-1])
    exact = all(first in run.steps for run in runs)  # Then no difference need be put up with.
    close = first >= (1 - NEAR) * end and all(reaches(run.steps, end, 1 - SAME) for run in runs)
    if close and not exact:
        return curves
    short = [run for run in runs if not reaches(run.steps, end)]
    cut = {run.run: (until if exact else ended_at)(run, first) for run in runs}
    if not short and all(reaches(run.steps, first) for run in cut.values()):
        if any(run is not cut[run.run] for run in runs):
            warnings.append(f"Scores after step {first:,} were left out, as {shortest} ends there.")
        return [cut.get(curve.run, curve) for curve in curves]
    advice = "Finish the shorter runs."
    if step := _common_step(arms, near=source.final is not None):
        option = source.option("step", step)
        advice = f"Finish the shorter runs, or compare all at one step, with {option}."
    ends = [f"{run} ends at step {run.steps[-1]:,}" for run in short or [shortest]]
    raise UserError(
        f"{abridged(ends, 3)}, while {longest} goes on to step {end:,}, which alone can make them "
        f"differ. {advice}"
    )


def _is_trained(runs: Sequence[Curve]) -> bool:
    """Not a constant, a random policy or another baseline that never leaves step 0."""
    arm, seed, _ = runs[0].run
    return bool(seed) and arm.casefold() != RANDOM and any(run.steps[-1] for run in runs)


def _carried_on(runs: Sequence[Curve]) -> Iterator[Curve]:
    """A run that failed logs no more, but counts as failed at each later step of its arm."""
    finished = [run for run in runs if not run.has_failed] or runs
    steps = np.unique(max((run.steps for run in finished), key=lambda it: (it[-1], it.tolist())))
    for run in runs:
        if not run.has_failed or run.steps[-1] >= steps[-1]:
            yield run
            continue
        since = run.failed_since
        before, later = np.flatnonzero(run.steps < since), steps[steps >= since]
        points = np.append(before, np.searchsorted(run.steps, later, "right") - 1)
        whole = np.append(run.steps[before], later)
        yield replace(run.take(points), steps=whole, failed=whole >= since)


def _groups(curves: Sequence[Curve], independent_tasks: bool) -> list[list[Curve]]:
    """Tasks with runs of their own may have budgets of their own."""
    groups = defaultdict(list)
    for curve in curves:
        groups[curve.run[2] if independent_tasks else ""].append(curve)
    return list(groups.values())


def _rows(
    curves: Sequence[Curve],
    source: LogSource,
    warnings: list[str],
    independent_tasks: bool,
    for_areas: bool,
) -> ScoreTable:
    warnings += _repeats(curves)
    if any(curve.has_failed for curve in curves):
        curves = [run for runs in _by_arm(curves, independent_tasks) for run in _carried_on(runs)]
    if source.final is None:
        return _table(curves, source.key, warnings)
    warnings += _final_warnings(curves, source.final)
    regular, widths = [], set()
    for group in _groups(curves, independent_tasks):
        made, width = with_finals(_by_arm(group), source.final, for_areas)
        regular += made
        widths |= {width} - {0}
    if widths:
        warnings.append(
            f"Learning curves show means over bins of {'about' if len(widths) == 1 else 'up to'} "
            f"{max(widths):,} steps. They leave out bins in which any of an arm's runs has no "
            "point, as after its end. Their last point is the final score."
        )
    return _table(regular, source.key, warnings)


def _until(curve: Curve, step: int) -> Curve:
    if curve.steps[0] > step:
        raise UserError(f"{curve} has no score until step {curve.steps[0]}. Choose a later one.")
    return until(curve, step)


def _by_arm(curves: Sequence[Curve], and_task: bool = False) -> list[list[Curve]]:
    arms = defaultdict(list)
    for curve in curves:
        arms[curve.run[0], curve.run[2] if and_task else ""].append(curve)
    return list(arms.values())


def _check_ends(curves: Sequence[Curve], source: LogSource, by_task: bool) -> None:
    """With no rule for the final score, an arm's runs must end at one step, or have failed."""
    last, share = source.option("final", "last"), source.option("final", "10%")
    advice = (
        f"Add {last} for each run's last score, or {share} for its mean over the last tenth of "
        "its steps."
    )
    if sum(len(curve.steps) for curve in curves) > files.MAX_ROWS:
        raise UserError(f"The logs are over the limit of {files.MAX_ROWS:,} scores. {advice}")
    arms = _by_arm([c for c in curves if c.names["seed"] and not c.has_failed], by_task)
    for runs in arms:
        end = max(curve.steps[-1] for curve in runs)
        short = [f"{run} ends at step {run.steps[-1]}" for run in runs if run.steps[-1] < end]
        if short:
            step = _common_step(arms) if isinstance(source, LogFlags) else None
            option = source.option("step", step)
            earlier = f" Or compare all runs earlier, with {option}." if step else ""
            raise UserError(
                f"{abridged(short, 3)}, while the arm goes on to step {end}. {advice}{earlier}"
            )


def _common_step(arms: Sequence[Sequence[Curve]], near: bool = False) -> int | None:
    """The last step that all trained runs have, or at which all have a point `near`."""
    trained = [run for runs in arms if _is_trained(runs) for run in runs if not run.has_failed]
    first = min((int(run.steps[-1]) for run in trained), default=0)
    if near and all(reaches(until(run, first).steps, first) for run in trained):
        return first
    steps = [set(run.steps.tolist()) for run in trained]
    return max(set.intersection(*steps), default=None) if steps else None


def _repeats(curves: Sequence[Curve]) -> list[str]:
    for curve in curves:
        tied = np.flatnonzero(np.diff(curve.steps) == 0)
        if len(tied) and curve.episodes is not None:
            points = set(zip(curve.steps.tolist(), curve.episodes, strict=True))
            tied = tied[: len(curve.steps) - len(points)]
        if len(tied):
            return [
                f"Scores of one run at one step were averaged as episodes, as for {curve} in "
                f"{files.readable(curve.where[tied[0]])}."
            ]
    return []


def _final_episodes(curves: Sequence[Curve], rule: str | None) -> list[Curve]:
    if rule not in (None, "last"):
        return []
    if all(curve.episodes is not None and all(curve.episodes) for curve in curves):
        return [curve.take(curve.steps == curve.steps[-1]) for curve in curves]
    return [
        replace(curve.final_episodes, names=curve.names) for curve in curves if curve.final_episodes
    ]


def _final_warnings(curves: Sequence[Curve], rule: str) -> list[str]:
    trained = {curve.run[0] for curve in curves if curve.steps[-1]}
    runs = [curve for curve in curves if curve.run[0] in trained]
    first, last = (f((int(curve.steps[-1]) for curve in runs), default=0) for f in (min, max))
    score = "last score" if rule == "last" else f"mean over the last {rule} of its steps"
    span = f"step {last:,}" if first == last else f"steps {first:,} to {last:,}"
    warnings = []
    if rule != "last" or first != last:
        warnings.append(f"Each run counts with its {score}. The runs end at {span}.")
    if gaps := [str(curve) for curve in curves if not np.isfinite(curve.values).all()]:
        warnings.append(f"Learning curves leave out values that are not finite: {abridged(gaps)}.")
    return warnings


def _table(curves: Sequence[Curve], metric: str, warnings: list[str]) -> ScoreTable:
    counts = [len(curve.steps) for curve in curves]

    def joined(name: str, default: object = None) -> np.ndarray:
        arrays = (getattr(curve, name) for curve in curves)
        return np.concatenate(
            [
                np.full(count, default) if array is None else array
                for array, count in zip(arrays, counts, strict=True)
            ]
        )

    runs = pd.DataFrame([curve.run for curve in curves], columns=["arm", "seed", "task"])
    keys = runs.loc[runs.index.repeat(counts)].reset_index(drop=True)
    # As objects, since many rows share one string.
    keys.insert(0, "where", pd.Series(joined("where"), dtype=object))
    keys["episode"], keys["step"] = joined("episodes", "").astype(object), joined("steps")
    if any(curve.failed is not None for curve in curves):
        keys["failed"] = joined("failed", False)
    return ScoreTable(keys, pd.DataFrame({metric: joined("values")}), warnings)
