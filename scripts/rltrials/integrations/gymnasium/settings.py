"""The `gymnasium` block of a plan."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Count, Name, Names, Options
from rltrials.errors import suggest
from rltrials.integrations.reported_metrics import StepwiseMetrics

Id = Annotated[str, Field(min_length=1), AfterValidator(lambda id: "".join(id.split()))]


def is_import_path(id: str) -> bool:
    """Whether it is `module:Class`, and not `Name-v0` or `module:Name-v0`."""
    module, _, name = id.rpartition(":")
    return bool(module) and all(part.isidentifier() for part in name.split("."))


def _lower_case(given: object) -> object:
    return given and normalize_key(given)


class Wrapper(Settings):
    """A wrapper around the environment. Its id alone stands for one without options."""

    id: Id
    """A name in `gymnasium.wrappers`, or a class or function of your own as `module:Name`."""
    options: Options = Field(default={})
    """Its keyword arguments, after the environment."""


class Task(Settings):
    """How one task departs from the environment's block."""

    id: Id | None = None
    """Another environment, with the same observation space and action space."""
    options: Options = Field(default={})
    """Laid over the environment's options."""
    max_episode_steps: Count | None = None
    """Its own step limit."""


WrapperOrId = Annotated[
    Wrapper,
    BeforeValidator(
        lambda given: {"id": given} if isinstance(given, str) else given,
        json_schema_input_type=Wrapper | str,
    ),
]
TaskOrNone = Annotated[
    Task, BeforeValidator(lambda given: given or {}, json_schema_input_type=Task | None)
]


class GymnasiumSettings(Settings):
    id: Id
    """`CartPole-v1`; a class or a function that makes the environment, as `module:Name`; or
    `module:Name-v0`, which first imports the module that registers it."""
    options: Options = Field(default={})
    """Keyword arguments of the environment's constructor."""
    max_episode_steps: Count | None = None
    """Cut episodes at this length. By default, at the length that the id is registered with."""
    preset: Annotated[Literal["atari"] | None, BeforeValidator(_lower_case)] = None
    """`atari` is the standard protocol: stacks of four grey 84x84 frames, and in training alone
    clipped rewards and an episode for each life."""
    wrappers: tuple[WrapperOrId, ...] = ()
    """Put around the environment in training and in evaluation, the first innermost."""
    training_wrappers: tuple[WrapperOrId, ...] = ()
    """Put around those in training alone. They may change rewards and endings, but no space."""
    variants: dict[Name, TaskOrNone] = Field(default={}, alias="tasks")
    """By name, the tasks that each policy is evaluated on. By default one, named after the id."""
    train_on: Names = ()
    """The tasks that training draws each episode from, with equal chances. By default, all."""
    reported: StepwiseMetrics = Field(default={}, alias="metrics")
    """Keys of a step's `info` to score, besides `return` and `length`. A dot leads into a
    nested dict, as in `episode.r`. Name `return` here to give it bounds."""

    @model_validator(mode="after")
    def _trains_on_its_tasks(self) -> Self:
        for task in self.train_on:
            if task not in self.tasks():
                raise ValueError(f"train_on: unknown task {task!r}. {suggest(task, self.tasks())}")
        return self

    @property
    def wrapped_for_training(self) -> bool:
        return bool(self.preset or self.training_wrappers)

    def tasks(self) -> list[str]:
        return sorted(self.variants) or [self.id]

    def training_tasks(self) -> list[str]:
        return sorted(self.train_on) or self.tasks()

    def variant(self, task: str) -> Task:
        return self.variants.get(task) or Task()

    def id_of(self, task: str) -> str:
        return self.variant(task).id or self.id
