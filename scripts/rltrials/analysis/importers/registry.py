"""Analyse anyone's scores: with no plan, the design is read off the rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rltrials.analysis.design import Design
from rltrials.analysis.importers.csv_table import read_table
from rltrials.analysis.importers.evaluation_json import read_evaluations
from rltrials.analysis.scores import CONSTANT, Rows
from rltrials.analysis.stats import RANDOM
from rltrials.api.environment import Metric
from rltrials.errors import UserError, suggest
from rltrials.plan.hypotheses import Analysis


def read_scores(
    source: Path,
    metric: str,
    decimal: str | None = None,
    step: int | None = None,
    censored_at: float | None = None,
) -> tuple[Rows, Rows | None]:
    """The scores up to `step`, and the final episodes where these are numbered."""
    if source.is_dir() or source.suffix.lower() == ".json":
        rows, episodes = read_evaluations(source, metric)
    else:
        rows = read_table(source, [metric], decimal)
        episodes = rows if (rows.keys.episode != "").all() else None
    if censored_at is not None:
        rows = replace(rows, values=rows.values.fillna(censored_at))
    if step is not None:
        _check_started(rows, step)
        rows = rows.keep(rows.keys.step <= step)
        episodes = episodes and episodes.keep(episodes.keys.step <= step)
    return rows, episodes and episodes.final()


def _check_started(rows: Rows, step: int) -> None:
    late = rows.keys.groupby(["arm", "seed", "task"]).step.transform("min") > step
    if late.any():
        row = rows.keys[late].sort_values("step").iloc[0]
        raise UserError(
            f"{row.arm} seed {row.seed} has no score until step {row.step}. Raise --step."
        )


def infer_design(
    rows: Rows, metric: Metric, baselines: Sequence[str] = (), independent_tasks: bool = False
) -> Design:
    """Besides those named, baselines are `random`, constants, and arms that never leave step 0."""
    keys = rows.keys
    names = sorted(keys.arm.unique(), key=lambda name: (name.casefold(), name))
    spellings = {name.casefold(): name for name in names}
    for name in baselines:
        if name.casefold() not in spellings:
            raise UserError(f"--baseline: there is no arm {name!r}. {suggest(name, names)}")
    named = [spellings[name.casefold()] for name in baselines]
    seeded = set(keys.arm[keys.seed != CONSTANT])
    trained = set(keys.arm[keys.step > 0]) or set(names)
    found = [name for name in names if name not in seeded & trained or name.casefold() == RANDOM]
    untrained = list(dict.fromkeys([*named, *found]))
    (column,) = rows.values.columns
    return Design(
        metric=column,
        metrics={column: metric},
        arms=[name for name in names if name not in untrained],
        baselines=untrained,
        seeds=None,
        hypotheses=[],
        analysis=Analysis(),
        registration="exploratory",
        independent_tasks=independent_tasks,
    )
