"""The protocol: the part of a plan that a registration freezes."""

from collections.abc import Iterable
from typing import Any

from rltrials.api.component import Component
from rltrials.api.settings.trees import Mismatch, mismatches
from rltrials.api.source_hashes import as_one_program
from rltrials.migration.names import registered_settings
from rltrials.plan.arms import Arm
from rltrials.plan.decision_rule import Stages
from rltrials.plan.evaluation import EVALUATION_VERSION
from rltrials.plan.tuning import nested
from rltrials.provenance.identity import FILES
from rltrials.storage.plans import Difference
from rltrials.storage.secrets import withhold
from rltrials.study.grid import Grid
from rltrials.study.outline import StoredGrid

_FROZEN = {"budget", "snapshots", "evaluation", "metric", "analysis"}


def protocol(grid: Grid, defaults: bool = True) -> dict[str, Any]:
    """Every frozen setting, as it compares with the study's registration."""
    return grid.naming.old.as_registered(to_register(grid, defaults))


def to_register(grid: Grid, defaults: bool = True) -> dict[str, Any]:
    """Every frozen setting, in a form that no order in the plan's file affects."""
    plan = grid.plan
    options: dict[str, Any] = {"mode": "json", "by_alias": True, "exclude_defaults": not defaults}

    def settings(component: Component, tuned: Iterable[str] = ()) -> dict[str, Any]:
        # Code that alters results changes the protocol as a setting does.
        sources = as_one_program(component.sources())
        beyond = {"sources": sources, "version": _raised(component.version)}
        frozen = component.model_dump(exclude=nested(dict.fromkeys(tuned, True)), **options)
        return frozen | {key: value for key, value in beyond.items() if value}

    def resolved(arm: Arm) -> dict[str, Any]:
        parts: dict[str, Any] = {"environment": settings(arm.environment)}
        search = grid.searches.get(arm.name)
        if learner := (search.arms[arm.task] if search else arm).learner:
            parts["learner"] = settings(learner, search.space if search else ())
        if arm.trained and (arm.task or plan.overrides(arm.name).budget):
            parts["budget"] = plan.budget_of(arm.name, arm.task)
        return parts | ({"start_from": arm.source.name} if arm.source else {})

    def on_all_tasks(name: str) -> dict[str, Any]:
        by_task = {arm.task: resolved(arm) for arm in grid.by_task[name]}
        own = name in grid.arms and plan.overrides(name).tuning
        tuning = {"tuning": own.model_dump(**options)} if own else {}
        return by_task.get(None, {"suite": by_task}) | tuning

    played = [arm for arms in grid.by_task.values() for arm in arms]
    data = grid.naming.project.data | grid.naming.project.serving
    return plan.model_dump(include=_FROZEN, **options) | {
        **({"evaluation_version": EVALUATION_VERSION} if _raised(EVALUATION_VERSION) else {}),
        **({"tuning": plan.tuning.model_dump(**options)} if plan.tuning else {}),
        **({"stages": _stages(plan.staging)} if plan.staging else {}),
        **({"factors": plan.cells} if plan.factors else {}),
        **({"suite": _suite(grid)} if plan.suite else {}),
        **({"data_files": data} if data else {}),
        **({FILES: grid.naming.files(played)} if grid.naming.project.uses_code else {}),
        "seeds": sorted(plan.seeds),
        "hypotheses": {claim.id: claim.model_dump(**options) for claim in plan.hypotheses},
        "arms": {name: on_all_tasks(name) for name in grid.arms}
        | {
            name: {"logs": arm.source.model_dump(**options) | {"sha256": arm.files_hash}}
            | ({"budget": budget} if (budget := plan.arms[name].budget) else {})
            for name, arm in grid.imported.items()
        },
        "baselines": {name: on_all_tasks(name) for name in grid.baselines},
    }


def design_key(grid: Grid) -> str:
    """A hash of the protocol and of the evaluations that it judges."""
    if isinstance(grid, StoredGrid):
        return grid.outline.design_key
    # The names of the runs and of their evaluations stand for the project's files.
    whole, chosen = (_without_files(to_register(grid, defaults)) for defaults in (True, False))
    return grid.naming.looks_key(whole, chosen, list(grid.runs), grid.evaluation_key)


def _without_files(protocol: dict[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in protocol.items() if key != FILES}


def _suite(grid: Grid) -> dict[str, Any]:
    """With the numbers from a file of reference scores, and not its name."""
    return {
        name: dict(zip(("low", "high"), grid.references.get(name, ()), strict=False))
        | {"floor": task.floor}
        for name, task in grid.plan.suite.items()
    }


def _stages(stages: Stages) -> dict[str, Any]:
    futility = [stages.futility(look) for look in range(1, stages.looks)]
    return {"size": stages.size, "order": list(stages.seeds), "futility": futility}


def _raised(version: int) -> int | None:
    return version if version > 1 else None


def differences(registered: dict[str, Any], grid: Grid) -> list[Difference]:
    """How a plan departs from a registered protocol."""
    return compare_protocols(registered, protocol(grid), protocol(grid, defaults=False))


def compare_protocols(
    registered: dict[str, Any], actual: dict[str, Any], chosen: dict[str, Any]
) -> list[Difference]:
    """`chosen` is `actual` without the settings that are at their defaults."""
    settings = registered_settings(registered)
    if FILES not in registered:  # An earlier release did not record them.
        actual, chosen = _without_files(actual), _without_files(chosen)
    changed = [it for it in mismatches(settings, actual) if not (it.added or _arrived(it))]
    # A later release's option is no departure while it is left at its default.
    added = [it for it in mismatches(settings, chosen) if it.added]
    return [_withheld(it) for it in sorted(changed + added, key=lambda it: it.keys)]


def _arrived(mismatch: Mismatch) -> bool:
    """Logs that were registered before they existed have no hash to keep to."""
    return mismatch.keys[2:] == ("logs", "sha256") and mismatch.before is None


def _withheld(mismatch: Mismatch) -> Difference:
    """An amendment that takes a secret out must not repeat it, in stats.json for one."""
    key = mismatch.place
    before, after = withhold(mismatch.before, key), withhold(mismatch.after, key)
    return Difference(setting=key, before=before, after=after)
