"""What sets each arm of a study apart from the others, and what each baseline does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from rltrials.plan.arms import Arm
from rltrials.plan.grid import Grid
from rltrials.plan.protocol import protocol
from rltrials.reporting.methods import flattened
from rltrials.reporting.redaction import redact
from rltrials.reporting.wording import listing

MAX_VALUES = 3
"""Of one setting over the tasks of a suite."""
_ALWAYS = ("environment.kind", "learner.kind", "budget")
_NO_SETTINGS = ("sources", "version")  # The protocol keeps these of a component's code.

Settings = Mapping[str, Mapping[str | None, Mapping[str, str]]]
"""By arm, task and dotted key."""


def arm_descriptions(grid: Grid) -> dict[str, list[str]]:
    """The lines that describe each arm and baseline."""
    frozen = protocol(grid)
    # Secrets and paths that differ may read alike once they are redacted.
    varied = _varied(_settings(grid, frozen), _settings(grid, protocol(grid, defaults=False)))
    shown = _settings(grid, redact(frozen))
    lines = {
        name: [*_levels(grid, name), *_differences(grid, name, shown[name], varied)]
        or ["It has the plan's settings."]
        for name in grid.arms
    }
    lines |= {name: ["Its scores were read from existing files."] for name in grid.imported}
    return lines | {name: [_baseline(arm)] for name, arm in grid.baselines.items()}


def _settings(grid: Grid, frozen: Mapping[str, Any]) -> Settings:
    def of_run(given: Mapping[str, Any]) -> dict[str, str]:
        flat = {
            key: value
            for role in ("environment", "learner")
            for key, value in flattened(role, given[role])
            if key.split(".")[1] not in _NO_SETTINGS
        }
        return flat | {"budget": f"{given.get('budget', grid.plan.budget):,}"}

    arms = {name: frozen["arms"][name] for name in grid.arms}
    return {
        name: {task: of_run(own) for task, own in arm.get("suite", {None: arm}).items()}
        for name, arm in arms.items()
    }


def _varied(settings: Settings, chosen: Settings) -> list[str]:
    """The keys in which two arms differ on a task, but for the mere defaults of different kinds."""
    keys = [*_ALWAYS, *(key for arm in chosen.values() for own in arm.values() for key in own)]
    tasks = next(iter(settings.values()))
    return [
        key
        for key in dict.fromkeys(keys)
        if any(len({arm[task].get(key) for arm in settings.values()}) > 1 for task in tasks)
    ]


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
        if key != "budget" and ".".join(key.split(".")[:2]) not in fields:
            continue  # It is a setting of another kind of learner or environment.
        tasks = defaultdict(list)
        for task, own in by_task.items():
            tasks[own.get(key, "tuned" if key in tuned else "not set")].append(task)
        if len(tasks) > MAX_VALUES:
            yield f"`{key}` differs by task, as the protocol lists."
            continue
        *rare, usual = sorted(tasks, key=lambda value: len(tasks[value]))
        exceptions = "; ".join(f"{value} on {listing(tasks[value])}" for value in rare)
        yield f"`{key}`: {usual}" + f" (but {exceptions})" * bool(rare)


def _baseline(arm: Arm) -> str:
    owner = arm.learner or arm.environment
    return (
        owner.baselines()[arm.name].description
        or f"An untrained policy that {owner.kind} provides."
    )
