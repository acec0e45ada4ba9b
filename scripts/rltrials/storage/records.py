"""The base of every JSON file that rltrials stores."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rltrials.errors import UserError
from rltrials.storage.files import write_text


class Fields(BaseModel):
    """A part of a record."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class Record(Fields):
    """One kind of file.

    A kind whose layout changes raises the default of its own `format`, and migrates older files
    in a `model_validator(mode="before")`.
    """

    format: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            check_format(content, path, cls.model_fields["format"].default)
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except ValueError as error:
            fault = str(error)
        raise UserError(f"{path} is damaged ({fault}). Restore it, or delete it.")

    def write(self, path: Path, exclude: Any = None) -> None:
        content = self.model_dump(exclude=exclude)
        text = json.dumps(content, indent=1, allow_nan=False, ensure_ascii=False)
        write_text(path, text + "\n")


R = TypeVar("R", bound=Record)


@contextmanager
def job_output(path: Path, empty: R) -> Iterator[tuple[R, Callable[[], None]]]:
    """A job's output so far, and a function that saves it. `path` is written when the block ends.

    Snakemake deletes an output before it repeats a job, so what is saved goes to a hidden copy.
    """
    record = saved_so_far(path, type(empty)) or empty
    yield record, lambda: record.write(_hidden_copy(path))
    record.write(path)


def write_with_copy(record: Record, path: Path) -> None:
    record.write(_hidden_copy(path))
    record.write(path)


def saved_so_far(path: Path, kind: type[R]) -> R | None:
    return kind.read(copy) if (copy := _hidden_copy(path)).exists() else None


def _hidden_copy(path: Path) -> Path:
    return path.with_name(f".{path.stem}")


def check_format(content: object, path: Path, newest: int) -> None:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UserError(f"{path} has no format number, so rltrials did not write it.")
    if content["format"] > newest:
        raise UserError(
            f"{path} has format {content['format']}, and this rltrials reads up to {newest}. "
            "Upgrade rltrials."
        )
