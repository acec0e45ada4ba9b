"""Reference scores, by which each task's scores are normalised: (score - low) / (high - low)."""

import csv
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from rltrials.api.settings.base import normalize_key
from rltrials.api.user_code import beside_plan
from rltrials.errors import UserError, suggest
from rltrials.plan.model import Plan

References = Mapping[str, tuple[float | str, float | str]]
"""By task, its low and its high score, each a number or the name of a baseline."""

BUNDLED = {"atari": Path(__file__).with_name("atari.csv")}
_COLUMNS = (("task", "game"), ("low", "random"), ("high", "human"))


class ReferenceTable:
    """A CSV file with the columns `task`, `low` and `high`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._scores: dict[str, tuple[float, float]] = {}
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise UserError(
                f"Cannot read the reference scores in {path} ({error}). Name a CSV file in UTF-8, "
                f"or one of these: {', '.join(BUNDLED)}."
            ) from None
        rows = (
            (number, [cell.strip() for cell in row])
            for number, row in enumerate(csv.reader(lines, skipinitialspace=True), start=1)
            if "".join(row).strip() and not row[0].startswith("#")
        )
        header = list(map(normalize_key, next(rows, (0, []))[1]))
        columns = [header.index(name) for names in _COLUMNS for name in names if name in header]
        if len(columns) != len(_COLUMNS):
            raise UserError(
                f"{path} must begin with the line `task,low,high`, with commas between its cells."
            )
        for number, row in rows:
            if len(row) != len(header):
                raise UserError(
                    f"{path}, line {number}: {len(row)} cells, but the header has {len(header)}. "
                    "Write numbers like 7127.7."
                )
            self._add(f"{path}, line {number}", *(row[column] for column in columns))

    def _add(self, where: str, task: str, *cells: str) -> None:
        try:
            low, high = map(float, cells)
        except ValueError:
            raise UserError(f"{where}: {' or '.join(cells)} is no number like 7127.7.") from None
        if not -math.inf < low < high < math.inf:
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


_VERSION = re.compile(r"(NoFrameskip|Deterministic)?-v\d+$")


def plain_task_name(name: str) -> str:
    """Without what papers leave out of an id, such as its version."""
    name = _VERSION.sub("", name).lower().removeprefix("ale/").removeprefix("atari")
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
