"""The `gymnasium` environment."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Self

from rltrials.api.component import Site
from rltrials.api.environment import Environment, Metric
from rltrials.api.source_hashes import source_hashes
from rltrials.api.user_code import import_from
from rltrials.integrations.gymnasium.settings import GymnasiumSettings, is_import_path
from rltrials.integrations.reported_metrics import declared, described, measured, only, unlabelled

if TYPE_CHECKING:
    from rltrials.api.checks.random_play import Env


class Gymnasium(GymnasiumSettings, Environment):
    """An environment of Gymnasium's registry, or a class of your own."""

    interface = "control"
    presentation = ("train_on", "reported", "training_wrappers")
    filmed = True

    def as_trained(self) -> Self:
        seen = {n: task for n, task in self.variants.items() if n in (self.train_on or [n])}
        return self.model_copy(update={"variants": seen, "train_on": ()})

    def tasks_not_trained_on(self) -> list[str]:
        return [task for task in self.tasks() if task not in self.training_tasks()]

    def identity(self) -> dict[str, Any]:
        return unlabelled(super().identity())

    def metrics(self) -> dict[str, Metric]:
        return declared(self.reported)

    def built_in_metrics(self) -> dict[str, Metric]:
        return described(super().built_in_metrics(), self.reported)

    def with_metrics(self, names: Collection[str]) -> Self:
        return self.model_copy(update={"reported": only(self.reported, names)})

    def unlike(self, other: Environment, metric: str) -> set[str]:
        keys = super().unlike(other, metric)
        if "wrappers" in keys and isinstance(other, Gymnasium):
            from rltrials.integrations.gymnasium.checks import keeps_scores

            import_from(self.plan_folder)
            own, theirs = (
                [wrapper for wrapper in it.wrappers if not keeps_scores(wrapper.id, metric)]
                for it in (self, other)
            )
            if own == theirs:
                keys.remove("wrappers")
        if isinstance(other, Gymnasium) and self._per_episode(metric) != other._per_episode(metric):
            keys.add(f"metrics.{metric}.per_episode")
        return keys

    def _per_episode(self, metric: str) -> list[str]:
        return [it.per_episode or "last" for it in only(self.reported, [metric]).values()]

    def sources(self) -> dict[str, str]:
        import_from(self.plan_folder)
        ids = [self.id_of(task) for task in self.tasks()]
        wrappers = [wrapper.id for wrapper in (*self.wrappers, *self.training_wrappers)]
        paths = [id for id in (*ids, *wrappers) if ":" in id]
        named = [path.partition(":")[0] for path in paths]
        for id in ids:
            if ":" in id and not is_import_path(id):
                from rltrials.integrations.gymnasium.loading import modules

                named += modules(id)
        return super().sources() | source_hashes(self.plan_folder, *named)

    def check(self, site: Site) -> None:
        from rltrials.integrations.gymnasium.checks import check

        import_from(self.plan_folder)
        check(self)

    def make(self, site: Site, task: str | None = None, render_mode: str | None = None) -> Env:
        from rltrials.integrations.gymnasium import loading, wrappers

        import_from(self.plan_folder)
        names = [task] if task else self.training_tasks()
        envs = [loading.evaluated(self, name, rendering=bool(render_mode)) for name in names]
        resumable = all(wrappers.pickles_exactly(env, reset=True) for env in envs)
        if not task and self.wrapped_for_training:
            envs = [loading.for_training(self, env) for env in envs]
            # With no reset, since a training wrapper may go on with the episode that one began.
            resumable &= all(wrappers.pickles_exactly(env, reset=False) for env in envs)
        outermost = wrappers.Resumable if resumable else wrappers.Scored
        return outermost(
            wrappers.Mixture(envs) if len(envs) > 1 else envs[0], list(measured(self.reported))
        )
