"""An arm with its components built."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rltrials.api.component import Recipe
from rltrials.api.environment import Environment, Metric, metric_name_fault
from rltrials.api.learner import Learner
from rltrials.errors import UserError
from rltrials.plan.evaluation import Evaluation
from rltrials.storage.paths import RunKey


@dataclass(frozen=True)
class Arm:
    """An arm or a baseline. In a suite there is one of these for each task."""

    name: str
    environment: Environment
    learner: Learner | None
    """None for a baseline that the environment plays by itself. If tuned, the winner's."""
    snapshots: tuple[int, ...] = (0,)
    """The steps that are evaluated. A baseline is evaluated at step 0."""
    task: str | None = None
    reported_metric: str | None = None
    """The plan's metric, if the learner reports its own scores in place of an evaluation."""
    source: "Arm | None" = None
    """The arm whose final policy it starts from."""
    sampled_metrics: Mapping[str, Metric] = field(default_factory=dict, kw_only=True)
    """Those that `evaluation.samples` adds."""
    logged_metrics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, kw_only=True)
    """Those that it reports beside the plan's metric, and how each is found in its log."""

    def __str__(self) -> str:
        return str(self.run_key(None))

    def run_key(self, seed: int | None) -> RunKey:
        return RunKey(self.name, seed, self.task)

    @property
    def tasks(self) -> dict[str, str]:
        """What it is evaluated on: by the study's name for each task, the environment's."""
        return {self.task or task: task for task in self.environment.tasks()}

    @property
    def held_out(self) -> list[str]:
        """The tasks that neither it nor an arm that it starts from ever trains on."""
        unseen = self.environment.tasks_not_trained_on()
        own = [task for task, id in self.tasks.items() if id in unseen]
        return [task for task in own if not self.source or task in self.source.held_out]

    @property
    def steps(self) -> int:
        return self.snapshots[-1]

    @property
    def lineage(self) -> list["Arm"]:
        """This arm, the one that it starts from, and so on."""
        return [self, *(self.source.lineage if self.source else ())]

    @property
    def trained(self) -> bool:
        return self.steps > 0

    @property
    def text(self) -> bool:
        return self.environment.interface == "text"

    @property
    def metrics(self) -> dict[str, Metric]:
        """Those that it has scores on."""
        own = scored_metrics(self.environment)
        if self.reported_metric:
            return {n: own.get(n, Metric(n.replace("_", " ").capitalize())) for n in self.reported}
        return {**own, **self.sampled_metrics}

    @property
    def reported(self) -> dict[str, Mapping[str, Any]]:
        """All that its learner reports, the plan's metric first."""
        return {self.reported_metric: {}, **self.logged_metrics} if self.reported_metric else {}

    def with_samples(self, evaluation: Evaluation) -> "Arm":
        return replace(self, sampled_metrics=evaluation.sampled_metrics(self.environment))

    def needs_device(self, stage: str) -> bool:
        """Reading scores from a log needs none, and nor does the environment's own baseline."""
        return self.learner is not None and not (stage == "evaluate" and self.reported_metric)

    def reporting(self) -> dict[str, Any]:
        """What decides the scores that its learner reports."""
        own = self.learner and self.learner.self_reporting()
        scores = own and {key: value for key, value in own.items() if key != "metrics"}
        further = {"metrics": self.logged_metrics} if self.logged_metrics else {}
        return {"metric": self.reported_metric, "scores": scores, **further}

    def components(self) -> list[Environment | Learner]:
        return [self.environment, self.learner] if self.learner else [self.environment]

    def settings(self) -> dict[str, Any]:
        """Every setting, by role."""
        roles = zip(("environment", "learner"), self.components(), strict=False)
        return {role: part.model_dump(mode="json", by_alias=True) for role, part in roles}

    def playing(self, evaluation: Evaluation) -> dict[str, Any]:
        """By dotted key, the settings that decide how it plays even before any training."""
        return {
            f"{role}.{key}": value
            for role, part in zip(("environment", "learner"), self.components(), strict=False)
            for key, value in part.playing(evaluation.actions == "greedy").items()
        }

    def playing_as(self, other: "Arm", evaluation: Evaluation) -> "Arm":
        parts: dict[str, Any] = {"environment": self.environment, "learner": self.learner}
        for dotted, value in other.playing(evaluation).items():
            role, key = dotted.split(".")
            if key in type(parts[role]).model_fields:
                parts[role] = parts[role].model_copy(update={key: value})
        return replace(self, **parts)

    def recipes(self) -> list[Recipe]:
        return [recipe for component in self.components() for recipe in component.recipes()]


def trained_arm(
    name: str,
    task: str | None,
    environment: Environment,
    learner: Learner,
    snapshots: tuple[int, ...],
    metric: str,
    judged: Collection[str],
) -> Arm:
    """`judged` holds the metrics that the plan judges this arm on."""
    if (reporting := learner.self_reporting()) is None:
        return Arm(name, environment, learner, snapshots, task)
    if metric not in ("return", "length") and (fault := metric_name_fault(metric)):
        raise UserError(f"metric: {fault} The key in the script's log goes under learner.scores.")
    if metric in (logged := reporting.get("metrics", {})):
        raise UserError(
            f"learner.scores.metrics: {metric} is the plan's `metric`, which is read from "
            "learner.scores.key. Give its key there, and list only the others under `metrics`."
        )
    # An external environment's metrics can only be in the log, by default under their own names.
    declared = environment.metrics().keys() - {metric} if environment.is_external() else set()
    logged = {it: {"key": it} for it in declared.intersection(judged)} | logged
    further = dict(sorted(logged.items()))
    return Arm(name, environment, learner, snapshots, task, metric, logged_metrics=further)


def scored_metrics(environment: Environment) -> dict[str, Metric]:
    """An environment's metrics, with the share of episodes that reached each censored event."""
    own = environment.metrics()
    reached = {
        f"{name}_reached": Metric(f"{metric.label}: share reached", best=1, worst=0)
        for name, metric in own.items()
        if metric.censored_at is not None
    }
    return own | reached | environment.built_in_metrics()
