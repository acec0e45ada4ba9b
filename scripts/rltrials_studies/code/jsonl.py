"""A user's own functions: one JSON object on each line."""

import ast
import json
import re
import textwrap
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from rltrials import Settings, UserError, read_settings
from rltrials_studies.code.tasks import Case, Task

MAX_BYTES = 16 * 2**20


class Line(Settings):
    name: str | None = None
    function: str | None = None
    code: Annotated[str, StringConstraints(strip_whitespace=False)]
    visible: Annotated[list[Any], Field(min_length=1)]
    hidden: Annotated[list[Any], Field(min_length=1)]


def read_jsonl(path: Path) -> dict[int, Task]:
    """The tasks by their line numbers."""
    if not path.is_file():
        raise UserError(
            f"functions: there is no file {path}. Give `bundled`, `humaneval`, or the path of a "
            "JSONL file from the folder that the workflow runs in."
        )
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES // 2**20} MiB. Use fewer functions.")
    try:
        return _parse(path, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@lru_cache(maxsize=4)  # Every run's hash asks for the contents.
def _parse(path: Path, text: str) -> dict[int, Task]:
    tasks: dict[int, Task] = {}
    first_seen: dict[tuple[str, str], int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            tasks[number] = task = _task(line)
            # A function that came twice could be both trained on and held out.
            for key in (("name", task.name), ("code", ast.dump(ast.parse(task.code)))):
                if first_seen.setdefault(key, number) != number:
                    raise ValueError(f"line {first_seen[key]} has the same {key[0]}. Keep one")
        except (ValueError, UserError, RecursionError) as error:
            raise UserError(f"{path}, line {number}: {error}") from None
    if len(tasks) < 2:
        raise UserError(f"{path} needs at least 2 functions: one to train on and one to hold out.")
    return tasks


def _task(text: str) -> Task:
    try:
        given = json.loads(text, object_pairs_hook=_each_key_once)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON ({error.msg}, column {error.colno}). Put one whole object on each line"
        ) from None
    if not isinstance(given, dict):
        raise ValueError("expected an object with `code`, `visible` and `hidden`, one on each line")
    line = read_settings(Line, given)
    code = textwrap.dedent(re.sub(r"\r\n?", "\n", line.code)).strip()
    function = _function(code, line.function)
    visible, hidden = (
        tuple(_case(case, function) for case in cases) for cases in (line.visible, line.hidden)
    )
    # Writing the cases out also finds any value that is not plain.
    if {case.text(function) for case in hidden} <= {case.text(function) for case in visible}:
        raise ValueError("every hidden case is also visible. Add one that is not")
    return Task(line.name or function, function, code, visible, hidden)


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is given twice")
    return dict(pairs)


def _function(code: str, wanted: str | None) -> str:
    try:
        names = [node.name for node in ast.parse(code).body if isinstance(node, ast.FunctionDef)]
    except SyntaxError as error:
        raise ValueError(f"`code` is not Python: {error.msg}, at its line {error.lineno}") from None
    if not names or (wanted and wanted not in names):
        raise ValueError(f"`code` must define {wanted or 'a function'} at its top level")
    return wanted or names[-1]


def _case(given: object, function: str) -> Case:
    if isinstance(given, str):
        return Case.parse(given, function)
    fields = given if isinstance(given, dict) else {}
    match {str(key).strip().lower(): value for key, value in fields.items()}:
        case {"args": list(arguments), "expected": expected, **others} if not others:
            return Case(tuple(arguments), expected)
    raise ValueError(
        f'the case {json.dumps(given):.80} must be like "{function}(1) == 2", '
        'or like {"args": [1], "expected": 2}'
    )
