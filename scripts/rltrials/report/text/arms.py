"""The settings of a study's arms, what sets each apart, and what each baseline does."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rltrials.api.settings.trees import flatten
from rltrials.plan.arms import Arm
from rltrials.report.redaction import redact
from rltrials.study.grid import Grid
from rltrials.study.protocol import protocol
from rltrials.words import listing

MAX_VALUES = 3
"""Of one setting over the tasks of a suite."""
_ALWAYS = ("environment.kind", "learner.kind", "budget")
_NO_SETTINGS = ("sources", "version")  # The protocol keeps these of a component's code.

ArmSettings = Mapping[str, Mapping[str | None, Mapping[str, str]]]
"""By arm, task and dotted key."""


def settings(arm: Arm) -> dict[str, str]:
    """An arm's settings as a plan would spell them, under keys such as `learner.gamma`."""
    roles = redact(arm.settings())
    return {key: value for role in roles for key, value in _flattened(role, roles[role])}


def arm_descriptions(grid: Grid) -> dict[str, list[str]]:
    """The lines that describe each arm and baseline."""
    frozen = protocol(grid)
    # Secrets and paths that differ may read alike once they are redacted.
    varied = _varied(
        _by_arm_and_task(grid, frozen), _by_arm_and_task(grid, protocol(grid, defaults=False))
    )
    shown = _by_arm_and_task(grid, redact(frozen))
    lines = {
        name: [*_levels(grid, name), *_differences(grid, name, shown[name], varied)]
        or ["It has the plan's settings."]
        for name in grid.arms
    }
    lines |= {name: ["Its scores were read from existing files."] for name in grid.imported}
    for name, arm in grid.baselines.items():
        own = _unshared(shown, name, grid.arms, varied)
        lines[name] = [_baseline(arm), *_differences(grid, name, shown[name], own)]
    return lines


def _by_arm_and_task(grid: Grid, frozen: Mapping[str, Any]) -> ArmSettings:
    def of_run(arm: Arm, given: Mapping[str, Any]) -> dict[str, str]:
        flat = {
            key: value
            for role in ("environment", "learner")
            for key, value in _flattened(role, given.get(role, {}))
            if key.split(".")[1] not in _NO_SETTINGS
        }
        budget = grid.plan.budget_of(arm.name, arm.task) if arm.trained else None
        return flat | ({"budget": f"{budget:,}", "steps": f"{arm.steps:,}"} if budget else {})

    blocks = frozen["arms"] | frozen["baselines"]
    return {
        name: {
            arm.task: of_run(arm, blocks[name]["suite"][arm.task] if arm.task else blocks[name])
            for arm in arms
        }
        for name, arms in grid.by_task.items()
    }


def _varied(settings: ArmSettings, chosen: ArmSettings) -> list[str]:
    """The keys in which two arms differ on a task, but for defaults that only one kind has."""
    given = dict.fromkeys([*_ALWAYS, *_keys(chosen)])

    def differs(key: str, task: str | None) -> bool:
        role = key.partition(".")[0]
        # A baseline has no budget, and may have no learner.
        runs = (arm[task] for arm in settings.values())
        values = {own.get(key) for own in runs if role in own or f"{role}.kind" in own}
        return len(values if key in given else values - {None}) > 1

    tasks = next(iter(settings.values()), ())
    return [key for key in given | _keys(settings) if any(differs(key, task) for task in tasks)]


def _keys(settings: ArmSettings) -> dict[str, None]:
    return {key: None for arm in settings.values() for own in arm.values() for key in own}


def _unshared(settings: ArmSettings, name: str, arms: Iterable[str], keys: list[str]) -> list[str]:
    """Those of the keys in which a baseline is like none of the arms."""
    unshared = {
        key
        for task, own in settings[name].items()
        for key in own
        if all(settings[arm][task].get(key) != own[key] for arm in arms)
    }
    return [key for key in keys if key in unshared]


def _levels(grid: Grid, name: str) -> Iterator[str]:
    if levels := grid.plan.cells[name]:
        yield f"It has {listing(f'{factor}={level}' for factor, level in levels.items())}."
    if source := grid.arms[name].source:
        yield f"It starts from the final policy of {source.name}."


def _differences(
    grid: Grid, name: str, by_task: Mapping[str | None, Mapping[str, str]], varied: list[str]
) -> Iterator[str]:
    fields = {
        f"{role}.{field}"
        for arm in grid.by_task[name]
        for role, own in arm.settings().items()
        for field in own
    }
    tuned = (
        {f"learner.{key}" for key in search.space} if (search := grid.searches.get(name)) else ()
    )
    for key in varied:
        if key == "steps" and all(own[key] == own["budget"] for own in by_task.values()):
            continue
        if "." in key and ".".join(key.split(".")[:2]) not in fields:
            continue  # It is a setting of another kind of learner or environment.
        tasks = defaultdict(list)
        for task, own in by_task.items():
            tasks[own.get(key, "tuned" if key in tuned else "not set")].append(task)
        if len(tasks) > MAX_VALUES:
            yield f"`{key}` differs by task, as the protocol lists."
            continue
        *rare, usual = sorted(tasks, key=lambda value: len(tasks[value]))
        exceptions = "; ".join(f"{value} on {listing(tasks[value])}" for value in rare)
        label = "Steps, in whole updates" if key == "steps" else f"`{key}`"
        yield f"{label}: {usual}" + (f" (but {exceptions})" if rare else "")


def _baseline(arm: Arm) -> str:
    owner = arm.learner or arm.environment
    return (
        owner.baselines()[arm.name].description
        or f"An untrained policy that {owner.kind} provides."
    )


def _flattened(key: str, value: Any) -> Iterator[tuple[str, str]]:
    for name, leaf in flatten({key: value}).items():
        yield name, leaf if isinstance(leaf, str) else json.dumps(leaf, ensure_ascii=False)
