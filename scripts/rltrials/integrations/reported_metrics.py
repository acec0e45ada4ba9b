"""Metrics that an environment reports at the end of an episode, as a plan declares them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from rltrials.api.environment import Metric, metric_name_fault
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Real

T = TypeVar("T")

BUILT_IN = ("return", "length")
"""Every episode has these, so a plan only says how they are shown and judged."""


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
    for key, metric in metrics.items():
        if normalize_key(key) in BUILT_IN:
            _check_built_in(key, metric)
        elif fault := metric_name_fault(normalize_key(key)):
            raise ValueError(fault)
    return metrics


def _check_built_in(key: str, metric: Reported) -> None:
    if idle := sorted(metric.changed().keys() & {"censored_at", "per_episode"}):
        raise ValueError(f"{key}: every episode has one {key}. Take `{idle[0]}` out")
    if metric.best is None or metric.worst is None:
        return
    if (metric.best < metric.worst) != metric.lower_is_better:
        better = "lower" if metric.lower_is_better else "higher"
        raise ValueError(f"{key}: {better} is better, so `best` must be {better} than `worst`")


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


def measured(reported: Mapping[str, T]) -> dict[str, T]:
    """Those that the environment must give."""
    return {key: it for key, it in reported.items() if normalize_key(key) not in BUILT_IN}


def described(built_in: dict[str, Metric], reported: Mapping[str, Reported]) -> dict[str, Metric]:
    """`return` and `length`, with what the plan says of them."""
    said = {normalize_key(key): metric.changed() for key, metric in reported.items()}
    return {name: replace(metric, **said.get(name, {})) for name, metric in built_in.items()}


def declared(reported: Mapping[str, Reported]) -> dict[str, Metric]:
    own = {"label", "per_episode"}
    return {
        normalize_key(key): Metric(metric.label or key, **metric.model_dump(exclude=own))
        for key, metric in sorted(measured(reported).items())
    }


def only(reported: Mapping[str, Reported], names: Collection[str]) -> dict[str, Reported]:
    return {key: metric for key, metric in reported.items() if normalize_key(key) in names}


def unlabelled(identity: dict[str, Any]) -> dict[str, Any]:
    """An environment's identity, less what only says how its metrics are shown and judged."""
    settings = identity["settings"]
    if not (given := settings.get("metrics")):
        return identity
    metrics = {
        key: {
            name: value
            for name, value in metric.items()
            if name == "censored_at" or (name == "per_episode" and value != "last")
        }
        for key, metric in measured(given).items()
    }
    return identity | {"settings": settings | {"metrics": metrics}}
