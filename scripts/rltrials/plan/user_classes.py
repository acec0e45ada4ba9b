"""An environment or a learner that a plan names as `module:Class`, or another package offers."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rltrials.api.component import Baseline, Component
from rltrials.api.environment import Environment, Metric, metric_name_fault
from rltrials.api.learner import Learner, owns_loop
from rltrials.api.settings.base import validate
from rltrials.api.user_code import defined_at, located, user_code_errors
from rltrials.errors import UserError


def checked(model: Any, base: type[Component]) -> Any:
    if fault := _fault(model, base):
        raise UserError(f"{defined_at(model)} {fault}")
    return model


def _fault(model: Any, base: type[Component]) -> str | None:
    if not (isinstance(model, type) and issubclass(model, base)):
        fault = f"is not a subclass of rltrials.{base.__name__}."
        if base is Environment and hasattr(model, "branch"):
            return f"{fault} Name the rltrials.TextEnvironment whose `make` returns this TextEnv."
        if base is Environment and (hasattr(model, "step") or inspect.isfunction(model)):
            return (
                f"{fault} For a Gymnasium environment, write `kind: gymnasium`, and this as `id`."
            )
        return fault
    missing = set(model.__abstractmethods__)
    if issubclass(model, Learner) and not owns_loop(model):
        missing |= set() if _writes(model, "stride") else {"stride"}
        missing |= set() if _writes(model, "trainer", "batch_trainer") else {"trainer"}
    if issubclass(model, Learner) and _writes(model, "batched_as"):
        missing |= set() if _writes(model, "run_batch", "batch_trainer") else {"batch_trainer"}
    if missing:
        return f"must define {', '.join(sorted(missing))}."
    if getattr(model, "interface", None) not in ("control", "text"):
        return 'must set `interface = "control"` or `interface = "text"`.'
    for name in model.model_fields:
        if hasattr(base, name):
            return f"has a setting {name!r}, a name that rltrials.{base.__name__} uses. Rename it."
        if name != name.lower():
            return f"has a setting {name!r}. Name it in lower case, as a plan's keys are read."
    return None


def _writes(model: type[Learner], *names: str) -> bool:
    """Whether it has its own form of any of these members."""
    return any(getattr(model, name) is not vars(Learner)[name] for name in names)


def build(model: Any, settings: Mapping[str, Any], where: str, folder: Path) -> Any:
    """The component, once it has answered all that the grid will ask of it."""
    with user_code_errors(f"{where}: {settings['kind']}"):
        component = located(validate(model, settings, where), folder)
        fault = _misdeclared(component)
    if fault:
        raise UserError(f"{where}: in {defined_at(model)}, {fault}")
    return component


def _misdeclared(component: Environment | Learner) -> str | None:
    code = Component.sources(component)
    for name in ("sources", "used_sources"):
        if not code.items() <= getattr(component, name)().items():
            return f"`{name}` must add to `super().{name}()`, which holds the hashes of the code."
    if not _maps_to(component.baselines(), Baseline):
        return "`baselines` must return a dict of names and rltrials.Baseline."
    if isinstance(component, Learner):
        if not (isinstance(component.stride, int) and component.stride > 0):
            return "`stride` must be a @property that gives a positive int."
        return None
    tasks = component.tasks()
    if not (isinstance(tasks, list) and tasks and all(isinstance(task, str) for task in tasks)):
        return "`tasks` must return a list of one or more names."
    if not set(component.tasks_not_trained_on()) <= set(tasks):
        return "`tasks_not_trained_on` must return a list of names that are among its `tasks`."
    if not _maps_to(component.metrics(), Metric):
        return "`metrics` must return a dict of names and rltrials.Metric."
    return next(filter(None, map(metric_name_fault, component.metrics())), None)


def _maps_to(given: object, kind: type) -> bool:
    return isinstance(given, dict) and all(isinstance(value, kind) for value in given.values())
