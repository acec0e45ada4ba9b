"""`rltrials.analyze`: from scores in any form to results, with no plan."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from os import PathLike, fspath
from os.path import expanduser
from typing import Any

import numpy as np
import pandas as pd

from rltrials.analysis.infer_design import (
    floored,
    infer_design,
    references,
    require_curves,
    with_held_out,
    with_questions,
)
from rltrials.analysis.logs import tabulate
from rltrials.analysis.question_logs import over_questions
from rltrials.analysis.scores import UnsharedSeeds
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.api.settings.base import normalize_key
from rltrials.errors import UserError, suggest
from rltrials.importers.curve import MissingKey
from rltrials.importers.files import readable
from rltrials.importers.given import Failed, read_arrays, read_frame
from rltrials.importers.reading import Runs, read_logs
from rltrials.importers.source import LogKeywords, LogSource
from rltrials.notebook.analysed import Analysed
from rltrials.notebook.results import Results
from rltrials.plan.decision_rule import Analysis
from rltrials.storage.runs import SCORE_MARKS
from rltrials.study.presentation import with_presentation

FOR_ARRAYS = {"final", "censored_at"}
"""The options of logs that are not about reading a table."""


def analyze(
    scores: Any,
    metric: str | None = None,
    *,
    tasks: Sequence[str] | None = None,
    steps: Any = None,
    failed: Failed | None = None,
    hypotheses: Sequence[Mapping[str, Any]] = (),
    analysis: Mapping[str, Any] | None = None,
    baseline: str | Sequence[str] = (),
    held_out: str | Sequence[str] = (),
    lower_is_better: bool | str | Sequence[str] = False,
    best: float | None = None,
    step: int | None = None,
    independent_tasks: bool = False,
    reference_scores: Any = None,
    labels: Mapping[str, str] | None = None,
    figures: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """The estimates and verdicts of scores from anywhere, as [`Results`](#results).

    `scores` is a dict with an array for each arm, a DataFrame in the form of `scores.csv`, or one
    or more files, folders or patterns. `metric` names the column to compare, unless that is
    `return` or the only one. A hypothesis may be about another column, and `lower_is_better` may
    then list the metrics that it holds for.

    An array has the shape (seeds,), (seeds, tasks) or (seeds, tasks, steps), whose entries `tasks`
    and `steps` name. With `steps` alone, it may be (seeds, steps). `steps` may be a dict by arm,
    and an arm may be a dict with an array for each task. `failed` lists by arm the rows of the
    runs that failed, or pairs of a row and a task.

    `hypotheses`, `analysis`, `labels` and `figures` are as in a [plan](plan.md), and `analysis`
    takes the command's `score` and `tasks`. `reference_scores` may also be a dict with each task's
    low and high score. All other options are those of [`rltrials analyze`](commands.md#analyze),
    with `_` in place of `-`.
    """
    baselines = _names(baseline)
    given = {"tasks": tasks, "steps": steps, "failed": failed}
    source, read = _reader(scores, metric, options, given, baselines)
    if not isinstance(step, Real | None):
        raise UserError(f"{source.option('step', step)} must be a number.")
    source, runs = (source, read(source)) if metric else _of_plain_metric(source, read)
    rows, episodes, run_per_task = tabulate(runs, source, step, independent_tasks)
    named = np.iterable(lower_is_better)
    lower = _names(lower_is_better if named else source.key if lower_is_better else None)
    meaning = _meaning(source, normalize_key(source.key) in map(normalize_key, lower), best)
    design = infer_design(rows, meaning, baselines, run_per_task, isinstance(scores, Mapping))
    by_question = all(curve.by_question for curve in runs.curves)
    rule = ({"over": "seeds_and_questions"} if by_question else {}) | dict(analysis or {})
    design = with_questions(design, hypotheses or (), rule, lower)
    finals = {source.key: episodes if by_question else None}
    if for_areas := design.analysis.takes_areas(design.hypotheses):
        require_curves(design, rows, baselines)
        if source.final:
            rows = tabulate(runs, source, step, independent_tasks, for_areas).rows
    for name in design.logged_metrics:
        if isinstance(scores, Mapping):
            raise UserError(
                f"A hypothesis is about {name!r}, but arrays hold one metric, here {source.key!r}. "
                f"Add `metric={name!r}`, or give a table with a column for each metric."
            )
        further = source.model_copy(update={"key": name, "censored_at": None})
        more, finals[name], _ = tabulate(read(further), further, step, independent_tasks, for_areas)
        rows = rows.joined(more)
    if design.analysis.over_questions:
        design, episodes = over_questions(design, finals, baselines)
    design = with_held_out(design, rows, _names(held_out))
    if reference_scores is not None:
        design = replace(design, references=references(reference_scores, rows, source))
    rows, design = floored(rows, design)
    option = source.option("independent_tasks", True)
    try:
        stats = summarise(rows, episodes, design)
    except UnsharedSeeds as error:
        raise UserError(
            f"{error} If each task had its own training runs, add {option}, and their seeds may "
            "differ."
        ) from None
    order = [] if tasks is None else [task for task in map(str, tasks) if task in stats.tasks]
    if labels or figures or order[1:]:
        stats = with_presentation(stats, labels, figures, order)
    notes, option = [], option.strip("`")
    if run_per_task and not (independent_tasks or stats.only_fixed):
        notes.append(f"Each task has runs of its own here, which implies {option}.")
    elif len(stats.tasks) > 1 and not (stats.independent_tasks or stats.only_fixed):
        notes.append(
            "Each seed counted once, as one run that played every task. If each task had its own "
            f"training runs, add {option}."
        )
    return Results(Analysed(design, stats, rows, episodes, notes))


def _meaning(source: LogSource, lower_is_better: bool, best: float | None) -> Metric:
    best = float(not lower_is_better) if best is None else best
    if not (isinstance(best, Real) and math.isfinite(best)):
        raise UserError(f"{source.option('best', best)} must be a finite number.")
    return Metric(source.key.replace("_", " "), lower_is_better, best, source.censored_at)


def _names(given: Any) -> list[str]:
    """From one, several or None."""
    several = np.iterable(given) and not isinstance(given, str)
    return [readable(str(name)) for name in (given if several else [given]) if name is not None]


def _reader(
    scores: Any,
    metric: str | None,
    options: Mapping[str, Any],
    of_arrays: Mapping[str, Any],
    baselines: Sequence[str],
) -> tuple[LogSource, Callable[[LogSource], Runs]]:
    """The options as settings, and the function that reads these scores by them."""
    if isinstance(scores, Mapping):
        source = _source(["the arrays"], metric or "score", options)
        if idle := sorted(source.changed().keys() - {"files", "key", *FOR_ARRAYS}):
            raise UserError(f"`{idle[0]}` says how to read a table, but the scores are arrays.")
        return source, partial(read_arrays, scores, **of_arrays, baselines=baselines)
    if named := [name for name, value in of_arrays.items() if value is not None]:
        raise UserError(
            f"`{named[0]}` goes with a dict of arrays, such as {{'new': a, 'old': b}}. A table has "
            "the columns `task`, `step` and `run_failed` instead. To choose among its tasks, "
            "give `analysis={'tasks': [...]}`."
        )
    if isinstance(scores, LogSource):  # From the command line, whose advice names flags.
        return scores, read_logs
    if isinstance(scores, pd.DataFrame):
        if options.get("header"):
            raise UserError("`header` is for files. Name a DataFrame's columns with `set_axis`.")
        return _source(["the DataFrame"], metric, options), partial(read_frame, scores)
    paths = [scores] if isinstance(scores, str | PathLike) else scores
    with suppress(TypeError):
        files = [expanduser(fspath(path)) for path in paths]  # noqa: PTH111 (it may be a pattern)
        return _source(files, metric, options), read_logs
    raise UserError(
        "The scores must be a dict with an array for each arm, such as {'new': a, 'old': b}, a "
        f"DataFrame, or paths. These are of the type {type(scores).__name__}."
    )


def _source(files: Sequence[str], metric: str | None, options: Mapping[str, Any]) -> LogSource:
    known = LogKeywords.model_fields.keys() - {"files", "key"}
    for name in sorted(options.keys() - known):
        advice = suggest(name, sorted({*known, *(analyze.__kwdefaults__ or ())}))
        if name in Analysis.model_fields:
            advice = f"Give it as `analysis={{{name!r}: {options[name]!r}}}`."
        raise UserError(f"analyze has no option {name!r}. {advice}")
    return LogKeywords.of(files, key=metric or "return", **options)


def _of_plain_metric(
    source: LogSource, read: Callable[[LogSource], Runs]
) -> tuple[LogSource, Runs]:
    """The source's own, or else the only one that there is."""
    try:
        return source, read(source)
    except MissingKey as error:
        keys = [key for key in error.logged if key not in SCORE_MARKS]
        if len(keys) != 1:
            raise UserError(f"{error} Name the one to compare with `metric=`.") from None
    source = source.model_copy(update={"key": keys[0]})
    return source, read(source)
