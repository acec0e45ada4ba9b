"""Read a table by its layout: a row for each score, a column for each arm, or an export of W&B."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from rltrials.errors import UserError, abridged
from rltrials.importers.curve import Array, Curve, MissingKey, MissingNames
from rltrials.importers.number_parsing import is_number, is_word
from rltrials.importers.source import LogSource
from rltrials.importers.tables.ambiguity import check_unlabelled_totals
from rltrials.importers.tables.long import to_curves
from rltrials.importers.tables.naming import RUN_HEADINGS, check_named, pattern_advice
from rltrials.importers.tables.selection import select_rows
from rltrials.importers.tables.table import (
    HEADINGS,
    LogTable,
    Roles,
    column_key,
    plain_number,
    positions,
)
from rltrials.storage.runs import RUN_FAILED

ROW_HEADINGS = ("run", "trial", "index", "id", "#")
_RANGE = ("__MIN", "__MAX")


def read_table(table: LogTable, source: LogSource) -> list[Curve]:
    # A run's other logs lack the metric, and with it the columns to select by.
    is_other_log = table.file.is_one_run and not source.wide and table.find(source.key) is None
    if source.where and len(table.cells) and not is_other_log:
        table = select_rows(table, source)
        if not len(table.cells):
            return []
    ranged = any(name.endswith(_RANGE) and " - " in name for name in table.header)
    if ranged and table.find("seed") is None:
        return _read_chart(table, source)
    return _read_wide(table, source) if source.wide else _read_long(table, source)


def _read_long(table: LogTable, source: LogSource) -> list[Curve]:
    if table.find(source.key) is None:  # First, since a run's other logs lack its columns too.
        raise _missing_key(table, source)
    roles = table.roles(source)
    score = table.find(source.key, skip=positions(roles))
    if score is None:
        raise MissingKey(table.where, source.key, table.others(positions(roles)).values())
    if source.run_names and "run" not in roles:
        others = table.others({score, *positions(roles)})
        roles["run"] = [i for i, name in others.items() if column_key(name) in RUN_HEADINGS][:1]
        if not roles["run"]:
            raise UserError(
                f"{table.where}: no column holds the names of runs. "
                f"Name it with {source.with_columns(run='COLUMN')}."
            )
    check_named(table, roles, score, source)
    _check_states(table)
    sparse = table.file.is_by_logger or source.final is not None
    return to_curves(table, roles, score, source, sparse)


def _missing_key(table: LogTable, source: LogSource) -> MissingKey:
    others = table.others(
        {i for names in HEADINGS.values() if (i := table.find(*names)) is not None}
    )
    advice = ""
    if "arm" not in {**table.file.names, **source.columns} and table.find(*HEADINGS["arm"]) is None:
        advice = f"If each of these is an arm, add {source.option('wide', True)}."
    for index, name in others.items():
        if len(rows := table.cells[table.cells[:, index] == source.key]):
            numeric = [it for i, it in others.items() if is_number(str(rows[0, i]))]
            scores = source.option("key", numeric[0] if len(numeric) == 1 else "COLUMN")
            advice = (
                f"It is a value of the column {name!r}. Select those rows with "
                f"{source.with_where(name, source.key)}, and their scores with {scores}."
            )
    return MissingKey(table.where, source.key, others.values(), advice)


def _check_states(table: LogTable) -> None:
    """In W&B's table of runs, a run that did not finish shows the last score that it logged."""
    if {"Name", "State"} <= {*table.header} and table.find(RUN_FAILED) is None:
        runs = table.cells[:, [table.header.index("Name"), table.header.index("State")]]
        stopped = ("crashed", "failed", "killed", "running")
        if unfinished := {
            f"{run} ({state})" for run, state in runs if str(state).lower() in stopped
        }:
            raise UserError(
                f"{table.where}: these runs did not finish, so their scores are of an earlier "
                f"step: {abridged(sorted(unfinished))}. Finish them, or add a column {RUN_FAILED} "
                "with 1 for each run that failed and 0 for each that got to its end."
            )


def _read_wide(table: LogTable, source: LogSource) -> list[Curve]:
    pattern = source.run_names or "{arm}"
    roles = table.roles(source)
    if twice := [role for role in roles if f"{{{role}}}" in pattern]:
        raise UserError(
            f"{table.where}: the column {table.header[roles[twice[0]][0]]!r} names the {twice[0]}, "
            f"so the other columns cannot. Leave out {source.option('wide', True)}."
        )
    seeded = "seed" in roles or table.file.is_one_run or "{seed}" in pattern
    if not seeded and (label := table.find(*ROW_HEADINGS, skip=positions(roles))) is not None:
        roles["seed"] = [label]
    columns = table.others(positions(roles))
    if not columns:
        raise UserError(f"{table.where}: no column is left to hold an arm's scores. Add one.")
    for index, name in columns.items():
        if len(table.cells) and is_word(cell := str(table.cells[0, index])):
            raise UserError(
                f"{table.where}: the column {name!r} holds {cell[:40]!r}, which is no score. If it "
                f"names tasks, add {source.with_columns(task=name)}, and if it names runs, add "
                f"{source.with_columns(seed=name)}. Otherwise fix or remove it."
            )
    if unlabelled := not seeded and "seed" not in roles:
        table = table.with_column(_row_numbers(table, roles))
        roles["seed"] = [len(table.header) - 1]
    kept = np.full((len(table.cells), len(columns)), True)
    if not seeded and set(roles) == {"seed"}:
        # An arm with fewer runs has a shorter column. An empty one keeps a blank, to be refused.
        filled = table.cells[:, list(columns)] != ""
        kept[1:] = np.logical_or.accumulate(filled[::-1])[::-1][1:]
    source = source.model_copy(update={"run_names": pattern})
    curves = to_curves(*_melt(table, roles, columns, kept), 0, source, sparse=True)
    if unlabelled and set(roles) == {"seed"}:
        check_unlabelled_totals(curves)
    return curves


def _row_numbers(table: LogTable, roles: Roles) -> list[str]:
    """Seeds for a table that names none: the index that pandas writes, or else a count."""
    first = min(table.others())
    labels = list(map(plain_number, table.texts([first - 1]))) if first else []
    if labels[:1] in (["0"], ["1"]) and labels == [
        str(int(labels[0]) + i) for i in range(len(labels))
    ]:
        if not roles:
            return labels
    elif any(labels) and not {"task", "step"} & set(roles):
        raise UserError(
            f"{table.where}: the column with no heading holds {abridged(labels, 3, ', ')}, which "
            "does not count the rows. Give it the heading `seed`, `task` or `step`."
        )
    counters: dict[str, count[int]] = defaultdict(lambda: count(1))
    return [str(next(counters[key])) for key in table.texts(sorted(positions(roles)))]


def _read_chart(table: LogTable, source: LogSource) -> list[Curve]:
    """After its x axis, W&B's chart has `RUN - KEY`, `RUN - KEY__MIN` and `RUN - KEY__MAX`."""
    series = {
        index: name.rpartition(" - ")
        for index, name in table.others().items()
        if " - " in name and not name.endswith(_RANGE)
    }
    runs = {
        i: run for i, (run, _, key) in series.items() if column_key(key) == column_key(source.key)
    }
    if not runs:
        raise MissingKey(table.where, source.key, (key for _, _, key in series.values()))
    axes = [index for index, name in table.others().items() if " - " not in name]
    if not axes or re.search(r"time\b(?!/)", table.header[axes[0]], re.I):
        raise UserError(f"{table.where}: the x axis is not a step. Export the chart over steps.")
    _check_points(table, runs)
    if not source.run_names and (len(runs) > 1 or not table.file.is_one_run):
        raise MissingNames(table.where, ["arm", "seed"], pattern_advice([*runs.values()], source))
    # Every step at which any run logged has a row, so most cells may be blank.
    kept = table.cells[:, list(runs)] != ""
    return to_curves(*_melt(table, {"step": axes[:1]}, runs, kept), 0, source, sparse=False)


def _check_points(table: LogTable, runs: Mapping[int, str]) -> None:
    """Refuse a run with no points and a group of runs, and warn where W&B has averaged points."""
    columns = dict(zip(table.header, table.cells.T, strict=True))
    for index, run in runs.items():
        scores = table.cells[:, index]
        if (scores == "").all():
            raise UserError(
                f"{table.where}: there is no score for {run}. "
                "Finish the run, or export the chart without it."
            )
        low, high = (columns.get(table.header[index] + end, scores) for end in _RANGE)
        if (low == high).all():
            continue
        if ": " in run:
            raise UserError(
                f"{table.where}: {run!r} is a mean over a group of runs, and the analysis needs "
                "each run. Turn off grouping in the chart, and export it again."
            )
        table.file.warnings.append(
            f"In {table.file.path}, some points are means that W&B took, as their __MIN and __MAX "
            "differ."
        )


def _melt(
    table: LogTable, roles: Roles, runs: Mapping[int, str], kept: Array
) -> tuple[LogTable, Roles]:
    """A row for each `kept` cell of the runs' columns: its score, its run, and its row's keys."""
    if twice := [name for name, times in Counter(runs.values()).items() if times > 1]:
        raise UserError(f"{table.where}: two columns are named {twice[0]!r}. Rename or remove one.")
    keys = sorted(positions(roles))
    rows, columns = np.nonzero(kept)
    table.file.check_rows(len(rows))
    names = np.array(list(runs.values()), dtype=object)[columns]
    long = replace(
        table,
        header=["", "", *(table.header[index] for index in keys)],
        places=table.places[rows] + ", column " + names,
        cells=np.column_stack(
            [table.cells[:, list(runs)][kept], names, table.cells[:, keys][rows]]
        ),
    )
    moved = {role: [2 + keys.index(index) for index in indices] for role, indices in roles.items()}
    return long, moved | {"run": [1]}
