"""Scores in nested lists and mappings, whose levels stand for arms, tasks, seeds and so on.

`header` names the levels from the outside in, and each becomes a column. The few forms that have
one usual meaning need none.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rltrials.errors import UserError, abridged
from rltrials.importers.files import LogFile
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import column_key

Record = dict[str, Any]
MARL_EVAL = ("environment", "task", "arm", "seed", "evaluation")
MAX_UNASKED_RUNS = 20
_OTHER = {"episode": "the episodes of one evaluation", "step": "a learning curve"}
_NO_TASK = re.compile(
    r"(?<![a-z])(return|reward|score|loss|step|timestep|frame|length|time(?!.pilot)|episode|epoch"
    r"|success|accuracy|value|mean|std|seed|trial)s?(?![a-z])|^(run)?[\W\d_]*$|^[xy]s?$"
)
"""The keys of a file's metrics, or of its runs."""


def usual_form(file: LogFile, value: Any, source: LogSource) -> LogSource:
    """The source with the `header` that a form implies, if this is one of the usual forms."""
    if source.header or source.wide:
        return source
    if _is_marl_eval(value):
        # It also holds an evaluation of each run's best policy, which belongs to no step.
        steps = {"evaluation": ("step_*",)}
        columns = {"step": "step_count"} | source.columns
        update = {"header": MARL_EVAL, "columns": columns, "where": steps | source.where}
        return source.model_copy(update=update)
    if "arm" not in file.names:
        return source
    if _are_scores(value) and file.is_one_run:
        # If they are episodes, the last alone is a noisy score, but a fair one.
        header, meaning, other = (
            ["step"],
            "a learning curve, with steps that count from 1",
            "episode",
        )
    elif _are_scores(value):
        header, meaning, other = ["seed"], "the scores of its runs", "step"
    elif not {"seed", "task"} & {*file.names} and _are_runs_by_task(value, source.key):
        header, meaning, other = ["task", "seed"], "each task's scores, one for each run", "step"
    else:
        return source
    file.warnings.append(
        f"Each file was read as {meaning}. If its numbers are {_OTHER[other]}, add "
        f"{source.option('header', [*header[:-1], other])}."
    )
    return source.model_copy(update={"header": tuple(header)})


def _is_marl_eval(value: Any) -> bool:
    for _ in MARL_EVAL[:-1]:
        value = next(iter(value.values()), None) if isinstance(value, dict) else None
    points = value.items() if isinstance(value, dict) else ()
    return any(
        key.startswith("step_") and isinstance(point, dict) and "step_count" in point
        for key, point in points
    )


def _are_scores(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, int | float | None) for item in value)
    )


def _are_runs_by_task(value: Any, key: str) -> bool:
    """The form of most Atari papers, unless the lists are long or keep rising, as curves do."""
    if not (isinstance(value, dict) and value and all(map(_are_scores, value.values()))):
        return False
    if unlike_tasks(value, key):
        return False
    lists = [np.array(scores, float) for scores in value.values()]
    rising = [scores[-1] > scores[0] for scores in lists]
    curves = len(lists) >= 8 and np.mean(rising) >= 0.85
    return not curves and max(map(len, lists)) <= MAX_UNASKED_RUNS


def unlike_tasks(keys: Iterable[str], metric: str) -> list[str]:
    """Those that rather name a metric or a run."""
    return [
        it for it in keys if column_key(it) == column_key(metric) or _NO_TASK.search(it.lower())
    ]


def _holds(value: Mapping[str, Any], key: str) -> bool:
    return column_key(key) in map(column_key, value)


def records(where: str, value: Any, source: LogSource) -> Iterator[tuple[str, Record]]:
    """A record for each innermost value. A `header` that holds the metric names a row's cells."""
    if column_key(source.key) in map(column_key, source.header):
        yield from _rows(where, value, source.header)
    else:
        yield from _levels(where, value, source.header, source)


def _rows(where: str, value: Any, header: Sequence[str]) -> Iterator[tuple[str, Record]]:
    if isinstance(value, list) and value and (isinstance(value[0], list) or len(header) == 1):
        for index, row in enumerate(value):
            yield from _rows(f"{where}[{index}]", row, header)
        return
    cells = value if isinstance(value, list) else [value]
    if len(cells) != len(header):
        raise UserError(
            f"{where}: expected a row of {len(header)} values, for {', '.join(header)}. If these "
            "name the levels of nested data, leave the metric out of them."
        )
    yield where, dict(zip(header, cells, strict=True))


def _levels(
    where: str, value: Any, levels: Sequence[str], source: LogSource
) -> Iterator[tuple[str, Record]]:
    if not levels:
        if isinstance(value, list):
            raise UserError(
                f"{where} is a list, for which {source.option('header', source.header)} has no "
                "name. Add what its entries are: `seed`, `task`, `step` or `episode`."
            )
        yield where, value if isinstance(value, dict) else {source.key: value}
        return
    if not (isinstance(value, list | dict) and value):
        raise UserError(
            f"{where} holds no {levels[0]}, though {source.option('header', source.header)} "
            "expects that level. Correct the names, or fill in the scores."
        )
    first = int(column_key(levels[0]) == "step")  # Step 0 would be the untrained policy.
    for label, item in value.items() if isinstance(value, dict) else enumerate(value, first):
        place = f"{where}[{label - first if isinstance(label, int) else label!r}]"
        for at, record in _levels(place, item, levels[1:], source):
            yield at, record | {levels[0]: str(label)}


def header_advice(value: Any, source: LogSource) -> str:
    """What the levels of a value hold, and how to name them. It is empty for a plain record."""
    levels = []
    while isinstance(value, list | dict) and value:
        if isinstance(value, list):
            levels.append(f"{len(value):,} entries")
            value = value[0]
        elif _holds(value, source.key):
            break
        else:
            levels.append(f"the keys {abridged(list(value), 3, ', ')}")
            value = next(iter(value.values()))
    if len(levels) < 2:
        return ""
    return (
        f"From the outside in, it has {', then '.join(levels)}. Name each of these levels as the "
        "`arm`, `task`, `seed`, `step` or `episode`, in the form "
        f"{source.option('header', ['NAME'] * len(levels))}."
    )
