"""The `dataset` block of a plan."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    WrapValidator,
    model_validator,
)

from rltrials.api.environment import metric_name_fault
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Name, Options, Real, as_list, without_duplicates
from rltrials.errors import suggest

RANDOM = "random"
Text = Annotated[str, Field(min_length=1)]
Cell = bool | int | float | str


class Data(Settings):
    """A file or a data set on the Hugging Face Hub, or some of its rows."""

    file: Text | None = None
    """A JSONL, CSV or Parquet file beside the plan."""
    hub: str | None = None
    """In place of `file`, a data set's name on the Hub, such as `openai/gsm8k`."""
    name: Text | None = None
    """Its configuration on the Hub, if it has several."""
    split: Text | None = None
    """Its split on the Hub, as `load_dataset` takes it, such as `test` or `train[:2000]`."""
    revision: Text | None = None
    """A commit, tag or branch on the Hub. The commit that is first fetched stays pinned."""
    where: dict[str, Cell | list[Cell]] = Field(default={})
    """Keep only the rows that have this value, or one of these values, in each column."""
    rows: str | None = None
    """Then keep a slice of them, as in Python: `"[:500]"`, `"[-100:]"` or `"[::10]"`."""
    columns: dict[str, Text] = Field(default={})
    """As `environment.columns`, for these rows alone."""
    task: Name | None = None
    """The task's name. By default that of the file or the split."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.file is None) == (self.hub is None):
            raise ValueError("give either a `file`, or a data set's name as `hub`")
        if self.hub is None:
            if self.name or self.split or self.revision:
                raise ValueError(
                    "`name`, `split` and `revision` are for `hub`. Select a file's rows with `rows`"
                )
        elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.hub):
            raise ValueError("hub: give the owner and the name, as in openai/gsm8k, and no address")
        elif not self.split:
            raise ValueError("split: say which part of the data set is meant, such as `test`")
        _ = self.slice
        return self

    @property
    def slice(self) -> slice:
        bound = r"\s*(-?\d+)?\s*"
        found = re.fullmatch(rf"\[?{bound}:{bound}(?::\s*([1-9]\d*)\s*)?\]?", self.rows or ":")
        if not found:
            raise ValueError(f'rows: {self.rows} is no slice. The first 500 rows are "[:500]"')
        return slice(*(it and int(it) for it in found.groups()))

    @property
    def title(self) -> str:
        return PurePath(self.file).name if self.file else f"{self.hub} ({self.split})"

    def task_names(self) -> list[str]:
        """Its own, and longer ones that may tell it from others."""
        if self.task:
            return [self.task]
        if self.file:
            path = PurePath(self.file)
            return [path.stem, PurePath(path.parent.name, path.stem).as_posix()]
        split = re.sub(r"\[.*?\]|\s", "", str(self.split))
        return [split, *(f"{it}/{split}" for it in (PurePath(str(self.hub)).name, self.name) if it)]


class RewardSettings(Settings):
    """A reward function with its arguments."""

    weight: Real = 1
    """Its factor in the reward."""
    options: Options = Field(default={})
    """Its keyword arguments. A class, or a function that takes no completions, is called with
    them once, and must return the reward function."""
    function: str | None = None
    """`module:function`, if the key above is the metric's name, as when one is used twice."""


def reward_name(path: str) -> str:
    """`correct`, for `rewards:correct`."""
    return normalize_key(path.rpartition(":")[2].rpartition(".")[2])


def as_data(given: str | Data) -> Data:
    return Data(file=given) if isinstance(given, str) else given


def _short_or_long(short: Any, long: type[Settings]) -> WrapValidator:
    """A union would report the faults of both forms."""

    def validate(given: object, _: Callable[[object], object]) -> object:
        if isinstance(given, dict | long):
            return long.model_validate(given)
        return TypeAdapter(short).validate_python(given.strip() if type(given) is str else given)

    return WrapValidator(validate)


def _with_weights(given: object) -> object:
    paths = as_list(given)
    listed = isinstance(paths, list) and all(isinstance(path, str) for path in paths)
    return dict.fromkeys(paths, 1) if isinstance(paths, list) and listed else given


def _in_full(key: str, given: float | RewardSettings) -> RewardSettings:
    reward = given if isinstance(given, RewardSettings) else RewardSettings(weight=given)
    return reward.model_copy(update={"function": reward.function or key})


def _well_named(rewards: dict[str, Any]) -> dict[str, Any]:
    seen: dict[str, str] = {}
    for key, given in rewards.items():
        module, _, function = (path := str(_in_full(key, given).function)).partition(":")
        if not (module and function):
            raise ValueError(
                f"{path!r} names no function. For the function `correct` in a file rewards.py "
                "beside the plan, write `rewards:correct`"
            )
        if (name := reward_name(key)) == RANDOM:
            raise ValueError(f"{key} has the name of the random control. Rename it")
        if fault := metric_name_fault(name):
            raise ValueError(f"each function is also a metric, and {fault}")
        if (first := seen.setdefault(name, key)) != key:
            raise ValueError(f"{first} and {key} would both be the metric {name}. Rename one")
    return dict(sorted(rewards.items()))


OneOrMore = Annotated[
    tuple[str, ...],
    BeforeValidator(as_list, json_schema_input_type=list[str] | str),
    AfterValidator(without_duplicates),
]
Rows = Annotated[Text | Data, _short_or_long(Text, Data)]
Tests = Annotated[
    tuple[Rows, ...],
    BeforeValidator(
        lambda given: [given] if isinstance(given, dict) else as_list(given),
        json_schema_input_type=list[str | Data] | str | Data,
    ),
]
Rewards = Annotated[
    dict[str, Annotated[Real | RewardSettings, _short_or_long(Real, RewardSettings)]],
    Field(min_length=1),
    BeforeValidator(
        _with_weights, json_schema_input_type=dict[str, float | RewardSettings] | list[str] | str
    ),
    AfterValidator(_well_named),
]


class DatasetSettings(Settings):
    train: Rows | None = None
    """A JSONL, CSV or Parquet file beside the plan, with a row for each training prompt, or a
    mapping with the keys below. It is needed only if an arm trains."""
    test: Tests
    """One or more such sources of held-out questions. Each is a task."""
    columns: dict[str, Text] = Field(default={})
    """Further names for the data's columns, as in `{prompt: question, answer: solution}`."""
    prompt_column: str = "prompt"
    """The column that holds the prompt, as text or as a list of chat messages. It is the same
    as `columns.prompt`."""
    system_prompt: Text | None = None
    """A system message before every prompt. Reward functions get the prompts without it."""
    rewards: Rewards
    """Functions in TRL's signature, as `module:function`, each with its weight or a mapping with
    the keys below. The reward is their weighted sum, and each is also a metric under its name."""
    training_rewards: OneOrMore = ()
    """For a control: the names of the only functions that training is rewarded by, or `random`
    for a coin flip. Evaluation still scores all of `rewards`."""
    group_by: str | None = None
    """A column of the test files. Questions with the same value there, such as those on one
    passage, count as one piece of evidence."""

    @model_validator(mode="before")
    @classmethod
    def _lift_prompt_column(cls, given: Any) -> Any:
        """Arms may differ in their prompts, but not in what their rewards read."""
        keys = {normalize_key(key): key for key in given} if isinstance(given, dict) else {}
        columns = given[keys["columns"]] if "columns" in keys else None
        if not (isinstance(columns, dict) and "prompt" in columns):
            return given
        if "prompt_column" in keys:
            raise ValueError("`prompt_column` and `columns.prompt` mean the same. Keep one")
        others = {name: it for name, it in columns.items() if name != "prompt"}
        return given | {keys["columns"]: others, "prompt_column": columns["prompt"]}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.test:
            raise ValueError("test: give at least one file of held-out questions")
        known = [*map(reward_name, self.rewards), RANDOM]
        for name in self.training_rewards:
            if reward_name(name) not in known:
                raise ValueError(
                    f"training_rewards: unknown reward {name!r}. {suggest(name, known)}"
                )
        if self.train and not self.rewards_of_training():
            raise ValueError("rewards: all that training uses have the weight 0. Raise one")
        without_duplicates(str(as_data(it).model_dump(exclude={"task"})) for it in self.test)
        if len(self.tests()) < len(self.test):
            raise ValueError(
                "test: two sources would give their tasks the same name. Give one a `task`, as in "
                "{file: test.jsonl, task: hard}"
            )
        return self

    def all_rewards(self) -> dict[str, RewardSettings]:
        """By name. Each has its `function`."""
        return {reward_name(key): _in_full(key, it) for key, it in self.rewards.items()}

    def rewards_of_training(self) -> dict[str, RewardSettings]:
        chosen = set(map(reward_name, self.training_rewards))
        control = {RANDOM: RewardSettings(function=RANDOM)} if RANDOM in chosen else {}
        return {
            name: reward
            for name, reward in (self.all_rewards() | control).items()
            if reward.weight and (not chosen or name in chosen)
        }

    def tests(self) -> dict[str, Data]:
        """By task. Files with the same name are told apart by their folders."""
        tests = list(map(as_data, self.test))
        taken = [name for it in tests for name in set(it.task_names())]
        names = (
            next((name for name in own if taken.count(name) == 1), own[-1])
            for own in map(Data.task_names, tests)
        )
        return dict(sorted(zip(names, tests, strict=True), key=lambda it: it[0]))
