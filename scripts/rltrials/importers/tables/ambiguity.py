"""Refuse rows that would be averaged or counted as runs, though they may be something else."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby

import numpy as np

from rltrials.errors import UserError, abridged
from rltrials.importers.curve import Array, Curve
from rltrials.importers.number_parsing import is_word
from rltrials.importers.source import LogSource
from rltrials.importers.tables.naming import LIKELY_HEADINGS, RUN_HEADINGS, likely_columns
from rltrials.importers.tables.table import Cell, LogTable, Roles, column_key, positions

MEASURES = ("metric", "measure", "tag", "key", "variable", "filter", "split", "mode", "phase")
"""Words under these headings say what a row measures."""
SUMMARIES = {
    *("mean", "average", "avg", "median", "total", "grand total", "sum", "overall", "all"),
    *("std", "sd", "stdev", "min", "max"),
    *("mittelwert", "durchschnitt", "summe", "gesamt", "ergebnis", "moyenne", "somme"),
    *("media", "média", "promedio", "suma", "totale", "gemiddelde", "totaal"),
}
_STEP = re.compile(r"step|frame|iter|epoch|update|interaction", re.I)


def is_measure(name: str) -> bool:
    return column_key(name).removesuffix("name") in MEASURES


def check_unused_columns(
    table: LogTable, roles: Roles, score: int, runs: Collection[list[int]], source: LogSource
) -> None:
    """A run's rows are its steps and episodes, unless another column says that they are more."""
    runs = [rows for rows in runs if len(rows) > 1]
    others = table.others({score, *positions(roles)})
    keys = table.texts([*roles.get("step", []), *roles.get("episode", [])]) if others else []
    for rows in runs if others else ():
        points = defaultdict(list)
        for row in rows:
            points[keys[row]].append(row)
        splitting = [
            name
            for index, name in others.items()
            if _names_kinds(table, roles, name, table.cells[rows, index], source)
            or _tells_apart(name, table.cells[:, index], points.values())
        ]
        if splitting:
            counters = [
                name
                for i, name in others.items()
                if name in splitting and _rises(table.cells[rows, i])
            ]
            advice = _advice(table, roles, splitting, counters, source)
            raise UserError(
                f"{table.places[rows[0]]}: the rows of this run differ in "
                f"{abridged(splitting, 10, ', ')}. {advice}"
            )
    if runs and "step" not in roles:
        _check_without_steps(table, roles, others, runs, source)


def _words(cells: Array) -> set[str]:
    """A date or a time is none."""
    return {c for c in set(cells) if isinstance(c, str) and c[:1].isalpha() and is_word(c)}


def _names_kinds(table: LogTable, roles: Roles, name: str, cells: Array, source: LogSource) -> bool:
    """Whether a run's words name tasks, or take turns as those of training and evaluation do."""
    if len(words := _words(cells)) < 2:
        return False
    if is_measure(name):
        choices = [source.with_where(name, word) for word in sorted(words)]
        raise UserError(
            f"{table.where}: a run has scores for each {name!r}. Choose the one to compare: "
            f"{abridged(choices, 5, ', ')}. If they all measure the same, remove that column."
        )
    if "task" not in roles and column_key(name) in LIKELY_HEADINGS["task"]:
        return True
    turns = list(groupby(cell for cell in cells if cell in words))
    return "episode" not in roles and len(turns) > len(words)


def _tells_apart(name: str, column: Array, points: Collection[list[int]]) -> bool:
    """Whether a column shows that the rows of one point are no episodes.

    Along a curve, a number such as an episode's length may differ by chance. A setting takes the
    same values at nearly all steps. One point alone does not show which it is.
    """
    repeats = [column[rows] for rows in points if len(rows) > 1]
    varied: Counter[tuple[Cell, ...]] = Counter(
        tuple(sorted(cells, key=str)) for cells in repeats if len(set(cells)) > 1
    )
    if not varied:
        return False
    named = column_key(name) in RUN_HEADINGS or any(len(_words(cells)) > 1 for cells in repeats)
    return named or max(varied.values()) > 0.8 * len(points)


def _advice(
    table: LogTable, roles: Roles, names: list[str], counters: list[str], source: LogSource
) -> str:
    def joined(role: str, more: list[str]) -> str:
        columns = [*(table.header[index] for index in roles.get(role, [])), *more]
        return source.with_columns(**{role: "+".join(columns)})

    unnamed = [role for role in ("task", "step", "episode") if role not in roles]
    likely = likely_columns(unnamed, names)
    if not likely and counters and "step" in unnamed:
        likely = {"step": counters[0]}
    if likely:
        meaning = " and ".join(f"{name!r} is the {role}" for role, name in likely.items())
        advice = f"If {meaning}, add {source.with_columns(**likely)}."
    else:
        task = source.with_columns(task=names[0])
        advice = f"If one is the task, the step or the seed, say so, as with {task}."
    advice += f" To keep one of its values, add {source.with_where(names[0], 'VALUE')}."
    if "arm" in roles:
        advice += f" For an arm of each value, add {joined('arm', names[:1])}."
    if "episode" in likely and len(names) == 1:
        return advice
    return f"{advice} To average the rows as episodes, add {joined('episode', names)}."


def _check_without_steps(
    table: LogTable, roles: Roles, others: dict[int, str], runs: list[list[int]], source: LogSource
) -> None:
    """Episodes without a step are averaged, which is wrong for those of training."""
    episode = table.header[roles["episode"][0]] if "episode" in roles else None
    counters = (i for i, name in others.items() if _STEP.search(name))
    counter = next(
        (others[i] for i in counters if all(_rises(table.cells[r, i]) for r in runs)), None
    )
    as_step = source.with_columns(step=counter or episode or "COLUMN")
    if source.final:
        raise UserError(
            f"{table.where}: {source.option('final', source.final)} needs the step of each row. "
            f"Name the column that orders them, as with {as_step}."
        )
    is_said = "episode" in source.columns or source.by_question or source.header == ("episode",)
    if episode and not is_said and (counter or table.file.is_one_run):
        raise UserError(
            f"{table.where}: its episodes have no step. If they are those of training, add "
            f"{as_step} and {source.option('final', '10%')}. If they evaluate one policy, add "
            f"{source.with_columns(episode=episode)} to average them."
        )


def _rises(cells: Array) -> bool:
    """Whether these are whole numbers that count up."""
    texts = [str(cell).removesuffix(".0") for cell in cells]
    if not all(map(str.isdecimal, texts)):
        return False
    moves = np.diff(np.array(texts, dtype=float))
    return bool((moves >= 0).all() and (moves > 0).mean() > 0.5)


def check_no_totals(curves: Sequence[Curve], wide: bool) -> None:
    """A spreadsheet's row or column of totals is no run, and cannot be told from one for sure."""
    sizes = Counter(curve.run[0] for curve in curves)
    numbered = {curve.run[0] for curve in curves if re.search(r"\d", curve.run[1])}
    tasks = {curve.run[2] for curve in curves}
    for curve in curves:
        arm, seed, task = curve.run
        # An arm that has a curve or several runs may well be called `max`.
        lone = not seed or sizes[arm] == len(curve.values) == 1
        total = not seed and curve is curves[-1] and _is_total(curve, curves[:-1])
        # A word among numbers is a label, in whichever language.
        label = arm in numbered and bool(re.fullmatch(r"\D+", seed))
        suspects = {
            "seed": _is_summary(seed) or label,
            "task": _is_summary(task) and len(tasks) > 1,
            "arm": (_is_summary(arm) and (wide or lone)) or total,
        }
        for role in filter(suspects.get, curve.names):
            raise UserError(
                f"{curve.where[0]}: the {role} {curve.names[role]!r} looks like a summary of other "
                "scores. Remove it, or rename it if it is none."
            )


def _is_summary(name: str) -> bool:
    return name.casefold().strip(":.") in SUMMARIES


def _is_total(curve: Curve, others: Sequence[Curve]) -> bool:
    values = [other.values[-1] for other in others]
    return len(set(values)) > 1 and any(
        math.isclose(curve.values[-1], sum(values) / count, rel_tol=1e-4)
        for count in (1, len(values))
    )


def check_unlabelled_totals(curves: Sequence[Curve]) -> None:
    """Rows that are only counted can be told from a sum or a mean by their values alone."""
    rows: dict[str, list[Curve]] = defaultdict(list)
    for curve in curves:
        rows[curve.names["seed"]].append(curve)
    width = max(map(len, rows.values()))
    full = [row for row in rows.values() if len(row) == width]
    scores = np.array([[curve.values[-1] for curve in row] for row in full])
    # Rows of spreads may follow it.
    for index in range(max(2, len(full) - 3), len(full)):
        above = scores[:index]
        for name, summary in {"sum": above.sum(axis=0), "mean": above.mean(axis=0)}.items():
            if _is_no_chance(scores[index], summary, above):
                raise UserError(
                    f"{full[index][0].where[0]}: each score in this row is the {name} of those "
                    "above it. Remove the row. If it is a run, number the rows in a column `seed`."
                )


def _is_no_chance(row: Array, summary: Array, above: Array) -> bool:
    """Whether they agree in every digit, as a run's scores would less than once in 100 tables."""
    digits = next((n for n in range(4) if (row.round(n) == row).all()), 4)
    unit = 10.0**-digits
    chance = np.prod(unit / np.maximum(np.ptp(above, axis=0), unit))
    return bool(chance < 0.01 and (abs(row - summary) <= 0.501 * unit).all())
