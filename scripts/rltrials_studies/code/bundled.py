"""The package's own functions. Each is followed by its cases, of which the first two are shown."""

import re
from functools import cache
from pathlib import Path

from rltrials_studies.code.tasks import Case, Task

VISIBLE = 2


@cache
def read_bundled() -> tuple[Task, ...]:
    tasks = []
    for file in sorted(Path(__file__).with_name("functions").glob("*.txt")):
        for block in re.split(r"(?m)^(?=def )", file.read_text(encoding="utf-8"))[1:]:
            code, lines = block.strip().split("\n\n")
            name = code.removeprefix("def ").partition("(")[0]
            cases = tuple(Case.parse(line, name) for line in lines.splitlines())
            tasks.append(Task(name, name, code, cases[:VISIBLE], cases[VISIBLE:]))
    return tuple(tasks)
