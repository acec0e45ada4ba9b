"""Which logs to read and how: the options that `rltrials analyze` and a plan share."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from rltrials.api.settings.base import Settings, normalize_key, validate
from rltrials.api.settings.types import Names, Real
from rltrials.errors import suggest
from rltrials.importers.files import readable
from rltrials.importers.patterns import check_pattern

ROLES = ("arm", "seed", "task", "step", "episode", "question", "run")


def one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _pairs(value: object) -> object:
    """A mapping of roles to columns, also from `arm=agent,step=frame`."""
    if isinstance(value, str):
        pairs = [pair.partition("=")[::2] for pair in re.split(r",(?=\s*\w+\s*=)", value)]
    elif isinstance(value, dict):
        pairs = list(value.items())
    else:
        return value
    columns = {}
    for given, column in pairs:
        role = normalize_key(given)
        if column == "":
            raise ValueError(f"expected pairs such as arm=agent,step=frame, got {value!r}")
        if role not in ROLES:
            hint = suggest(role, ROLES)
            raise ValueError(f"{role!r} cannot stand before the name of a column. {hint}")
        if role in columns:
            raise ValueError(f"{role!r} is given twice")
        columns[role] = column
    if {"episode", "question"} <= columns.keys():
        raise ValueError("a question is an episode, so give only one of the two")
    return columns


def _conditions(value: object) -> object:
    """A mapping of columns to their values, also from `split=test` or a list of such."""
    if isinstance(value, dict):
        return {
            column: [str(it) for it in (each if isinstance(each, list | tuple) else [each])]
            for column, each in value.items()
        }
    conditions: dict[str, list[str]] = {}
    for pair in value if isinstance(value, list | tuple) else [value]:
        column, equals, wanted = str(pair).partition("=")
        if not (equals and column.strip()):
            raise ValueError(f"expected a column and its value, such as split=test, got {pair!r}")
        conditions.setdefault(column.strip(), []).append(wanted)
    return conditions


def _final_rule(rule: str) -> str:
    rule = rule.lower().replace(" ", "")
    share = re.fullmatch(r"(\d+\.?\d*|\.\d+)%", rule)
    if rule != "last" and not (share and 0 < float(share[1]) <= 100):
        raise ValueError(f"expected `last` or a share of the steps such as `10%`, got {rule!r}")
    return rule


FinalRule = Annotated[str, AfterValidator(_final_rule)]
Columns = Annotated[
    dict[str, str], BeforeValidator(_pairs, json_schema_input_type=str | dict[str, str])
]
Where = Annotated[
    dict[str, Annotated[tuple[str, ...], Field(min_length=1)]],
    BeforeValidator(_conditions, json_schema_input_type=str | list[str] | dict[str, Any]),
]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(check_pattern)]


class LogSource(Settings):
    """Logs or tables of scores that another program wrote."""

    files: Annotated[
        tuple[str, ...],
        Field(min_length=1),
        BeforeValidator(one_or_more, json_schema_input_type=str | list[str]),
    ]
    """Files, folders or path patterns, which may hold `*`, `**`, `{arm}`, `{task}` and `{seed}`."""
    key: Annotated[str, Field(min_length=1)]
    """The column, key or tag that holds the score."""
    columns: Columns = Field(default_factory=dict)
    """The columns that hold the `arm`, `seed`, `task`, `step`, `episode` or `run` name. In place of
    `episode`, `question` says that all arms answered the same questions."""
    where: Where = Field(default_factory=dict)
    """Only the rows with these values count, as in `{split: test}`. A value may hold `*`."""
    header: Names = ()
    """Names for the columns of a table without any, or for the levels of an array or of JSON."""
    final: FinalRule | None = None
    """A run's score: its `last` value, or its mean over a last share of its steps, as `10%`."""
    wide: bool = False
    """The table has a column for each arm."""
    run_names: Pattern | None = None
    """A pattern such as `{arm}_{seed}` for the names of runs, or of a wide table's columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a table that leaves it in doubt."""
    censored_at: Real | None = None
    """For a time to an event: the score of a blank or null."""

    @field_validator("header")
    @classmethod
    def _value_is_the_metric(cls, header: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        key = info.data.get("key", "value")
        return tuple(key if name == "value" and key not in header else name for name in header)

    @property
    def by_question(self) -> bool:
        return "question" in self.columns

    def option(self, name: str, value: Any) -> str:
        """How the user would set an option, for the advice in a message."""
        return f"`{name}: {json.dumps(value, ensure_ascii=False)}`"

    def with_columns(self, **columns: str) -> str:
        """The advice to name these columns, besides those that are named already."""
        kept = {role: name for role, name in self.columns.items() if name not in columns.values()}
        return self.option("columns", kept | columns)

    def with_where(self, column: str, value: str) -> str:
        """The advice to select these rows, besides those that are selected already."""
        return self.option("where", self.where | {column: (value,)})

    def header_advice(self, names: list[str]) -> str:
        return (
            f"Name its columns in their order, as with {self.option('header', names)}. The usual "
            f"names are `arm`, `task`, `seed`, `step` and `episode`, beside `{self.key}`."
        )

    def decimal_advice(self) -> str:
        point, comma = (self.option("decimal", mark) for mark in ".,")
        return f"Say which mark is the decimal one, with {point} or {comma}."


def _readable(value: object) -> object:
    if isinstance(value, list):
        return [*map(_readable, value)]
    return readable(value) if isinstance(value, str) else value


class LogFlags(LogSource):
    """The same options from a command line, where advice names flags."""

    @classmethod
    def of(cls, paths: Sequence[str], **options: object) -> Self:
        """An option that is None was not given."""
        given = {name: _readable(value) for name, value in options.items() if value is not None}
        source = validate(cls, {"files": [readable(str(path)) for path in paths], **given})
        # A path must reach the system as it came, whatever its bytes and its spaces.
        return source.model_copy(update={"files": tuple(map(str, paths))})

    def option(self, name: str, value: Any) -> str:
        flag = "--metric" if name == "key" else "--" + name.replace("_", "-")
        if name == "where":
            values = [f"{column}={it}" for column, each in value.items() for it in each]
        elif isinstance(value, dict):
            values = [",".join(f"{role}={column}" for role, column in value.items())]
        else:
            values = [",".join(value) if isinstance(value, list | tuple) else str(value)]
        words = " ".join(f"{flag} {shlex.quote(it)}" for it in values)
        return f"`{flag}`" if value is True else f"`{words}`"


class LogKeywords(LogFlags):
    """The same options from Python, where advice names keywords."""

    def option(self, name: str, value: Any) -> str:
        return f"`{'metric' if name == 'key' else name}={value!r}`"
