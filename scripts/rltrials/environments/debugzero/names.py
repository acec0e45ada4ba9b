"""Which functions are held out. Metrics are named after them before the bank is built."""

from pathlib import Path

from rltrials.environments.code.bank import split
from rltrials.environments.code.bundled import read_bundled
from rltrials.environments.code.jsonl import read_jsonl
from rltrials.environments.code.settings import TaskBank
from rltrials.environments.code.tasks import Task

HUMANEVAL_TASKS = 164


def held_out_names(bank: TaskBank) -> list[str]:
    training, held_out = split(_named(bank.functions), bank.held_out, bank.split_seed)
    if bank.pilot:
        _, held_out = split(training, bank.held_out, bank.split_seed)
    return sorted(task.name for task in held_out)


def _named(functions: str) -> list[Task]:
    if functions == "bundled":
        return list(read_bundled())
    if functions == "humaneval":
        # Reading its cases takes a sandbox, and the split goes by name alone.
        return [Task(f"HumanEval/{n}", "", "", (), ()) for n in range(HUMANEVAL_TASKS)]
    return list(read_jsonl(Path(functions).expanduser()).values())
