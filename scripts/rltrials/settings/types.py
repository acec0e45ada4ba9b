"""The types of settings: numbers, names and options."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_NUMBER = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?([kKMB]?)", re.I)
_SCALES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}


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


def _number(value: object) -> object:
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
Integer = Annotated[int, BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Name = Annotated[str, AfterValidator(_folder_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(without_duplicates)]
