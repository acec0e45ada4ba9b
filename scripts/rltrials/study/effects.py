"""A setting has its effect, or is refused, and so are two arms that would do the very same."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from rltrials.api.component import Component, Site, users_module
from rltrials.api.learner import Learner
from rltrials.api.settings.base import digest
from rltrials.errors import UserError, abridged
from rltrials.plan.arms import Arm
from rltrials.plan.kinds import fields_of, keys_of
from rltrials.plan.tuning import dotted, overlap
from rltrials.provenance.identity import scoring
from rltrials.study.grid import Grid

_ROLES = ("environment", "learner")
Idle = dict[str, str]
"""By a key such as `learner.gamma`, why a setting has no effect. One with no reason is harmless."""


def check_effects(grid: Grid, site: Site, begun: Collection[str] = ()) -> None:
    """The arms that have `begun` are spared, so that a study of an earlier release resumes."""
    idle = {str(arm): _idle(grid, arm, site) for arm in grid.own_arms()}
    for first, second in twins(grid, idle):
        if first not in begun or second not in begun:
            raise UserError(_sameness(grid, first, second, idle))
    for name in (name for name in grid.arms if name not in begun):
        _check_commands(grid.by_task[name])
    # What the arms share need not apply to each of them.
    setters = defaultdict(list)
    for arm in grid.own_arms():
        for key in _written(grid, arm):
            setters[key].append(arm)
    for key, arms in setters.items():
        reasons = [idle[str(arm)].get(key) for arm in arms]
        if all(reasons) and any(arm.name not in begun for arm in arms):
            names = abridged(list(dict.fromkeys(arm.name for arm in arms)), separator=", ")
            raise UserError(f"{key} has no effect in {names}: {reasons[0]}. Otherwise take it out.")


def check_actions(grid: Grid) -> None:
    deaf = ignoring_actions(grid)
    if grid.plan.evaluation.actions == "sampled" and deaf.keys() == grid.arms.keys():
        raise UserError(
            f"evaluation.actions has no effect in {abridged(list(deaf), separator=', ')}: "
            f"{next(iter(deaf.values()))}. Take it out."
        )


def ignoring_actions(grid: Grid) -> dict[str, str]:
    """By arm, why its policy plays alike whether it is asked for greedy or sampled actions."""
    learners = {name: arm.learner for name, arm in grid.arms.items() if arm.learner}
    return {name: why for name, it in learners.items() if (why := it.ignores_greedy())}


def twins(
    grid: Grid, idle: dict[str, Idle] | None = None, tasks: Collection[str] | None = None
) -> list[tuple[str, str]]:
    """The pairs of arms that do the very same on these tasks, or on all.

    Without `idle`, no library is asked.
    """
    idle = idle or {str(arm): _idle(grid, arm, None) for arm in grid.own_arms()}
    conduct = {
        name: digest([_conduct(grid, arm, idle) for arm in grid.on_tasks(name, tasks)])
        for name in grid.arms
    }
    return [(a, b) for a, b in combinations(conduct, 2) if conduct[a] == conduct[b]]


def _idle(grid: Grid, arm: Arm, site: Site | None) -> Idle:
    """In an arm that is tuned, those that are idle whichever trial wins."""
    assert arm.learner is not None
    search = grid.searches.get(arm.name)
    first, *others = (
        learner.idle_settings(arm.environment, site) if site else learner.unused_settings()
        for learner in (search.corners[arm.task] if search else [arm.learner])
    )
    always = {key: reason for key, reason in first.items() if all(key in it for it in others)}
    if not arm.trained and grid.plan.evaluation.actions == "greedy":
        sampling = arm.learner.playing(False).keys() - arm.learner.playing(True).keys()
        always |= dict.fromkeys(
            sampling, "answers are greedy without `evaluation.actions: sampled`"
        )
    environment = arm.environment.unused_settings()
    return dict(dotted({"environment": environment, "learner": always}))


def _check_commands(arms: list[Arm]) -> None:
    """A script learns of its task from its command alone."""
    tasks: dict[str, str | None] = {}
    for arm in arms:
        if (learner := arm.learner) and learner.is_external():
            first = tasks.setdefault(digest(learner.effective_settings()), arm.task)
            if first != arm.task:
                raise UserError(
                    f"suite: {arm.name} runs the same command on {first} and {arm.task}, so its "
                    "runs would be copies that count twice. Put {task} in learner.run, or give "
                    "each task `arguments` of its own."
                )


def _written(grid: Grid, arm: Arm) -> Iterator[str]:
    """The settings that the plan itself tunes for an arm, or moves from their defaults."""
    plan = grid.plan
    for role, component in zip(_ROLES, arm.components(), strict=True):
        changed = dict(dotted({role: component.changed()}))
        for layer in (plan, *plan.layers(arm.name, arm.task)):
            yield from (key for key, _ in dotted({role: getattr(layer, role)}) if key in changed)
    if search := grid.searches.get(arm.name):
        yield from (f"learner.{key}" for key in search.space)


def _conduct(grid: Grid, arm: Arm, idle: dict[str, Idle]) -> Any:
    """All that decides how an arm trains and is scored, however its plan spells that."""
    assert arm.learner is not None
    parts = grid.naming.named(arm).identity.chosen()
    environment, learner = parts["environment"], parts["learner"]
    if arm.name not in grid.searches:
        learner["settings"] = arm.learner.effective_settings()
    for role, identity in zip(_ROLES, (environment, learner), strict=True):
        identity["settings"] = {
            key: int(value) if isinstance(value, float) and value.is_integer() else value
            for key, value in dotted({role: identity.get("settings", {})})
            if not any(overlap(key, other) for other in idle[str(arm)])
        }
    # A script that scores itself learns of the environment only what its command says.
    reporting = replace(arm, logged_metrics={}).reporting()
    scored = reporting if arm.reported_metric else [environment, scoring(arm)]
    return [learner, scored, arm.steps, arm.source and _conduct(grid, arm.source, idle)]


def _sameness(grid: Grid, a: str, b: str, idle: dict[str, Idle]) -> str:
    causes: dict[str, str] = {}
    for pair in zip(grid.by_task[a], grid.by_task[b], strict=True):
        first, second = (
            dict(dotted(arm.settings()), budget=grid.plan.budget_of(arm.name, arm.task))
            for arm in pair
        )
        reasons = {key: why for arm in pair for key, why in idle[str(arm)].items()}
        reasons["budget"] = "both are rounded up to the same number of updates"
        causes |= {
            k: reasons.get(k, "") for k in first | second if first.get(k, ...) != second.get(k, ...)
        }
    if not causes:
        return (
            f"arms: {a} and {b} have the same settings and seeds, so their runs would be copies. "
            "Give one of them a setting of its own, or take it out."
        )
    why = "; ".join(dict.fromkeys(filter(None, causes.values())))
    return (
        f"arms: {a} and {b} would do the very same. They differ only in {', '.join(causes)}, to "
        f"no effect{': ' if why else ''}{why}. Make them differ, or take one out."
    )


def check_confounds(grid: Grid) -> None:
    """Refuse arms that would differ in more than their plan says."""
    for role in _ROLES:
        _check_inherited(grid, role)


def _check_inherited(grid: Grid, role: str) -> None:
    """An arm of another kind must not lose a setting that it inherits."""
    plan, arms = grid.plan, grid.own_arms()
    parts = [part for owner in (grid, *arms) if (part := getattr(owner, role))]
    for arm in arms:
        if (own := getattr(arm, role)).is_external():
            continue
        blocks = [getattr(layer, role) for layer in (plan, *plan.layers(arm.name, arm.task))]
        lost = set().union(*map(keys_of, blocks)) - {"id", *fields_of(type(own))}
        if isinstance(options := getattr(own, "options", None), dict):
            lost -= options.keys()
        for other in parts if lost else ():
            if _has_no_counterparts(other, own):
                lost -= fields_of(type(other))
            elif role == "learner" and not own.trains:  # It needs only what decides how one plays.
                greedy = plan.evaluation.actions == "greedy"
                lost -= fields_of(type(other)) - other.playing(greedy).keys()
        if lost:
            raise UserError(
                f"{arm} would run without {role}.{', '.join(sorted(lost))}, which {own.kind} does "
                f"not take. Move such settings to the arms that take them, and give {arm.name} any "
                "counterparts under its own names. Finished runs are kept."
            )


def _has_no_counterparts(other: Component, own: Component) -> bool:
    """Whether the settings that only `other` has can mean nothing to `own`, under any name."""
    alike = type(other).__module__ == type(own).__module__  # Such as ppo and a2c.
    needs_a_model = isinstance(other, Learner) and bool(other.recipes()) and not own.recipes()
    # A user's class declares all that it takes, and so does a learner that wraps no library.
    small = isinstance(own, Learner) and not type(own).__module__.startswith("rltrials.")
    complete = (small or bool(users_module(own))) and not hasattr(own, "options")
    return alike or needs_a_model or complete or other.is_external()
