"""The blocks within the `gymnasium` block of a plan."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from rltrials.settings.base import Settings
from rltrials.settings.types import Count, Options

Id = Annotated[str, Field(min_length=1), AfterValidator(lambda id: "".join(id.split()))]


def is_import_path(id: str) -> bool:
    """Whether it is `module:Class`, and not `Name-v0` or `module:Name-v0`."""
    module, _, name = id.rpartition(":")
    return bool(module) and all(part.isidentifier() for part in name.split("."))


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
