"""The environment of a plan that names none, since its scripts make their own."""

from typing import NoReturn

from pydantic import Field

from rltrials.api.component import Baseline, Site
from rltrials.api.environment import Environment, Metric
from rltrials.errors import UserError
from rltrials.integrations.reported_metrics import ReportedMetrics, declared, described


class External(Environment):
    """A task that only a script knows. It is the default where a plan names no environment."""

    interface = "control"
    presentation = ("reported",)
    unhashed = ("metrics",)

    id: str = Field(default="main", min_length=1)
    """The task's name, which `{task}` stands for in a command."""
    reported: ReportedMetrics = Field(default={}, alias="metrics")
    """How the plan's metric is labelled and judged, such as `{loss: {lower_is_better: true}}`."""

    def is_external(self) -> bool:
        return True

    def tasks(self) -> list[str]:
        return [self.id]

    def metrics(self) -> dict[str, Metric]:
        return declared(self.reported)

    def built_in_metrics(self) -> dict[str, Metric]:
        return described(super().built_in_metrics(), self.reported)

    def baselines(self) -> dict[str, Baseline]:
        return {}

    def make(self, site: Site, task: str | None = None) -> NoReturn:
        raise UserError(f"Only the script can play {self.id}. Name an `environment` in the plan.")
