"""The CSV exports of Weights & Biases: a chart's data, and the table of runs."""

import re

from rltrials.errors import UserError, listing
from rltrials.importers.curve import Curve, MissingKey, MissingNames
from rltrials.importers.source import LogSource
from rltrials.importers.tables.long import FAILED, to_curves
from rltrials.importers.tables.naming import pattern_advice, unnamed
from rltrials.importers.tables.table import LogTable, column_key
from rltrials.importers.tables.wide import melt

_RANGE = ("__MIN", "__MAX")


def is_chart(table: LogTable) -> bool:
    """After its x axis, a chart has `RUN - KEY`, `RUN - KEY__MIN` and `RUN - KEY__MAX`."""
    ranged = any(name.endswith(_RANGE) and " - " in name for name in table.header)
    return ranged and table.find("seed") is None


def read_chart(table: LogTable, source: LogSource) -> list[Curve]:
    series = {
        index: name.rpartition(" - ")
        for index, name in table.others(()).items()
        if " - " in name and not name.endswith(_RANGE)
    }
    runs = {
        i: run for i, (run, _, key) in series.items() if column_key(key) == column_key(source.key)
    }
    if not runs:
        raise MissingKey(table.where, source.key, (key for _, _, key in series.values()))
    axes = [index for index, name in table.others(()).items() if " - " not in name]
    if not axes or re.search(r"time\b(?!/)", table.header[axes[0]], re.I):
        raise UserError(f"{table.where}: the x axis is not a step. Export the chart over steps.")
    roles = {"step": axes[:1]}
    _check_points(table, runs)
    missing = unnamed(table, roles, source.run_names)
    if missing or (len(runs) > 1 and not source.run_names):
        missing = missing or ["seed"]
        advice = pattern_advice(list(runs.values()), missing, source)
        raise MissingNames(table.where, missing, [advice])
    # Every step at which any run logged has a row, so most cells may be blank.
    long, roles = melt(table, roles, runs, lambda row, column, cell: cell != "")
    return to_curves(long, roles, 0, source, source.run_names, sparse=False)


def _check_points(table: LogTable, runs: dict[int, str]) -> None:
    """Refuse a run with no points and a group of runs, and warn where W&B has averaged points."""
    where = {name: index for index, name in enumerate(table.header)}
    ranges = {i: [where.get(table.header[i] + end, i) for end in _RANGE] for i in runs}
    logged, averaged = set(), set()
    for _, cells in table.rows():
        logged |= {index for index in runs if cells[index] != ""}
        averaged |= {i for i, (low, high) in ranges.items() if cells[low] != cells[high]}
    if empty := [run for index, run in runs.items() if index not in logged]:
        raise UserError(
            f"{table.where}: there is no score for {listing(empty)}. "
            "Finish the run, or export the chart without it."
        )
    names = [runs[index] for index in sorted(averaged)]
    if groups := [name for name in names if ": " in name]:
        raise UserError(
            f"{table.where}: {groups[0]!r} is a mean over a group of runs, and the analysis needs "
            "each run. Turn off grouping in the chart, and export it again."
        )
    if names:
        table.file.warnings.append(
            f"In {table.file.path}, some points of {listing(names, 3)} are means that W&B took, "
            "as their __MIN and __MAX differ."
        )


def check_states(table: LogTable) -> None:
    """In the table of runs, a run that did not finish shows the last score that it logged."""
    if {"Name", "State"} <= {*table.header} and table.find(FAILED) is None:
        name, state = table.header.index("Name"), table.header.index("State")
        unfinished = {
            f"{cells[name]} ({cells[state]})": None
            for _, cells in table.rows()
            if str(cells[state]).lower() in ("crashed", "failed", "killed", "running")
        }
        if unfinished:
            raise UserError(
                f"{table.where}: these runs did not finish, so their scores are of an earlier "
                f"step: {listing(list(unfinished))}. Finish them, or add a column {FAILED} with 1 "
                "for each run that failed and 0 for each that got to its end."
            )
