"""Whose score a row is: from its cells, from the name of its run, and from its file's path."""

from collections.abc import Mapping, Sequence

from rltrials.errors import UserError, listing
from rltrials.importers.curve import MissingNames
from rltrials.importers.patterns import EXAMPLE, match_names, propose_pattern
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import (
    RUN_HEADINGS,
    Cell,
    LogTable,
    Roles,
    column_key,
    positions,
    spell_names,
)

# Only ever offered in a message, and never assumed.
LIKELY_HEADINGS = {
    "arm": ("agent", "algorithm", "algo", "method", "expname", "model", "variant", "group"),
    "seed": ("randomseed", "config.seed", "trial", "replicate", "rep", "runid", "run", "id"),
}


def check_named(table: LogTable, roles: Roles, score: int, source: LogSource) -> None:
    """Refuse a table whose arms or seeds have no name. Adds the column of run names to `roles`."""
    others = table.others({score, *positions(roles)})
    runs = roles.get("run") or [i for i, name in others.items() if is_run_heading(name)][:1]
    if source.run_names:
        if not runs:
            raise UserError(
                f"{table.where}: no column holds the names of runs. "
                f"Name it with {source.with_columns(run='COLUMN')}."
            )
        roles["run"] = runs
    missing = unnamed(table, roles, source.run_names)
    if not missing:
        return
    headings = {column_key(name): name for name in others.values()}
    guess = {
        role: next((headings[key] for key in LIKELY_HEADINGS[role] if key in headings), "COLUMN")
        for role in missing
    }
    advice = [f"Add a column {' and a column '.join(f'`{role}`' for role in missing)}."]
    if others:
        columns = listing(list(others.values()), 20, ", ")
        advice = [f"If its columns ({columns}) do, add {source.with_columns(**guess)}."]
    if runs and "COLUMN" in guess.values():
        advice.insert(0, pattern_advice(table.read(runs)[1][runs[0]], missing, source))
    raise MissingNames(table.where, missing, advice)


def is_run_heading(name: str) -> bool:
    return column_key(name) in map(column_key, RUN_HEADINGS)


def unnamed(table: LogTable, roles: Roles, pattern: str | None) -> list[str]:
    named = {*roles, *table.file.names}
    return [r for r in ("arm", "seed") if r not in named and f"{{{r}}}" not in (pattern or "")]


def pattern_advice(runs: Sequence[Cell], missing: Sequence[str], source: LogSource) -> str:
    names = list(dict.fromkeys(map(str, runs)))
    if pattern := propose_pattern(names, missing):
        return f"If the names of the runs do, add {source.option('run_names', pattern)}."
    return (
        f"If the names of the runs ({listing(names, 3)}) do, give their pattern, in the form "
        f"{source.option('run_names', EXAMPLE)}."
    )


def row_names(
    table: LogTable,
    roles: Roles,
    places: Sequence[str],
    cells: Mapping[int, Sequence[Cell]],
    source: LogSource,
    pattern: str | None,
) -> dict[str, list[str]]:
    """Each row's arm, seed, task and episode, for those of them that the table decides."""
    names = {
        role: [" ".join(map(str, row)) for row in zip(*(cells[i] for i in indices), strict=True)]
        for role, indices in roles.items()
        if role != "step"
    }
    runs = names.pop("run", [])
    if pattern:
        names |= _from_pattern(table, pattern, runs, places, source)
    names = {role: spell_names(role, each, table.file.warnings) for role, each in names.items()}
    for role in table.file.names:
        if len(found := sorted(set(names.pop(role, ())) - {""})) > 1:
            column = table.header[roles[role][0]] if role in roles else ""
            episodes = f" If they number episodes, add {source.with_columns(episode=column)}."
            raise UserError(
                f"{table.where}: the path stands for one {role}, but the file holds several "
                f"({listing(found, 3)}). If the path is a pattern, write * for its {{{role}}}."
                + (episodes if column and role == "seed" else "")
            )
    if pattern:
        _check_distinct(runs, places, names)
    return names


def _from_pattern(
    table: LogTable, pattern: str, runs: Sequence[str], places: Sequence[str], source: LogSource
) -> dict[str, list[str]]:
    fields = {}
    for run in dict.fromkeys(runs):
        found = match_names(pattern, run, table.file.warnings)
        if found is None:
            raise UserError(
                f"{places[runs.index(run)]}: {run!r} does not fit "
                f"{source.option('run_names', pattern)}. Change the pattern, or remove the run."
            )
        fields[run] = found
    return {role: [fields[run][role] for run in runs] for role in fields[runs[0]]}


def _check_distinct(
    runs: Sequence[str], places: Sequence[str], names: Mapping[str, list[str]]
) -> None:
    first: dict[tuple[str, ...], str] = {}
    columns = [each for role, each in names.items() if role != "episode"]
    for where, run, *key in zip(places, runs, *columns, strict=True):
        if (other := first.setdefault(tuple(key), run)) != run:
            raise UserError(
                f"{where}: {other!r} and {run!r} have the same arm, task and seed. Remove the "
                "outdated one, or let {arm}, {task} or {seed} stand for the part that differs."
            )
