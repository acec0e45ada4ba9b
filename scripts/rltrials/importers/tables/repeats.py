"""Rows that repeat a run and a step are episodes, unless an unused column says otherwise.

A column such as `length` differs between episodes too, but by chance. One that holds steps or
tasks has the same values in every run, or counts upwards.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations, islice, pairwise
from statistics import median

from rltrials.errors import UserError, listing
from rltrials.importers.curve import Array
from rltrials.importers.number_parsing import is_word
from rltrials.importers.source import LogSource
from rltrials.importers.tables.naming import is_run_heading
from rltrials.importers.tables.table import LogTable, Roles, column_key, positions

SAMPLED_GROUPS = 20
SAMPLED_RUNS = 3
MAX_COMBINED_COLUMNS = 8
# Words under these headings say what a row measures, or on which task.
_MEASURES = ("metric", "measure", "tag", "key", "variable", "filter", "split", "mode", "phase")
_TASKS = ("env", "envid", "envname", "environment", "game", "taskname", "dataset", "benchmark")
_STEP = re.compile(r"step|frame|iter|epoch|update|interaction", re.I)
_ITEM = re.compile(r"(doc|question|problem|prompt|sample|example|item|episode)(id|idx|index)?")

Groups = Sequence[Sequence[int]]
"""Sets of rows, each in the order of the file."""
Column = Mapping[int, str]
"""The cells of the sampled rows."""


def check_repeats(
    table: LogTable,
    roles: Roles,
    score: int,
    runs: Groups,
    steps: Array,
    episodes: Sequence[str] | None,
    source: LogSource,
) -> None:
    runs = [rows for rows in runs if len(rows) > 1]
    if not runs:
        return
    columns: Mapping[str, Column] = {}
    sampled = runs[:SAMPLED_RUNS]
    if others := table.others({score, *positions(roles)}):
        groups = list(islice(_repeated(runs, steps, episodes), SAMPLED_GROUPS))
        places, columns = _sample(table, others, {*chain(*groups, *sampled)})
        _check_one_measure(table, columns, sampled)
        if groups and (names := _telling_columns(columns, groups, "step" in roles)):
            first, second = (places[row] for row in groups[0][:2])
            raise UserError(
                f"{second} has the same run and step as {first}, but the rows differ in "
                f"{' and '.join(map(repr, names))}. {_advice(table, names, columns, roles, source)}"
            )
        for name, column in columns.items():
            if "task" not in roles and _splits_runs(name, column, sampled):
                raise UserError(
                    f"{table.where}: the column {name!r} differs within a run. "
                    f"{_advice(table, [name], columns, roles, source)}"
                )
    if "step" not in roles:
        counters = [n for n in columns if _STEP.search(n) and _counts_up(columns[n], sampled)]
        counter = next((n for n in counters if _share([columns[n]], sampled) > 0.5), None)
        _check_without_steps(table, roles, counter, source)


def is_measure(name: str) -> bool:
    return column_key(name).removesuffix("name") in _MEASURES


def _check_one_measure(table: LogTable, columns: Mapping[str, Column], runs: Groups) -> None:
    """Neither as episodes nor as tasks may different measures be averaged."""
    for name, column in columns.items():
        words = max(({column[row] for row in rows} - {""} for rows in runs), key=len)
        if is_measure(name) and len(words) > 1 and _is_text(column):
            raise UserError(
                f"{table.where}: a run has scores for each {name!r} "
                f"({listing(sorted(words), 5, ', ')}). Keep only the rows of the one to compare. "
                "If they all measure the same, remove that column."
            )


def _check_without_steps(
    table: LogTable, roles: Roles, counter: str | None, source: LogSource
) -> None:
    """`counter` is an unused column that seems to hold the steps."""
    episode = table.header[roles["episode"][0]] if "episode" in roles else None
    as_step = source.with_columns(step=counter or episode or "COLUMN")
    if source.final:
        raise UserError(
            f"{table.where}: {source.option('final', source.final)} needs the step of each row. "
            f"Name the column that orders them, as with {as_step}."
        )
    if episode and "episode" not in source.columns and (counter or "seed" in table.file.names):
        raise UserError(
            f"{table.where}: its episodes have no step. If they are those of training, add "
            f"{as_step} and {source.option('final', '10%')}. If they evaluate one policy, add "
            f"{source.with_columns(episode=episode)} to average them."
        )


def _repeated(runs: Groups, steps: Array, episodes: Sequence[str] | None) -> Iterator[list[int]]:
    for rows in runs:
        groups = defaultdict(list)
        for row, step in zip(rows, steps[rows].tolist(), strict=True):
            groups[step, episodes and episodes[row]].append(row)
        yield from (group for group in groups.values() if len(group) > 1)


def _sample(
    table: LogTable, others: Mapping[int, str], rows: set[int]
) -> tuple[Column, dict[str, Column]]:
    sample = {i: row for i, row in enumerate(islice(table.rows(), max(rows) + 1)) if i in rows}
    return {i: where for i, (where, _) in sample.items()}, {
        name: {i: str(cells[index]) for i, (_, cells) in sample.items()}
        for index, name in others.items()
    }


def _telling_columns(columns: Mapping[str, Column], groups: Groups, stepped: bool) -> Sequence[str]:
    """The fewest columns that tell the rows of each group apart, and not by chance."""
    varied = {name: column for name, column in columns.items() if _share([column], groups) > 0}
    for name, column in varied.items():
        named = is_run_heading(name) or (not stepped and _counts_up(column, groups))
        if named and _share([column], groups) > 0.8:
            return [name]
    recurring = [name for name, column in varied.items() if _recurs([column], groups)]
    for size in (1, 2, 3):
        for names in combinations(recurring[:MAX_COMBINED_COLUMNS], size):
            chosen = [columns[name] for name in names]
            if _share(chosen, groups) > 0.8 and _recurs(chosen, groups):
                return names
    return []


def _distinct(columns: Sequence[Column], groups: Groups) -> list[set[tuple[str, ...]]]:
    return [{tuple(column[row] for column in columns) for row in rows} for rows in groups]


def _share(columns: Sequence[Column], groups: Groups) -> float:
    """The share of the repeats that these columns tell from the other rows of their group."""
    told = sum(len(values) - 1 for values in _distinct(columns, groups))
    return told / sum(len(rows) - 1 for rows in groups)


def _recurs(columns: Sequence[Column], groups: Groups) -> bool:
    """A typical group has nearly all the values that any has. One group alone shows nothing."""
    values = _distinct(columns, groups)
    comparable = len(groups) > 1 or all(map(_is_text, columns))
    return comparable and median(map(len, values)) >= 0.8 * len(set().union(*values))


def _counts_up(column: Column, groups: Groups) -> bool:
    """Whole numbers that rise within each group, and are not just the numbers of the rows."""
    cells = {row: column[row].removesuffix(".0") for rows in groups for row in rows}
    if not all(cell.isdecimal() and len(cell) < 20 for cell in cells.values()):
        return False
    rising = all(int(cells[a]) <= int(cells[b]) for rows in groups for a, b in pairwise(rows))
    return rising and (len(groups) == 1 or len({int(c) - row for row, c in cells.items()}) > 1)


def _is_text(column: Column) -> bool:
    return any(map(is_word, set(column.values())))


def _splits_runs(name: str, column: Column, runs: Groups) -> bool:
    """A few words that name tasks or take turns. Others, such as an outcome, differ by chance."""
    for words in ([column[row] for row in rows if column[row]] for rows in runs):
        count = len(set(words))
        turns = len(words) >= 4 * count and words[count:] == words[:-count]
        if count > 1 and (turns or column_key(name) in _TASKS) and _is_text(column):
            return True
    return False


def _advice(
    table: LogTable,
    names: Sequence[str],
    columns: Mapping[str, Column],
    roles: Roles,
    source: LogSource,
) -> str:
    guess: dict[str, str] = {}
    for name in names:
        text = _is_text(columns[name])
        whole = all(cell.removesuffix(".0").isdecimal() for cell in columns[name].values())
        item = _ITEM.fullmatch(column_key(name))
        fitting = [] if item else ["task"] if text else ["step"] if whole else []
        free = [role for role in fitting if role not in {*roles, *guess}]
        role = "seed" if is_run_heading(name) else free[0] if free else "episode"
        guess[role] = f"{guess[role]}+{name}" if role in guess else name
    meaning = " and ".join(f"{name!r} is the {role}" for role, name in guess.items())
    advice = [f"If {meaning}, add {source.with_columns(**guess)}."]
    joined = "+".join(names)
    if "arm" in roles:
        arm = "+".join([*(table.header[index] for index in roles["arm"]), joined])
        advice.append(f"For an arm of each value, add {source.with_columns(arm=arm)}.")
    if "episode" not in {*roles, *guess}:
        advice.append(f"To average the rows, add {source.with_columns(episode=joined)}.")
    return " ".join(advice)
