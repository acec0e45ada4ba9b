"""Whose score a row is: from its cells, from the name of its run, and from its file's path."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rltrials.errors import UserError, abridged
from rltrials.importers.curve import MissingNames
from rltrials.importers.patterns import EXAMPLE, match_names
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import LogTable, Roles, column_key, plain_number, positions
from rltrials.storage.escaping import unescape_cell

RUN_HEADINGS = ("name", "runname", "run")
# Only ever offered in a message, and never assumed.
LIKELY_HEADINGS = {
    "arm": ("agent", "algorithm", "algo", "method", "expname", "model", "variant", "group"),
    "seed": ("randomseed", "config.seed", "trial", "replicate", "rep", "runid", "run", "id"),
    "task": ("env", "envid", "envname", "environment", "game", "taskname", "dataset", "benchmark"),
    "step": ("globalstep", "timestep", "timesteps", "frame", "frames", "iteration", "epoch"),
    "episode": ("docid", "questionid", "problemid", "sampleid", "episodeid"),
}


def likely_columns(roles: Iterable[str], headings: Iterable[str]) -> dict[str, str]:
    """For each role, a column whose heading suggests it, if there is one."""
    keys = {column_key(name): name for name in headings}
    return {role: keys[key] for role in roles for key in LIKELY_HEADINGS[role][::-1] if key in keys}


def check_named(table: LogTable, roles: Roles, score: int, source: LogSource) -> None:
    """Refuse a table whose arms or seeds have no name."""
    named = {*roles, *table.file.names, *(["seed"] if source.by_question else [])}
    missing = [
        r for r in ("arm", "seed") if r not in named and f"{{{r}}}" not in (source.run_names or "")
    ]
    if not missing:
        return
    others = table.others({score, *positions(roles)})
    advice = f"Add a column {' and a column '.join(f'`{role}`' for role in missing)}. "
    if headings := list(others.values()):
        option = source.with_columns(
            **dict.fromkeys(missing, "COLUMN") | likely_columns(missing, headings)
        )
        advice = f"If its columns ({abridged(headings, 20, ', ')}) do, add {option}. "
    if missing == ["seed"] and (likely := likely_columns(["episode"], headings)):
        option = source.with_columns(question=likely["episode"])
        advice += f"If these are fixed models' scores on each question, add {option}. "
    if runs := roles.get("run") or [
        i for i, name in others.items() if column_key(name) in RUN_HEADINGS
    ]:
        advice += pattern_advice(table.texts(runs[:1]), source)
    raise MissingNames(table.where, missing, advice)


def pattern_advice(runs: Sequence[str], source: LogSource) -> str:
    return (
        f"If the names of the runs ({abridged(list(dict.fromkeys(runs)), 3)}) do, give their "
        f"pattern, in the form {source.option('run_names', EXAMPLE)}. "
    )


def row_names(table: LogTable, roles: Roles, source: LogSource) -> dict[str, list[str]]:
    """Each row's arm, seed, task and episode, for those of them that the table decides."""
    names = {role: table.texts(columns) for role, columns in roles.items() if role != "step"}
    runs = names.pop("run", [])
    if source.run_names:
        fields = {run: match_names(source.run_names, run) or {} for run in dict.fromkeys(runs)}
        if unfit := [run for run, found in fields.items() if not found]:
            raise UserError(
                f"{table.places[runs.index(unfit[0])]}: {unfit[0]!r} does not fit "
                f"{source.option('run_names', source.run_names)}. Change the pattern, or remove "
                "the run."
            )
        names |= {role: [fields[run][role] for run in runs] for role in fields[runs[0]]}
    names = {role: _spelled(role, each, table.file.warnings) for role, each in names.items()}
    for role in table.file.names:
        if len(found := sorted(set(names.pop(role, ())) - {""})) > 1:
            column = table.header[roles[role][0]] if role in roles else ""
            episodes = f" If they number episodes, add {source.with_columns(episode=column)}."
            raise UserError(
                f"{table.where}: the path stands for one {role}, but the file holds several "
                f"({abridged(found, 3)}). If the path is a pattern, write * for its {{{role}}}."
                + (episodes if column and role == "seed" else "")
            )
    if runs:
        _check_distinct(table, runs, names)
    return names


def _spelled(role: str, cells: Sequence[str], warnings: list[str]) -> list[str]:
    """One spelling for each name: `ppo` joins a more frequent `PPO`."""
    counts = Counter(cells)
    spellings: dict[str, str] = {}
    chosen = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        name = plain_number(cell) if role in ("seed", "episode") else cell
        name = " ".join(unicodedata.normalize("NFC", unescape_cell(name)).split())
        chosen[cell] = spellings.setdefault(name.casefold(), name)
        if chosen[cell] != name:
            warnings.append(f"The {role} {name!r} was read as {chosen[cell]!r}.")
    return [chosen[cell] for cell in cells]


def _check_distinct(table: LogTable, runs: Sequence[str], names: Mapping[str, list[str]]) -> None:
    first: dict[tuple[str, ...], str] = {}
    columns = [each for role, each in names.items() if role != "episode"]
    for where, run, *key in zip(table.places, runs, *columns, strict=True):
        if (other := first.setdefault(tuple(key), run)) != run:
            raise UserError(
                f"{where}: {other!r} and {run!r} have the same arm, task and seed. Remove the "
                "outdated one, or let {arm}, {task} or {seed} stand for the part that differs."
            )
