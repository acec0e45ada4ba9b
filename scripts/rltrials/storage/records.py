"""The base of every JSON file that rltrials stores."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rltrials.errors import UserError
from rltrials.storage.files import is_settled, stamp, write_text

_read_ahead: dict[Path, tuple[list[int], Any]] = {}


class Fields(BaseModel):
    """A part of a record."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class Record(Fields):
    """One kind of JSON file, as a pydantic model. A change to its layout raises its `format`."""

    format: int = 1
    """The number of its layout, which the file holds."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raise a UserError if the file is damaged, or of a newer format."""
        ahead = _read_ahead.pop(path.absolute(), None) if _read_ahead else None
        if ahead and type(ahead[1]) is cls and ahead[0] == stamp(path):
            return ahead[1]
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            check_format(content, path, cls.model_fields["format"].default)
            cls._check(content)
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except ValueError as error:
            fault = str(error)
        raise UserError(f"{path} is damaged ({fault}). Restore it, or delete it.")

    def write(self, path: Path, exclude: Any = None) -> None:
        """The file is either whole or as it was, however the writer dies."""
        write_text(path, json_text(self._content(exclude)))

    @classmethod
    def _check(cls, content: dict[str, Any]) -> None:
        """Raise a ValueError if the file is not as it was written."""

    def _dump(self, exclude: Any) -> dict[str, Any]:
        return self.model_dump(exclude=exclude)

    def _content(self, exclude: Any) -> dict[str, Any]:
        return self._dump(exclude)


class HashedRecord(Record):
    """A file that verdicts rest on. It holds a hash of its content, and is refused if edited."""

    needs_hash: ClassVar[bool] = True
    sha256: str | None = None
    """None until it is written."""

    @classmethod
    def _check(cls, content: dict[str, Any]) -> None:
        if not content.get("sha256"):
            if cls.needs_hash:
                raise ValueError("its hash was taken out")
        elif content["sha256"] != hashed(content)["sha256"]:
            raise ValueError("it was changed after it was written, and no longer matches its hash")

    def _content(self, exclude: Any) -> dict[str, Any]:
        # As it will be read, since a later release's model would dump other keys.
        content = hashed(json.loads(json.dumps(self._dump(exclude))))
        self.sha256 = content["sha256"]
        return content


def hashed(content: dict[str, Any]) -> dict[str, Any]:
    """With the hash of all else under `sha256`."""
    rest = {key: value for key, value in content.items() if key != "sha256"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    return content | {"sha256": hashlib.sha256(text.encode()).hexdigest()}


def json_text(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=1, allow_nan=False, ensure_ascii=False) + "\n"


R = TypeVar("R", bound=Record)


def read_ahead(kind: type[R], path: Path) -> R | None:
    """Spare each process that is forked from this one its first reading of a large file."""
    with suppress(OSError, UserError):  # They meet the same fault.
        if is_settled(before := stamp(path)):
            _read_ahead[path.absolute()] = before, (record := kind.read(path))
            return record
    return None


@contextmanager
def job_output(path: Path, empty: R) -> Iterator[tuple[R, Callable[[], None]]]:
    """A job's output so far, and a function that saves it for the next attempt.

    `path` appears only when the block ends, since Snakemake takes it for finished work.
    """
    saved = saved_so_far(path, type(empty))
    record = saved.model_copy(deep=True) if saved else empty
    yield record, lambda: record.write(unfinished(path))
    if record != saved:
        record.write(unfinished(path))
    if record != saved or not path.exists():
        unfinished(path).replace(path)


def saved_so_far(path: Path, kind: type[R]) -> R | None:
    return next((kind.read(file) for file in (path, unfinished(path)) if file.exists()), None)


def unfinished(path: Path) -> Path:
    return path.with_name(f"unfinished-{path.name}")


def check_format(content: object, path: Path, newest: int) -> None:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UserError(f"{path} has no format number, so rltrials did not write it.")
    if content["format"] > newest:
        raise UserError(
            f"{path} has format {content['format']}, and this rltrials reads up to {newest}. "
            "Upgrade rltrials."
        )
