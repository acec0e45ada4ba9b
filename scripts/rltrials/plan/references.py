"""Reference scores, by which each task's scores are normalised: (score - low) / (high - low)."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from rltrials.api.settings.base import normalize_key
from rltrials.api.user_code import beside_plan
from rltrials.errors import UserError, abridged, suggest
from rltrials.importers.files import LogFile
from rltrials.importers.formats import delimited, json_records
from rltrials.importers.source import LogSource
from rltrials.importers.tables.table import LogTable
from rltrials.plan.model import Plan

References = Mapping[str, tuple[float | str, float | str]]
"""By task, its low and its high score, each a number or the name of a baseline."""

BUNDLED = {"atari": Path(__file__).with_name("atari.csv")}
_COLUMNS = (("task", "game"), ("low", "random"), ("high", "human"))


class _Source(LogSource):
    """A file of reference scores takes no options, so its advice is to change the file."""

    def header_advice(self, names: list[str]) -> str:
        return "It needs a line that names its columns `task`, `low` and `high`."

    def decimal_advice(self) -> str:
        return "Write thousands without a mark, or give one of the numbers another decimal place."


class ReferenceTable:
    """A table with the columns `task`, `low` and `high`, in any form that one of scores has."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise UserError(
                f"Cannot read the reference scores in {path}, as there is no such file. Name a "
                f"table, or one of these: {', '.join(BUNDLED)}."
            )
        source = _Source(files=(str(path),), key="low")
        table = _read_table(LogFile(path), source)
        task, low, high = (table.find(*names) for names in _COLUMNS)
        if task is None or low is None or high is None:
            raise UserError(
                f"{table.where}: reference scores need the columns `task`, `low` and `high`, and "
                f"these are {abridged(table.header, 10, ', ')}. Rename them."
            )
        self._scores: dict[str, tuple[float, float]] = {}
        ends = (scores.tolist() for scores in table.numbers([low, high], source))
        for row in zip(table.places, table.texts([task]), *ends, strict=True):
            self._add(*row)

    def _add(self, where: str, task: str, low: float, high: float) -> None:
        if not (task and math.isfinite(low) and math.isfinite(high)):
            raise UserError(f"{where}: a row needs a task and two finite scores. Fix or remove it.")
        if low >= high:
            raise UserError(f"{where}: low ({low:g}) must be below high ({high:g}).")
        if self._scores.setdefault(task, (low, high)) != (low, high):
            raise UserError(f"{where}: {task} is listed twice, with other scores. Keep one row.")

    def find(self, *names: str) -> tuple[float, float]:
        """The row of the first of a task's names that has one. A row `pong` is for ALE/Pong-v5."""
        plain = {
            plain_task_name(task): row
            for task, row in self._scores.items()
            if not _VERSION.search(task)
        }
        for name in names:
            if row := self._scores.get(name) or plain.get(plain_task_name(name)):
                return row
        advice = suggest(names[0], self._scores)
        raise UserError(f"{self.path.name} has no reference scores for {names[0]}. {advice}")


def _read_table(file: LogFile, source: LogSource) -> LogTable:
    if file.name.endswith(json_records.SUFFIXES):
        return json_records.parse(file)
    parse = delimited.parse_markdown if file.name.endswith(delimited.MARKDOWN) else delimited.parse
    text = file.read_text()
    tables = (parse(file, text, key, source) for key in _COLUMNS[1])
    return max(tables, key=lambda table: table.find(*_COLUMNS[1]) is not None)


_VERSION = re.compile(r"(NoFrameskip|Deterministic)?-v\d+$")


def plain_task_name(name: str) -> str:
    """Without what papers leave out of an id, such as its version."""
    name = _VERSION.sub("", unicodedata.normalize("NFC", name))
    name = name.lower().removeprefix("ale/").removeprefix("atari")
    return re.sub(r"[\W_]", "", name)


def plan_references(plan: Plan, folder: Path) -> References:
    """Empty if the plan's scores stay raw."""
    source = plan.reference_scores
    if source and not plan.suite:
        raise UserError("reference_scores are for the tasks of a `suite`, and the plan has none.")
    file = source and (BUNDLED.get(source) or beside_plan(Path(source), folder))
    table = ReferenceTable(file) if file else None
    if not (table or any((task.low, task.high) != (None, None) for task in plan.suite.values())):
        return {}
    references = {}
    for name, task in plan.suite.items():
        low, high = task.low, task.high
        if table and None in (low, high):
            ids = [str(id) for key, id in task.environment.items() if normalize_key(key) == "id"]
            row = table.find(name, *ids)
            low, high = row[0] if low is None else low, row[1] if high is None else high
        if low is None or high is None:
            raise UserError(
                f"suite.{name}: give its `low` and `high`. Normalised and raw scores cannot be "
                "pooled, so every task needs both, or none has any."
            )
        _check(name, low, high, plan.baselines)
        references[name] = low, high
    return references


def _check(task: str, low: float | str, high: float | str, baselines: Collection[str]) -> None:
    for key, end in (("low", low), ("high", high)):
        if isinstance(end, str) and end not in baselines:
            raise UserError(
                f"suite.{task}.{key}: {end!r} is neither a number nor among the plan's "
                f"`baselines` ({', '.join(baselines) or 'none'})."
            )
    if low == high or (isinstance(low, float) and isinstance(high, float) and low > high):
        raise UserError(f"suite.{task}: low ({low}) must be below high ({high}).")


def require_ordered(task: str, low: float, high: float) -> None:
    """Once a baseline's score is known."""
    if not low < high:
        raise UserError(
            f"The scores on {task} cannot be normalised, since low ({low:g}) is not below high "
            f"({high:g}). Change them in the plan's `suite`; no run is trained again."
        )
