"""The types of settings: numbers, names and options."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_NUMBER = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?([kKMB]?)", re.I)
_SCALES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


class PointedFloat(float):
    """A number written like `10.000`, which as a count is ten thousand to much of the world."""


def thousands_fault(written: str) -> str:
    whole = written.partition(".")[0]
    return f"{written} could mean {whole} or {whole} thousand; write {whole} or {whole}_000"


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,79}", name):
        raise ValueError(f"{name!r} names a folder, so use letters, digits and _ . + - only")
    return name


def as_list(value: object) -> object:
    """Take one value for a list, and `a,b` as `--config` sends it."""
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


def without_duplicates(items: Iterable[Any]) -> Any:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{item!r} is a duplicate: list it once")
    return items


def number_meant(value: object) -> Any:
    """Read `1e-4`, `10_000` and `10M` as the number meant; `--config` sends them as text."""
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(value).lower()}")
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?\d+(,\d+)+(e[-+]?\d+)?", value.strip(), re.I):
        raise ValueError(
            f"the comma in {value!r} could mean decimals, thousands or a list; "
            "write numbers like 0.25 or 10_000"
        )
    match = _NUMBER.fullmatch(value.strip())
    if not match or match[2] not in _SCALES:
        return value
    number = Decimal(match[1]) * _SCALES[match[2]]
    return int(number) if number == int(number) else float(number)


def _whole_number(value: object) -> object:
    written = f"{value:.3f}" if isinstance(value, PointedFloat) else value
    if isinstance(written, str) and THOUSANDS.fullmatch(written.strip()):
        raise ValueError(thousands_fault(written.strip()))
    return number_meant(value)


def _expanded(path: Path) -> Path:
    """A `$` that names no variable may stand within a folder's name, but not at its start."""
    for name in re.findall(r"(?:(?:^|/)\$|\$\{)([A-Za-z_]\w*)", str(path)):
        if not os.environ.get(name):
            raise ValueError(f"the variable {name} is not set. Set it, or write the path out")
    return Path(os.path.expandvars(path))


def _no_wildcard(path: Path) -> Path:
    if re.search(r"[{}]", str(path)):
        raise ValueError(f"Snakemake reads the braces in {path} as a wildcard. Leave them out")
    return path


def _as_written(value: Any) -> Any:
    """Refuse what would reach its receiver as something else, since jobs read plans as JSON."""
    if isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise ValueError(f"the key {odd[0]!r} is not text. Quote it, or give a list of pairs")
        return {key: _as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    unbounded = re.fullmatch(r"[-+]?\.(inf|nan)", value, re.I) if isinstance(value, str) else None
    if unbounded or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"{value} cannot be stored. Give a large number, or null")
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"{value!r:.80} is not text, a number, a list or a mapping")
    return value


Options = Annotated[dict[Any, Any], AfterValidator(_as_written)]
Integer = Annotated[int, BeforeValidator(_whole_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole_number)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(_whole_number)]
Real = Annotated[float, BeforeValidator(number_meant)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(number_meant)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(number_meant)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(number_meant)]
LocalPath = Annotated[Path, AfterValidator(_expanded)]
OutputPath = Annotated[LocalPath, AfterValidator(_no_wildcard)]
Name = Annotated[str, AfterValidator(_folder_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(without_duplicates)]
