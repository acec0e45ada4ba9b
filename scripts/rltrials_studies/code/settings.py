"""The settings that choose a task bank, and the recipe that builds it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from rltrials import Count, Natural, Recipe, Record, Settings, Share, Site, UserError, suggest
from rltrials_studies.code import humaneval
from rltrials_studies.code.bank import BankEntry, mutated, split, verified
from rltrials_studies.code.jsonl import read_jsonl
from rltrials_studies.code.obfuscation import obfuscated
from rltrials_studies.code.sandbox import Sandbox
from rltrials_studies.code.tasks import Task, read_bundled
from rltrials_studies.files import digest, file_sha256

Part = Literal["training", "held_out"]


class BankSettings(Settings):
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
    obfuscate: bool = False
    """Remove docstrings and replace names by letters, which makes bugs harder to find."""

    @field_validator("functions")
    @classmethod
    def _normalize_names(cls, given: str) -> str:
        return given.lower() if given.lower() in ("bundled", "humaneval") else given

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


class CodeTaskSettings(BankSettings):
    """What the environments that draw on a task bank have in common."""

    evaluation_only: ClassVar[tuple[str, ...]] = ("episodes_per_function", "leave_out")

    episodes_per_function: Count | None = None
    """Evaluate on this many episodes of every held-out function. Verdicts then cover other
    functions of the same kind, as well as other seeds."""
    leave_out: tuple[str, ...] = ()
    """With `episodes_per_function`: held-out functions that are not evaluated."""

    @model_validator(mode="after")
    def _leaves_out_held_out_functions(self) -> Self:
        if self.leave_out and not self.episodes_per_function:
            raise ValueError("`leave_out` needs `episodes_per_function`")
        held_out = self.bank.parts()["held_out"] if self.leave_out else []
        for name in self.leave_out:
            if name not in held_out:
                raise ValueError(
                    f"leave_out: {name!r} is no held-out function. {suggest(name, held_out)}"
                )
        return self

    def tasks(self) -> list[str]:
        return ["held_out"]

    def tasks_not_trained_on(self) -> list[str]:
        return self.tasks()

    def questions(self, task: str) -> list[str] | None:
        return self.evaluated_functions() if self.episodes_per_function else None

    def evaluated_functions(self, usable: Collection[str] | None = None) -> list[str]:
        """The function of each evaluation episode. Once the bank is built, all must be `usable`."""
        names = [name for name in self.bank.parts()["held_out"] if name not in self.leave_out]
        if usable is not None and (unusable := [name for name in names if name not in usable]):
            raise UserError(
                f"{len(unusable)} held-out function(s) have no bug that an episode could use. Set "
                f"`environment.leave_out: [{', '.join([*self.leave_out, *unusable])}]`."
            )
        return [name for name in names for _ in range(self.episodes_per_function or 0)]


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
        if self.obfuscate:
            placed = {f"{where}, obfuscated": obfuscated(task) for where, task in placed.items()}
        return [verified(sandbox, task, where) for where, task in placed.items()]


def _digest(*tasks: Task) -> str:
    return digest({task.name: task.to_json() for task in tasks}, length=64)


@cache
def _bundled_digest() -> str:
    return _digest(*read_bundled())
