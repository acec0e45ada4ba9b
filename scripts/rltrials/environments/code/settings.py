"""The settings that choose a task bank, and the recipe that builds it."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from rltrials.api.component import Hashed, Recipe, Site
from rltrials.environments.code import humaneval
from rltrials.environments.code.bank import BankEntry, mutated, split, verified
from rltrials.environments.code.bundled import read_bundled
from rltrials.environments.code.jsonl import read_jsonl
from rltrials.environments.code.sandbox import Sandbox
from rltrials.environments.code.tasks import Task
from rltrials.errors import UserError
from rltrials.settings.base import digest, normalize_key
from rltrials.settings.types import Natural, Share
from rltrials.storage.files import file_sha256
from rltrials.storage.records import Record

Part = Literal["training", "held_out"]


class BankSettings(Hashed):
    """Settings whose hash takes in what the functions are, and not where they lie."""

    unhashed: ClassVar[tuple[str, ...]] = ("functions",)

    functions: str = "bundled"
    """`bundled`, `humaneval`, or the path of a JSONL file."""
    held_out: Annotated[Share, Field(gt=0, lt=1)] = 0.33
    """The share of functions that is kept for evaluation."""
    split_seed: Natural = 0
    """Decides which functions those are."""
    pilot: bool = False
    """For tuning: drop the held-out functions, and split the training functions again."""

    @field_validator("functions")
    @classmethod
    def _normalize_names(cls, given: str) -> str:
        return normalize_key(given) if normalize_key(given) in ("bundled", "humaneval") else given

    @property
    def bank(self) -> TaskBank:
        return TaskBank(**self.bank_settings())

    def bank_settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(BankSettings.model_fields))

    def sources(self) -> dict[str, str]:
        if self.functions == "humaneval":
            return {"functions": file_sha256(humaneval.data_file())}
        if self.functions == "bundled":
            return {"functions": _bundled_digest()}
        return {"functions": _digest(*read_jsonl(Path(self.functions).expanduser()).values())}


class BankRecord(Record):
    parts: dict[Part, list[BankEntry]]


class TaskBank(BankSettings, Recipe):
    name: ClassVar[str] = "task-bank"

    def check(self, site: Site) -> None:
        if not (site.folder(self) / "bank.json").exists():
            Sandbox().close()

    def build(self, site: Site) -> dict[str, str]:
        with Sandbox() as sandbox:
            parts = self.assemble(sandbox)
        BankRecord(parts=parts).write(site.folder(self) / "bank.json")
        return {**self.sources(), "sandbox": sandbox.protection}

    def load(self, site: Site, part: Part) -> list[BankEntry]:
        path = site.folder(self) / "bank.json"
        if not path.is_file():
            raise UserError(f"The task bank {path} is missing. Run the workflow to make it.")
        return BankRecord.read(path).parts[part]

    def assemble(self, sandbox: Sandbox) -> dict[Part, list[BankEntry]]:
        tasks = {task.name: task for task in self.tasks(sandbox)}
        return {
            part: [mutated(sandbox, tasks[name]) for name in names]
            for part, names in self.parts().items()
        }

    def parts(self) -> dict[Part, list[str]]:
        """The names of each part's functions, which are known before the bank is built."""
        if self.functions == "bundled":
            names = [task.name for task in read_bundled()]
        elif self.functions == "humaneval":
            names = [problem["task_id"] for problem in humaneval.problems()]
        else:
            names = [task.name for task in read_jsonl(Path(self.functions).expanduser()).values()]
        training, held_out = split(names, self.held_out, self.split_seed)
        if self.pilot:
            if len(training) < 2:
                raise UserError("pilot needs at least 2 training functions. Add functions.")
            training, held_out = split(training, self.held_out, self.split_seed)
        return {"training": training, "held_out": held_out}

    def tasks(self, sandbox: Sandbox) -> list[Task]:
        """All of the functions, each seen to pass its own cases."""
        if self.functions == "bundled":
            placed = {task.name: task for task in read_bundled()}
        elif self.functions == "humaneval":
            placed = {it["task_id"]: humaneval.as_task(sandbox, it) for it in humaneval.problems()}
        else:
            path = Path(self.functions).expanduser()
            placed = {f"{path}, line {line}": task for line, task in read_jsonl(path).items()}
        return [verified(sandbox, task, where) for where, task in placed.items()]


def _digest(*tasks: Task) -> str:
    return digest({task.name: task.to_json() for task in tasks}, length=64)


@cache
def _bundled_digest() -> str:
    return _digest(*read_bundled())
