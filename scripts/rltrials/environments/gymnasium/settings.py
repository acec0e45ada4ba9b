"""The `gymnasium` block of a plan."""

from __future__ import annotations

from contextlib import ExitStack
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rltrials.api.component import Site
from rltrials.api.environment import Environment, Metric
from rltrials.environments.gymnasium.parts import Id, Task, TaskOrNone, WrapperOrId, is_import_path
from rltrials.environments.reported_metrics import ReportedMetrics, declared, unlabelled
from rltrials.errors import UserError, suggest
from rltrials.plugins.imports import user_code_errors
from rltrials.plugins.source_hashes import source_hashes
from rltrials.settings.types import Count, Name, Names, Options

if TYPE_CHECKING:
    import gymnasium


class Gymnasium(Environment):
    """An environment of Gymnasium's registry, or a class of your own."""

    interface: ClassVar[Literal["control", "text"]] = "control"
    presentation: ClassVar[tuple[str, ...]] = ("train_on", "reported")

    id: Id
    """`CartPole-v1`; a class or a function that makes the environment, as `module:Name`; or
    `module:Name-v0`, which first imports the module that registers it."""
    options: Options = Field(default={})
    """Keyword arguments of the environment's constructor."""
    max_episode_steps: Count | None = None
    """Cut episodes at this length. By default, at the length that the id is registered with."""
    wrappers: tuple[WrapperOrId, ...] = ()
    """Put around the environment in training and in evaluation, the first innermost."""
    variants: dict[Name, TaskOrNone] = Field(default={}, alias="tasks")
    """By name, the tasks that each policy is evaluated on. By default one, named after the id."""
    train_on: Names = ()
    """The tasks that training draws each episode from, with equal chances. By default, all."""
    reported: ReportedMetrics = Field(default={}, alias="metrics")
    """Keys of the last step's `info` to score, besides `return` and `length`."""

    @model_validator(mode="after")
    def _trains_on_its_tasks(self) -> Self:
        for task in self.train_on:
            if task not in self.tasks():
                raise ValueError(f"train_on: unknown task {task!r}. {suggest(task, self.tasks())}")
        return self

    def as_trained(self) -> Self:
        seen = {n: task for n, task in self.variants.items() if n in (self.train_on or [n])}
        return self.model_copy(update={"variants": seen, "train_on": ()})

    def identity(self) -> dict[str, Any]:
        return unlabelled(super().identity())

    def tasks(self) -> list[str]:
        return sorted(self.variants) or [self.id]

    def metrics(self) -> dict[str, Metric]:
        return declared(self.reported)

    def sources(self) -> dict[str, str]:
        ids = [self._task(task).id or self.id for task in self.tasks()]
        paths = [id for id in (*ids, *(wrapper.id for wrapper in self.wrappers)) if ":" in id]
        named = [path.partition(":")[0] for path in paths]
        for id in ids:
            if ":" in id and not is_import_path(id):
                from rltrials.environments.gymnasium.registry import modules

                named += modules(id)
        return super().sources() | source_hashes(*named)

    def check(self, site: Site) -> None:
        from rltrials.api import env_checker
        from rltrials.environments.gymnasium.wrappers import Scored

        with ExitStack() as stack, user_code_errors(f"Playing {self.id}"):
            envs = {task: stack.enter_context(self._make(task)) for task in self.tasks()}
            for task, env in envs.items():
                if self.wrappers or ":" in (self._task(task).id or self.id):
                    env_checker.check_layers(env)
                    if not (env.unwrapped.spec and env.unwrapped.spec.nondeterministic):
                        env_checker.check_repeats(env)
                if self.reported:
                    env_checker.play(Scored(env, list(self.reported)), env_checker.MOST_STEPS)
            for name in ("observation_space", "action_space"):
                spaces = {task: getattr(env, name) for task, env in envs.items()}
                first, *others = spaces.values()
                if any(other != first for other in others):
                    raise UserError(
                        f"environment.tasks: one policy plays all tasks, so they need the same "
                        f"{name}, but they have {spaces}. Wrap them, or make a study of each."
                    )

    def make(self, site: Site, task: str | None = None) -> gymnasium.Env[Any, Any]:
        from rltrials.environments.gymnasium.wrappers import adapt

        tasks = [task] if task else sorted(self.train_on) or self.tasks()
        return adapt([self._make(task) for task in tasks], list(self.reported))

    def _task(self, name: str) -> Task:
        return self.variants.get(name) or Task()

    def _make(self, name: str) -> gymnasium.Env[Any, Any]:
        from rltrials.environments.gymnasium import registry

        task = self._task(name)
        options = deepcopy(self.options | task.options)  # A constructor may alter them.
        step_cap = task.max_episode_steps or self.max_episode_steps
        env = registry.make(task.id or self.id, options, step_cap)
        for wrapper in self.wrappers:
            env = registry.wrap(env, wrapper.id, deepcopy(wrapper.options))
        return env
