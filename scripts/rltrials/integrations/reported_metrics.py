"""Metrics that an environment reports at the end of an episode, as a plan declares them."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rltrials.api.environment import Metric, metric_name_fault
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Real


class Reported(Settings):
    """A number that the environment gives at the last step of an episode, or at every step."""

    label: str | None = None
    """Its name in figures and tables. By default, its key."""
    lower_is_better: bool = False
    """Whether an arm wins with less of it."""
    best: Real | None = None
    """The best possible value, where there is one: the optimality gap is measured from it."""
    worst: Real | None = None
    """The worst possible value, where there is one. No interval reaches past this or `best`."""
    censored_at: Real | None = None
    """For a time to an event: an episode without it reports None, and is scored at this limit."""
    per_episode: Literal["last", "sum", "mean", "max"] | None = Field(
        default=None, exclude_if=lambda given: given is None
    )
    """For `gymnasium`, how the steps' values make the episode's. By default it is the last, but
    for a number that every step gives and that is no running total, the plan must say."""


def _by_key(given: object) -> object:
    """A key, or a list of keys, stands for metrics at their defaults."""
    keys = [given] if isinstance(given, str) else given
    if isinstance(keys, list) and all(isinstance(key, str) for key in keys):
        return {key: {} for key in keys}
    if isinstance(given, dict):
        return {key: settings or {} for key, settings in given.items()}
    return given


def _well_named(metrics: dict[str, Reported]) -> dict[str, Reported]:
    for key in metrics:
        if fault := metric_name_fault(normalize_key(key)):
            raise ValueError(fault)
    return metrics


def _of_whole_episodes(metrics: dict[str, Reported]) -> dict[str, Reported]:
    for key in (key for key, metric in metrics.items() if metric.per_episode not in (None, "last")):
        raise ValueError(f"{key}: only `gymnasium` reads each step's value. Take `per_episode` out")
    return metrics


StepwiseMetrics = Annotated[
    dict[str, Reported],
    BeforeValidator(_by_key, json_schema_input_type=dict[str, Reported | None] | list[str] | str),
    AfterValidator(_well_named),
]
ReportedMetrics = Annotated[StepwiseMetrics, AfterValidator(_of_whole_episodes)]


def declared(reported: Mapping[str, Reported]) -> dict[str, Metric]:
    own = {"label", "per_episode"}
    return {
        normalize_key(key): Metric(metric.label or key, **metric.model_dump(exclude=own))
        for key, metric in sorted(reported.items())
    }


def only(reported: Mapping[str, Reported], names: Collection[str]) -> dict[str, Reported]:
    return {key: metric for key, metric in reported.items() if normalize_key(key) in names}


def unlabelled(identity: dict[str, Any]) -> dict[str, Any]:
    """An environment's identity, less what only says how its metrics are shown and judged."""
    settings = identity["settings"]
    metrics = {
        key: {
            name: value
            for name, value in metric.items()
            if name == "censored_at" or (name == "per_episode" and value != "last")
        }
        for key, metric in settings.get("metrics", {}).items()
    }
    return identity | {"settings": settings | {"metrics": metrics}} if metrics else identity
