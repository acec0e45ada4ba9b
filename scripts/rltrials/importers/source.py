"""Which logs to read and how: the options that `rltrials analyze` and a plan share."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from rltrials.api.settings.base import Settings, normalize_key, validate
from rltrials.api.settings.types import Real
from rltrials.errors import suggest
from rltrials.importers.files import readable
from rltrials.importers.patterns import check_pattern

ROLES = ("arm", "seed", "task", "step", "episode", "run")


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
    return columns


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
    """The columns that hold the `arm`, `seed`, `task`, `step`, `episode` or `run` name."""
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

    def option(self, name: str, value: Any) -> str:
        """How the user would set an option, for the advice in a message."""
        return f"`{name}: {json.dumps(value, ensure_ascii=False)}`"

    def with_columns(self, **columns: str) -> str:
        """The advice to name these columns, besides those that are named already."""
        kept = {role: name for role, name in self.columns.items() if name not in columns.values()}
        return self.option("columns", kept | columns)


class LogFlags(LogSource):
    """The same options from a command line, where advice names flags."""

    @classmethod
    def of(cls, paths: Sequence[str], **options: object) -> Self:
        """An option that is None was not given."""
        given = {
            name: readable(value) if isinstance(value, str) else value
            for name, value in options.items()
            if value is not None
        }
        source = validate(cls, {"files": [readable(str(path)) for path in paths], **given})
        # A path must reach the system as it came, whatever its bytes and its spaces.
        return source.model_copy(update={"files": tuple(map(str, paths))})

    def option(self, name: str, value: Any) -> str:
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            value = ",".join(f"{role}={column}" for role, column in value.items())
        return f"`{flag}`" if value is True else f"`{flag} {shlex.quote(str(value))}`"


class LogKeywords(LogFlags):
    """The same options from Python, where advice names keywords."""

    def option(self, name: str, value: Any) -> str:
        return f"`{name}={value!r}`"
