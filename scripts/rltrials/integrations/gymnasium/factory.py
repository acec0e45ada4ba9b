"""Makes a Gymnasium environment for each task, and checks it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from rltrials.api.component import Site
from rltrials.api.environment import Environment, Metric
from rltrials.api.source_hashes import source_hashes
from rltrials.api.user_code import import_from, user_code_errors
from rltrials.errors import UserError
from rltrials.integrations.gymnasium.settings import GymnasiumSettings, Task, is_import_path
from rltrials.integrations.reported_metrics import declared, only, unlabelled

if TYPE_CHECKING:
    from rltrials.api.checks.random_play import Env

_SPACES = ("observation_space", "action_space")


class Gymnasium(GymnasiumSettings, Environment):
    """An environment of Gymnasium's registry, or a class of your own."""

    interface: ClassVar[Literal["control", "text"]] = "control"
    presentation: ClassVar[tuple[str, ...]] = ("train_on", "reported", "training_wrappers")
    filmed: ClassVar[bool] = True

    def as_trained(self) -> Self:
        seen = {n: task for n, task in self.variants.items() if n in (self.train_on or [n])}
        return self.model_copy(update={"variants": seen, "train_on": ()})

    def identity(self) -> dict[str, Any]:
        return unlabelled(super().identity())

    def metrics(self) -> dict[str, Metric]:
        return declared(self.reported)

    def with_metrics(self, names: Collection[str]) -> Self:
        return self.model_copy(update={"reported": only(self.reported, names)})

    def unlike(self, other: Environment, metric: str) -> set[str]:
        keys = super().unlike(other, metric)
        if "wrappers" in keys and isinstance(other, Gymnasium):
            from rltrials.integrations.gymnasium.meanings import keeps_scores

            import_from(self.plan_folder)
            own, theirs = (
                [wrapper for wrapper in it.wrappers if not keeps_scores(wrapper.id, metric)]
                for it in (self, other)
            )
            if own == theirs:
                keys.remove("wrappers")
        return keys

    def sources(self) -> dict[str, str]:
        import_from(self.plan_folder)
        ids = [self._task(task).id or self.id for task in self.tasks()]
        wrappers = [wrapper.id for wrapper in (*self.wrappers, *self.training_wrappers)]
        paths = [id for id in (*ids, *wrappers) if ":" in id]
        named = [path.partition(":")[0] for path in paths]
        for id in ids:
            if ":" in id and not is_import_path(id):
                from rltrials.integrations.gymnasium.loading import modules

                named += modules(id)
        return super().sources() | source_hashes(self.plan_folder, *named)

    def check(self, site: Site) -> None:
        from rltrials.api.checks.environment import check_layers
        from rltrials.api.checks.random_play import MOST_STEPS, play
        from rltrials.api.checks.repeatability import check_repeats
        from rltrials.integrations.gymnasium.meanings import require_last_values
        from rltrials.integrations.gymnasium.wrappers import Scored

        with ExitStack() as stack, user_code_errors(f"Playing {self.id}"):
            envs = {task: stack.enter_context(self._make(task)) for task in self.tasks()}
            for task, env in envs.items():
                if self.wrappers or ":" in (self._task(task).id or self.id):
                    check_layers(env)
                    if _is_deterministic(env):
                        check_repeats(partial(self._make, task))
                if self.reported:
                    play(Scored(env, list(self.reported)), MOST_STEPS)
                if self.training_wrappers and task in self._training_tasks():
                    self._check_training_wrappers(task, env)
            for name in _SPACES:
                spaces = {task: getattr(env, name) for task, env in envs.items()}
                first, *others = spaces.values()
                if any(other != first for other in others):
                    raise UserError(
                        f"environment.tasks: one policy plays all tasks, so they need the same "
                        f"{name}, but they have {spaces}. Wrap them, or make a study of each."
                    )
            unsaid = {key: it for key, it in self.reported.items() if not it.per_episode}
            for env in envs.values():
                require_last_values(env, unsaid)

    def _check_training_wrappers(self, task: str, evaluated: Env) -> None:
        from rltrials.api.checks.environment import check_layers
        from rltrials.api.checks.repeatability import check_repeats

        def make() -> Env:
            return self._wrap_for_training(self._make(task))

        with make() as env:
            check_layers(env)
            for name in _SPACES:
                if (space := getattr(env, name)) != getattr(evaluated, name):
                    raise UserError(
                        f"environment.training_wrappers change the {name} to {space}, but the "
                        f"policy is evaluated on {getattr(evaluated, name)}. Move the wrapper "
                        "that does so to `wrappers`."
                    )
        if _is_deterministic(evaluated):
            check_repeats(make, carries_over=True)

    def make(self, site: Site, task: str | None = None, render_mode: str | None = None) -> Env:
        from rltrials.integrations.gymnasium import wrappers

        names = [task] if task else self._training_tasks()
        envs = [self._make(name, rendering=bool(render_mode)) for name in names]
        resumable = all(wrappers.pickles_exactly(env, reset=True) for env in envs)
        if not task and self.wrapped_for_training:
            envs = list(map(self._wrap_for_training, envs))
            # With no reset, since a training wrapper may go on with the episode that one began.
            resumable &= all(wrappers.pickles_exactly(env, reset=False) for env in envs)
        outermost = wrappers.Resumable if resumable else wrappers.Scored
        return outermost(wrappers.Mixture(envs) if len(envs) > 1 else envs[0], list(self.reported))

    def _task(self, name: str) -> Task:
        return self.variants.get(name) or Task()

    def _training_tasks(self) -> list[str]:
        return sorted(self.train_on) or self.tasks()

    def _make(self, name: str, rendering: bool = False) -> Env:
        """As evaluation plays it."""
        from rltrials.integrations.gymnasium import atari, loading, wrappers

        import_from(self.plan_folder)
        task = self._task(name)
        id = task.id or self.id
        options = deepcopy(self.options | task.options)  # A constructor may alter them.
        step_cap = task.max_episode_steps or self.max_episode_steps
        make = loading.make_rendering if rendering else loading.make
        if self.preset:
            env = atari.preprocess(make(id, loading.atari_options(id, options), None), step_cap)
        else:
            env = make(id, options, step_cap)
        for wrapper in self.wrappers:
            env = loading.wrap(env, wrapper.id, deepcopy(wrapper.options), "wrappers")
        rules = {
            key: rule
            for key, metric in self.reported.items()
            if (rule := metric.per_episode) and rule != "last"
        }
        return wrappers.PerEpisode(env, rules) if rules else env

    def _wrap_for_training(self, env: Env) -> Env:
        from rltrials.integrations.gymnasium import atari, loading, wrappers

        env = wrappers.Tally(env, list(self.reported))
        if self.preset:
            env = atari.SignOfReward(atari.EpisodicLife(env))
        for wrapper in self.training_wrappers:
            env = loading.wrap(env, wrapper.id, deepcopy(wrapper.options), "training_wrappers")
        return env


def _is_deterministic(env: Env) -> bool:
    return not (env.unwrapped.spec and env.unwrapped.spec.nondeterministic)
