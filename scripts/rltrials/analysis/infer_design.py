"""With no plan, the design is inferred from the scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rltrials.analysis.design import RANDOM, Design
from rltrials.analysis.scores import CONSTANT, ScoreTable
from rltrials.api.environment import Metric, metric_name_fault
from rltrials.api.settings.base import normalize_key, validate
from rltrials.errors import UserError, suggest
from rltrials.importers.formats.arrays import as_numbers
from rltrials.importers.source import LogSource
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis
from rltrials.plan.references import BUNDLED, References, ReferenceTable
from rltrials.plan.task_choice import HeldOut


def infer_design(
    rows: ScoreTable,
    metric: Metric,
    baselines: Sequence[str] = (),
    independent_tasks: bool = False,
    ordered: bool = False,
) -> Design:
    """Besides those named, baselines are `random`, constants, and arms that never leave step 0.

    The arms follow the alphabet, unless the rows are `ordered` as the user wants them.
    """
    keys = rows.keys
    names = list(keys.arm.unique())
    if not ordered:
        names.sort(key=lambda name: (name.casefold(), name))
    spellings = {name.casefold(): name for name in names}
    for name in baselines:
        if name.casefold() not in spellings:
            raise UserError(f"The baseline {name!r} is none of the arms. {suggest(name, names)}")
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
        limits={} if metric.censored_at is None else {column: (0, metric.censored_at)},
    )


def with_questions(
    design: Design,
    hypotheses: Sequence[Mapping[str, Any]],
    analysis: Mapping[str, Any],
    lower_is_better: Sequence[str] = (),
) -> Design:
    """With these blocks of a plan, and with the further metrics that the hypotheses name.

    What cannot take effect on scores alone is refused.
    """
    listed = [hypotheses] if isinstance(hypotheses, Mapping) else hypotheses
    claims = [_claim(given, f"hypotheses.{i}", design) for i, given in enumerate(listed)]
    ids = [claim.id for claim in claims]
    if repeated := [name for name in ids if ids.count(name) > 1]:
        raise UserError(f"hypotheses: the id {repeated[0]!r} is used twice.")
    further = list(dict.fromkeys(claim.metric for claim in claims if claim.metric))
    lower = list(map(normalize_key, lower_is_better))
    metrics = {name: Metric(name.replace("_", " "), name in lower) for name in further}
    design = replace(design, metrics={**design.metrics, **metrics}, logged_metrics=further)
    for metric in lower:
        _require_metric("lower_is_better", metric, design)
    rule = validate(Analysis, analysis, "analysis")
    for name in rule.deterministic:
        _require_arm("analysis.deterministic", name, design)
    for metric in rule.floors(design.metric):
        _require_metric("analysis.floor", metric, design)
    if rule.exclude_unstable and RANDOM not in map(str.casefold, design.baselines):
        raise UserError("analysis.exclude_unstable needs the scores of an arm named `random`.")
    return replace(design, hypotheses=claims, analysis=rule)


def require_curves(design: Design, rows: ScoreTable, baselines: Sequence[str]) -> None:
    """An arm with no steps may be a table of final scores, which is no level line."""
    level = {RANDOM, *map(str.casefold, baselines)}
    claims = [design.analysis.as_judged(claim) for claim in design.hypotheses]
    named = {name for it in claims if it.score == "area" for name in contrast(it, design.cells)}
    points = rows.keys.groupby("arm").step.nunique()
    for name in design.baselines:
        if (name in named or not claims) and name.casefold() not in level and points[name] == 1:
            raise UserError(
                f"`score: area` needs a curve, but {name} is scored only once. If it does not "
                "learn, so that its curve is level, name it as a baseline."
            )


def with_held_out(design: Design, rows: ScoreTable, named: Sequence[str]) -> Design:
    """The tasks that are named are held out of every arm, beside those that a table marks."""
    tasks = sorted(rows.keys.task.unique())
    for task in (task for task in named if task not in tasks):
        advice = suggest(task, tasks) if any(tasks) else "The scores name no tasks."
        raise UserError(f"The held-out task {task!r} is none of the tasks. {advice}")
    by_arm = {
        name: sorted({*named, *(task for arm, task in rows.held_out if arm == name)})
        for name in design.arms
    }
    return replace(design, held_out=HeldOut(by_arm))


def _claim(given: Mapping[str, Any], where: str, design: Design) -> Hypothesis:
    claim = validate(Hypothesis, given, where)
    where = f"hypothesis {claim.id}"
    for name in contrast(claim, design.cells):
        _require_arm(where, name, design)
        if claim.faster_than and name in design.baselines:
            raise UserError(f"{where}: faster_than needs two trained arms, not {name!r}.")
    if claim.metric in (None, normalize_key(design.metric)):  # A column need not be in lower case.
        return claim.model_copy(update={"metric": None})
    if fault := metric_name_fault(claim.metric or ""):
        raise UserError(f"{where}: {fault}")
    return claim


def _require_arm(where: str, name: str, design: Design) -> None:
    if name not in design.names:
        raise UserError(f"{where}: unknown arm {name!r}. {suggest(name, design.names)}")


def _require_metric(where: str, metric: str, design: Design) -> None:
    if normalize_key(metric) not in map(normalize_key, design.metrics):
        raise UserError(
            f"{where}: no hypothesis is about {metric!r}. {suggest(metric, design.metrics)}"
        )


def references(given: Any, rows: ScoreTable, source: LogSource) -> References:
    """From a file, the name of a bundled one, or a dict of each task's low and high."""
    tasks = sorted(rows.keys.task.unique())
    if "" in tasks:
        raise UserError(
            "Reference scores need the task of each score. Name it with "
            f"{source.with_columns(task='COLUMN')}, with {{task}} in a path pattern, or for arrays "
            "with `tasks=`."
        )
    if isinstance(given, str | PathLike):
        table = ReferenceTable(BUNDLED.get(str(given), Path(given).expanduser()))
        return {task: table.find(task) for task in tasks}
    if not isinstance(given, Mapping):
        raise UserError("reference_scores: give a file, 'atari', or {task: (low, high)}.")
    named, found = {str(task): ends for task, ends in given.items()}, {}
    for task in tasks:
        if task not in named:
            raise UserError(f"reference_scores has no task {task!r}. {suggest(task, named)}")
        ends = as_numbers(named[task], where := f"reference_scores[{task!r}]")
        if ends.shape != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
            raise UserError(f"{where}: give a low score and a higher one, not {named[task]}.")
        found[task] = float(ends[0]), float(ends[1])
    return found


def floored(rows: ScoreTable, design: Design) -> tuple[ScoreTable, Design]:
    """As in a study, a failed run scores the floor, or else the worst that was seen on its task."""
    if "failed" not in rows.keys:
        return rows, design
    values, true_floors = rows.values.copy(), []
    for metric in design.metrics:
        values[metric], tasks = _floored(rows, design, metric)
        true_floors += [(metric, task) for task in tasks]
    return replace(rows, values=values), replace(design, true_floors=true_floors)


def _floored(rows: ScoreTable, design: Design, metric: str) -> tuple[np.ndarray, list[str]]:
    """One metric's scores, and the tasks on which no run can end below the floor."""
    meaning, sign = design.metrics[metric], design.sign(metric)
    never = meaning.censored_at if meaning.lower_is_better else None
    known = design.analysis.floors(normalize_key(design.metric)).get(normalize_key(metric), never)
    scores, failed = sign * rows.values[metric].to_numpy(), rows.keys.failed.to_numpy(bool)
    final = rows.keys.index.isin(rows.final().keys.index) & ~rows.keys.arm.isin(design.baselines)
    true = []
    for task in rows.keys.task[failed].unique():
        here = (rows.keys.task == task).to_numpy()
        seen = here & np.isfinite(scores)
        if known is not None:  # Failing must not score better than finishing.
            floor = scores[seen & final & ~failed].min(initial=sign * known)
            true += [task] if floor == sign * known else []
        elif seen.any():  # A study's table has its floor already, which may be above early scores.
            floor = scores[seen & (final | failed) if (seen & failed).any() else seen].min()
        else:
            continue
        scores[here & failed] = floor
    return sign * scores, true
