"""The `dataset` block of a plan."""

from pathlib import PurePath
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rltrials.api.environment import metric_name_fault
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Real, as_list, without_duplicates
from rltrials.errors import suggest

RANDOM = "random"


def reward_name(path: str) -> str:
    """`correct`, for `rewards:correct`."""
    return normalize_key(path.rpartition(":")[2].rpartition(".")[2])


def _with_weights(given: object) -> object:
    paths = as_list(given)
    listed = isinstance(paths, list) and all(isinstance(path, str) for path in paths)
    return dict.fromkeys(paths, 1) if isinstance(paths, list) and listed else given


def _well_named(rewards: dict[str, float]) -> dict[str, float]:
    seen: dict[str, str] = {}
    for path in rewards:
        module, _, function = path.partition(":")
        if not (module and function):
            raise ValueError(
                f"{path!r} names no function. For the function `correct` in a file rewards.py "
                "beside the plan, write `rewards:correct`"
            )
        if (name := reward_name(path)) == RANDOM:
            raise ValueError(f"{path} has the name of the random control. Rename it")
        if fault := metric_name_fault(name):
            raise ValueError(f"each function is also a metric, and {fault}")
        if (first := seen.setdefault(name, path)) != path:
            raise ValueError(f"{first} and {path} would both be the metric {name}. Rename one")
    return dict(sorted(rewards.items()))


OneOrMore = Annotated[
    tuple[str, ...],
    BeforeValidator(as_list, json_schema_input_type=list[str] | str),
    AfterValidator(without_duplicates),
]
Rewards = Annotated[
    dict[str, Real],
    Field(min_length=1),
    BeforeValidator(_with_weights, json_schema_input_type=dict[str, float] | list[str] | str),
    AfterValidator(_well_named),
]


class DatasetSettings(Settings):
    train: Annotated[str, Field(min_length=1)]
    """A JSONL, CSV or Parquet file beside the plan, with a row for each training prompt."""
    test: OneOrMore
    """One or more such files of held-out questions. Each is a task, named after the file."""
    prompt_column: str = "prompt"
    """The column that holds the prompt, as text or as a list of chat messages."""
    rewards: Rewards
    """Functions in TRL's signature, as `module:function`, each with its weight. The reward is
    their weighted sum, and each is also a metric under the function's name."""
    training_rewards: OneOrMore = ()
    """For a control: the names of the only functions that training is rewarded by, or `random`
    for a coin flip. Evaluation still scores all of `rewards`."""
    group_by: str | None = None
    """A column of the test files. Questions with the same value there, such as those on one
    passage, count as one piece of evidence."""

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
        if not self.training_weights():
            raise ValueError("rewards: all that training uses have the weight 0. Raise one")
        if len(self.test_files()) < len(self.test):
            raise ValueError("test: two files would give their tasks the same name. Rename one")
        return self

    def training_weights(self) -> dict[str, float]:
        """By `module:function`, or `random`."""
        chosen = set(map(reward_name, self.training_rewards))
        weights = self.rewards | ({RANDOM: 1.0} if RANDOM in chosen else {})
        return {
            path: weight
            for path, weight in weights.items()
            if weight and (not chosen or reward_name(path) in chosen)
        }

    def test_files(self) -> dict[str, str]:
        """By task. Files with the same name are told apart by their folders."""
        stems = [PurePath(file).stem for file in self.test]
        names = [
            stem
            if stems.count(stem) == 1
            else PurePath(PurePath(file).parent.name, stem).as_posix()
            for file, stem in zip(self.test, stems, strict=True)
        ]
        return dict(sorted(zip(names, self.test, strict=True)))
