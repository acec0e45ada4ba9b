"""The package's own functions. Each is followed by its cases, of which the first two are shown."""

import re
from functools import cache
from pathlib import Path

from rltrials.environments.code.tasks import Case, Task

VISIBLE = 2


@cache
def read_bundled() -> tuple[Task, ...]:
    files = sorted(Path(__file__).with_name("functions").glob("*.txt"))
    blocks = (block for file in files for block in _blocks(file.read_text(encoding="utf-8")))
    return tuple(map(_task, blocks))


def _blocks(text: str) -> list[str]:
    return re.split(r"^(?=def )", text, flags=re.MULTILINE)[1:]


def _task(block: str) -> Task:
    code, cases = block.strip().split("\n\n")
    name = code.removeprefix("def ").partition("(")[0]
    parsed = tuple(Case.parse(line, name) for line in cases.splitlines())
    return Task(name, name, code, parsed[:VISIBLE], parsed[VISIBLE:])
