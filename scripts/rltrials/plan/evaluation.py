"""The `evaluation` block of a plan."""

import re
import shlex
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from rltrials.api.environment import Environment, Metric, evaluation_seeds
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Count, Natural, Positive, as_list, without_duplicates

# Raise it with any change of the episode loop that alters scores.
EVALUATION_VERSION = 1
ASKING = ("episodes", "seed", "samples", "temperature", "pass_at", "final_samples_only")
"""The settings that decide what a policy is asked. All others may alter its answers."""


def _or_all(given: object, count: ValidatorFunctionWrapHandler) -> Any:
    """In place of a union, which would report one fault twice."""
    return "all" if normalize_key(given) == "all" else TypeAdapter(Count).validate_python(given)


def _can_serve(command: str) -> str:
    shlex.split(command)  # Its error names the quote that is left open.
    if set(re.findall(r"(?<!\{)\{(\w+)\}", command)) - {"plan"} != {"model", "port"}:
        raise ValueError(
            "the command needs {model} and {port}, and may have {plan}, as in "
            "`vllm serve {model} --host 127.0.0.1 --port {port}`"
        )
    return command


def sampled_name(metric: str, k: int | None = None) -> str:
    """That of a metric's mean over the samples, or of its pass@k."""
    return f"{metric}_sampled" if k is None else f"{metric}_pass_at_{k}"


class Evaluation(Settings):
    """How every snapshot and baseline is played."""

    episodes: Annotated[Count | Literal["all"], WrapValidator(_or_all)] = 20
    """Episodes for each snapshot and task, the same for every arm and baseline. For a data set
    the default is `all`, which asks every test row once, and a number takes a random subset."""
    seed: Natural = 42
    """Decides those episodes. Their seeds never meet those of training."""
    actions: Literal["greedy", "sampled"] = "greedy"
    """Take the likeliest action, or draw one."""
    samples: Natural = 0
    """For a data set: further answers to draw for each question. A metric's mean over them is the
    metric `NAME_sampled`."""
    temperature: Positive = 1.0
    """That of the `samples`, for every arm and baseline."""
    pass_at: Annotated[
        tuple[Count, ...],
        BeforeValidator(as_list, json_schema_input_type=list[int] | int),
        AfterValidator(without_duplicates),
        AfterValidator(lambda counts: tuple(sorted(counts))),
    ] = ()
    """For each k, the metric `NAME_pass_at_k` is the chance that one of k samples scores at
    least 1."""
    final_samples_only: bool = False
    """Draw `samples` from the final snapshot alone, so that their metrics have no curve."""
    serve: Annotated[str, AfterValidator(_can_serve)] | None = None
    """A command that starts an OpenAI-compatible server, which then answers in place of our
    sampler. `{model}` is a folder with the policy's whole model, `{port}` a free port, and `{plan}`
    the plan's folder. No shell reads it."""

    @model_validator(mode="after")
    def _has_enough_samples(self) -> Self:
        if (most := max(self.pass_at, default=0)) > self.samples:
            raise ValueError(f"pass_at {most} needs at least as many `samples`, not {self.samples}")
        if "temperature" in self.changed() and not self.samples:
            raise ValueError(
                "temperature is that of the `samples`, so give some. With `actions: sampled`, "
                "set learner.temperature"
            )
        if self.final_samples_only and not self.samples:
            raise ValueError("final_samples_only limits the `samples`, so give some")
        return self

    def sampled_metrics(self, environment: Environment) -> dict[str, Metric]:
        """Those that the samples add to the environment's."""
        added = {}
        for name, metric in environment.metrics().items() if self.samples else ():
            added[sampled_name(name)] = replace(metric, label=f"{metric.label}, sampled")
            for k in () if metric.lower_is_better else self.pass_at:
                added[sampled_name(name, k)] = Metric(f"{metric.label}, pass@{k}", best=1, worst=0)
        return added


def episode_seeds(environment: Environment, task: str, settings: Evaluation) -> list[int]:
    """Those that evaluation plays. The seed of a question is its place in the list."""
    if (groups := environment.questions(task)) is None:
        assert settings.episodes != "all"
        return evaluation_seeds(settings.seed, settings.episodes)
    order = np.random.default_rng(settings.seed).permutation(len(groups)).tolist()
    return sorted(order if settings.episodes == "all" else order[: settings.episodes])
