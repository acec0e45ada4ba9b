"""The `gymnasium` block of a plan."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, JsonValue

from rltrials.plan.components import Baseline, Environment, Policy, Site
from rltrials.plan.settings import Count

if TYPE_CHECKING:
    import gymnasium


class Gymnasium(Environment):
    """An environment of Gymnasium's registry."""

    interface: ClassVar[Literal["control", "text"]] = "control"

    id: str = Field(min_length=1)
    """Such as `CartPole-v1`. `module:Name-v0` first imports the module that registers it."""
    options: dict[str, JsonValue] = Field(default={})
    """Keyword arguments of the environment's constructor."""
    max_episode_steps: Count | None = None
    """Cut episodes at this length. By default, at the length that the id is registered with."""

    def tasks(self) -> list[str]:
        return [self.id]

    def baselines(self) -> dict[str, Baseline]:
        return {"random": Baseline(seeded=True)}

    def check(self, site: Site) -> None:
        self.make(site).close()

    def make(self, site: Site, task: str | None = None) -> gymnasium.Env[Any, Any]:
        from rltrials.environments.gymnasium.registry import make
        from rltrials.environments.gymnasium.wrappers import adapt

        return adapt(make(self.id, self.options, self.max_episode_steps))

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials.environments.baselines import RandomPolicy

        with closing(self.make(site)) as env:
            return RandomPolicy(env.action_space)
