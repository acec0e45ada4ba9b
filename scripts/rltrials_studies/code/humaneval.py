"""HumanEval (Chen et al., 2021; MIT), read from the `human-eval` package, whose code is not run."""

import gzip
import json
import shlex
import sys
from importlib import metadata
from pathlib import Path

from rltrials import UserError
from rltrials_studies.code.sandbox import Limits, Sandbox
from rltrials_studies.code.tasks import Case, Task

VISIBLE = 2
# Its tests are programs, with loops and tolerances. They run once, on the reference, and the calls
# that they make and accept become the cases.
RECORDER = """
def record():
    from copy import deepcopy
    calls = []
    def candidate(*arguments):
        given = deepcopy(arguments)
        value = {function}(*arguments)
        calls.append((given, deepcopy(value)))
        return value
    check(candidate)
    return calls
"""


def data_file() -> Path:
    try:
        package = metadata.distribution("human-eval")
    except metadata.PackageNotFoundError:
        raise UserError(
            "`functions: humaneval` needs the human-eval package. Install it with "
            f"`{shlex.quote(sys.executable)} -m pip install human-eval`."
        ) from None
    return Path(str(package.locate_file("human_eval/data/HumanEval.jsonl.gz")))


def problems() -> list[dict[str, str]]:
    return [json.loads(line) for line in gzip.decompress(data_file().read_bytes()).splitlines()]


def as_task(sandbox: Sandbox, problem: dict[str, str]) -> Task:
    name, function = problem["task_id"], problem["entry_point"]
    code = problem["prompt"] + problem["canonical_solution"]
    program = "\n".join([code, problem["test"], RECORDER.format(function=function)])
    (recorded,) = sandbox.run(program, "record", [()], Limits(cpu_seconds=10)).outcomes
    if recorded.error:
        raise UserError(f"{name} fails its own tests ({recorded.error}). Reinstall human-eval.")
    distinct = {repr(call[0]): Case(*call) for call in recorded.value}
    cases = tuple(distinct.values())
    shown = min(VISIBLE, len(cases) // 2)
    return Task(name, function, code, cases[:shown], cases[shown:])
