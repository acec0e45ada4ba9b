"""A table with a column for each arm, or for each run."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from rltrials.errors import UserError, listing
from rltrials.importers.curve import Curve, MissingNames
from rltrials.importers.number_parsing import is_word
from rltrials.importers.source import LogSource
from rltrials.importers.tables.long import to_curves
from rltrials.importers.tables.naming import unnamed
from rltrials.importers.tables.table import Cell, LogTable, Roles, Row, plain_number, positions
from rltrials.importers.tables.totals import is_label

ROW_HEADINGS = ("run", "trial", "index", "id", "#")


def read(table: LogTable, source: LogSource) -> list[Curve]:
    pattern = source.run_names or "{arm}"
    roles = table.roles(source)
    if twice := [role for role in roles if f"{{{role}}}" in pattern]:
        raise UserError(
            f"{table.where}: the column {table.header[roles[twice[0]][0]]!r} names the {twice[0]}, "
            f"so the other columns cannot. Leave out {source.option('wide', True)}."
        )
    seeded = "seed" in {*roles, *table.file.names} or "{seed}" in pattern
    if not seeded and (label := table.find(*ROW_HEADINGS, skip=positions(roles))) is not None:
        roles["seed"] = [label]
    columns = table.others(positions(roles))
    _check_columns(table, columns, source)
    if not seeded:
        table = _with_seeds(table, roles)
    if missing := unnamed(table, roles, pattern):
        raise MissingNames(table.where, missing)
    # Where rows are just counted, an arm with fewer runs has a shorter column.
    ends = _ends(table, columns) if not seeded and set(roles) == {"seed"} else None
    long, roles = melt(table, roles, columns, lambda row, index, _: not ends or row < ends[index])
    curves = to_curves(long, roles, 0, source, pattern, sparse=True)
    if tasks := sorted({curve.run[2] for curve in curves if is_label(curve.run[2])}):
        raise UserError(
            f"{table.where}: {tasks[0]!r} is named like a summary of the tasks. Remove it, or "
            "rename it if it is a task."
        )
    if arms := sorted({curve.run[0] for curve in curves if is_label(curve.run[0])}):
        table.file.warnings.append(
            f"{table.where}: {listing(arms)} counted as any other arm. "
            "If that is a summary of the others, remove it."
        )
    return curves


def melt(
    table: LogTable,
    roles: Roles,
    columns: Mapping[int, str],
    keep: Callable[[int, int, Cell], bool],
) -> tuple[LogTable, Roles]:
    """A row for each cell of `columns`: its score, its column's name, and the keys of its row.

    `keep` is given a cell's row, its column and the cell.
    """
    if twice := [name for name, count in Counter(columns.values()).items() if count > 1]:
        raise UserError(f"{table.where}: two columns are named {twice[0]!r}. Rename or remove one.")
    keys = sorted(positions(roles))

    def rows() -> Iterator[Row]:
        for row, (where, cells) in enumerate(table.rows()):
            for index, name in columns.items():
                if keep(row, index, cells[index]):
                    yield f"{where}, column {name}", [cells[index], name, *(cells[k] for k in keys)]

    moved = {role: [2 + keys.index(index) for index in indices] for role, indices in roles.items()}
    header = ["", "", *(table.header[index] for index in keys)]
    return replace(table, header=header, rows=rows), moved | {"run": [1]}


def _check_columns(table: LogTable, columns: Mapping[int, str], source: LogSource) -> None:
    if not columns:
        raise UserError(f"{table.where}: no column is left to hold an arm's scores. Add one.")
    _, first = next(table.rows(), ("", [""] * len(table.header)))
    for index, name in columns.items():
        cell = str(first[index])
        if is_word(cell):
            raise UserError(
                f"{table.where}: the column {name!r} holds {cell[:40]!r}, which is no score. If it "
                f"names tasks, add {source.with_columns(task=name)}, and if it names runs, add "
                f"{source.with_columns(seed=name)}. Otherwise fix or remove it."
            )


def _with_seeds(table: LogTable, roles: Roles) -> LogTable:
    """Give `roles` a seed: a first column that has no heading, or else a count of the rows."""
    first = min(table.others(()))
    if "seed" not in roles and first > 0 and not {"task", "step"} & set(roles):
        labels = [plain_number(str(cell)) for cell in table.read([first - 1])[1][first - 1]]
        if any(labels):
            roles["seed"] = [first - 1]
            runs = [label for label in labels if not is_label(label)]
            if not any(runs == [str(start + i) for i in range(len(runs))] for start in (0, 1)):
                raise UserError(
                    f"{table.where}: the column with no heading holds {listing(runs, 3, ', ')}. "
                    "Give it the heading `seed`, `task` or `step`."
                )
    if "seed" in roles:
        return table
    keys, width = sorted(positions(roles)), len(table.header)
    roles["seed"] = [width]

    def rows() -> Iterator[Row]:
        counts: Counter[tuple[Cell, ...]] = Counter()
        for where, cells in table.rows():
            counts[key := tuple(cells[index] for index in keys)] += 1
            yield where, [*[*cells, *[""] * width][:width], counts[key]]

    return replace(table, header=[*table.header, "seed"], rows=rows)


def _ends(table: LogTable, columns: Mapping[int, str]) -> dict[int, int]:
    """How many rows each column fills. An empty one keeps a blank, which the analysis refuses."""
    return {
        index: max((row + 1 for row, cell in enumerate(cells) if cell != ""), default=1)
        for index, cells in table.read(columns)[1].items()
    }
