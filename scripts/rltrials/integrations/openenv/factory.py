"""Makes episodes on an OpenEnv server, and holds a study to the server that it began with."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rltrials.api.component import Baseline, Recipe, Site
from rltrials.api.environment import Metric, TextEnvironment
from rltrials.errors import UserError, require_extra
from rltrials.integrations.openenv.settings import OpenEnvSettings
from rltrials.integrations.reported_metrics import declared, described, only, unlabelled
from rltrials.storage.paths import PREPARED
from rltrials.storage.runs import PreparedRecord

if TYPE_CHECKING:
    from rltrials.integrations.openenv.env import RemoteEnv


class OpenEnv(OpenEnvSettings, TextEnvironment):
    """A text task on an OpenEnv server, whose episodes must follow from their seeds."""

    # They are also kept out of every dump, so no registration or stored result holds the address.
    unhashed = ("url", "token_variable", "timeout", "retries", "patience")
    presentation = ("prompt", "system", "lead", "choices", "reported")
    payment = ("invalid_reward",)

    def identity(self) -> dict[str, Any]:
        return unlabelled(super().identity())

    def recipes(self) -> list[Recipe]:
        return [Server(environment=self)]

    def metrics(self) -> dict[str, Metric]:
        return declared(self.reported)

    def built_in_metrics(self) -> dict[str, Metric]:
        return described(super().built_in_metrics(), self.reported)

    def with_metrics(self, names: Collection[str]) -> Self:
        return self.model_copy(update={"reported": only(self.reported, names)})

    def baselines(self) -> dict[str, Baseline]:
        return super().baselines() if self.choices else {}

    def playing(self, greedy: bool) -> dict[str, Any]:
        return self.model_dump(include={"prompt", "system", "lead", "choices", "max_episode_steps"})

    def make(self, site: Site, task: str | None = None) -> RemoteEnv:
        require_extra("openenv", "An OpenEnv server")
        from rltrials.integrations.openenv.env import RemoteEnv

        return RemoteEnv(self)


class Server(Recipe):
    """A hash of a few episodes, which tells later whether the server still holds the same task.

    As a recipe, the server is needed only when something is to be computed.
    """

    name: ClassVar[str] = "openenv"

    environment: OpenEnv

    def identity(self) -> dict[str, Any]:
        scored = self.environment.with_metrics(self.environment.metrics())
        return unlabelled(super().identity() | {"settings": scored.changed()})

    def check(self, site: Site) -> None:
        now, own = self.build(site), self.identity()["settings"] | {"metrics": None}
        # Runs outlast a change of metrics, which makes another recipe.
        others = map(PreparedRecord.read, site.inputs.glob(f"{self.name}-*/{PREPARED}"))
        earlier = [it.made for it in others if it.settings | {"metrics": None} == own]
        if any(made not in (None, now) for made in (site.made(self), *earlier)):
            raise UserError(
                f"The OpenEnv server no longer plays {self.environment.name!r} as it did when this "
                "study began. Start the earlier version, or give environment.name a new value, "
                "which trains every run afresh."
            )

    def build(self, site: Site) -> dict[str, str]:
        return {"episodes": self.environment.make(site).fingerprint()}
