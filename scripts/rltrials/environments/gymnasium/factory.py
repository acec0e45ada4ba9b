"""Makes a Gymnasium environment for each task, and checks it."""

from __future__ import annotations

from contextlib import ExitStack
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from rltrials.api.component import Site
from rltrials.api.environment import Environment, Metric
from rltrials.environments.gymnasium.settings import GymnasiumSettings, Task, is_import_path
from rltrials.environments.reported_metrics import declared, unlabelled
from rltrials.errors import UserError
from rltrials.plugins.imports import user_code_errors
from rltrials.plugins.source_hashes import source_hashes

if TYPE_CHECKING:
    import gymnasium


class Gymnasium(GymnasiumSettings, Environment):
    """An environment of Gymnasium's registry, or a class of your own."""

    interface: ClassVar[Literal["control", "text"]] = "control"
    presentation: ClassVar[tuple[str, ...]] = ("train_on", "reported")

    def as_trained(self) -> Self:
        seen = {n: task for n, task in self.variants.items() if n in (self.train_on or [n])}
        return self.model_copy(update={"variants": seen, "train_on": ()})

    def identity(self) -> dict[str, Any]:
        return unlabelled(super().identity())

    def metrics(self) -> dict[str, Metric]:
        return declared(self.reported)

    def sources(self) -> dict[str, str]:
        ids = [self._task(task).id or self.id for task in self.tasks()]
        paths = [id for id in (*ids, *(wrapper.id for wrapper in self.wrappers)) if ":" in id]
        named = [path.partition(":")[0] for path in paths]
        for id in ids:
            if ":" in id and not is_import_path(id):
                from rltrials.environments.gymnasium.loading import modules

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
        from rltrials.environments.gymnasium import loading

        task = self._task(name)
        options = deepcopy(self.options | task.options)  # A constructor may alter them.
        step_cap = task.max_episode_steps or self.max_episode_steps
        env = loading.make(task.id or self.id, options, step_cap)
        for wrapper in self.wrappers:
            env = loading.wrap(env, wrapper.id, deepcopy(wrapper.options))
        return env
