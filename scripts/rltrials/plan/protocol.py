"""The protocol: the part of a plan that a registration freezes."""

from collections.abc import Iterator
from typing import Any

from rltrials.plan.components import Component
from rltrials.plan.grid import EVALUATION_VERSION, Grid

Difference = dict[str, Any]
"""`setting`, a dotted key, and its value `before` and `after`; None stands for absent."""

_FROZEN = {"budget", "snapshots", "evaluation", "metric", "analysis"}


def protocol(grid: Grid, defaults: bool = True) -> dict[str, Any]:
    """Every frozen setting, in a form that no order in the plan's file affects."""
    plan = grid.plan
    options: dict[str, Any] = {"mode": "json", "by_alias": True, "exclude_defaults": not defaults}

    def settings(component: Component | None) -> dict[str, Any]:
        if component is None:
            return {}
        # Code that alters results changes the protocol as a setting does.
        beyond = {"sources": component.sources(), "version": _raised(component.version)}
        return component.model_dump(**options) | {k: v for k, v in beyond.items() if v}

    def resolved(group: str) -> dict[str, Any]:
        return {
            name: {"environment": settings(arm.environment)}
            | ({"learner": settings(arm.learner)} if arm.learner else {})
            for name, arm in getattr(grid, group).items()
        }

    return plan.model_dump(include=_FROZEN, **options) | {
        **({"evaluation_version": EVALUATION_VERSION} if _raised(EVALUATION_VERSION) else {}),
        "seeds": sorted(plan.seeds),
        "hypotheses": {claim.id: claim.model_dump(**options) for claim in plan.hypotheses},
        "arms": resolved("arms"),
        "baselines": resolved("baselines"),
    }


def _raised(version: int) -> int | None:
    return version if version > 1 else None


def differences(registered: dict[str, Any], grid: Grid) -> list[Difference]:
    """How a plan departs from a registered protocol."""
    return list(_compare("", registered, protocol(grid), protocol(grid, defaults=False)))


def _compare(setting: str, before: Any, after: Any, chosen: Any) -> Iterator[Difference]:
    """Walk both trees. `chosen` is `after` without the settings that are at their defaults."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        if before != after:
            yield {"setting": setting, "before": before, "after": after}
        return
    chosen = chosen if isinstance(chosen, dict) else {}
    for key in sorted(before.keys() | after.keys()):
        name = f"{setting}.{key}".lstrip(".")
        if key in before:
            yield from _compare(name, before[key], after.get(key), chosen.get(key))
        elif key in chosen:  # Otherwise it is a later release's option, left at its default.
            yield {"setting": name, "before": None, "after": chosen[key]}


def describe(difference: Difference) -> str:
    setting, before, after = (difference[key] for key in ("setting", "before", "after"))
    if after is None and isinstance(before, dict):
        return f"{setting}: removed"
    if before is None and isinstance(after, dict):
        return f"{setting}: added, as {after}"
    return f"{setting}: {before} -> {after}"
