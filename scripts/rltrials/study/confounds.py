"""Refuses, before any job, arms that would differ in more than their plan says."""

from rltrials.api.component import Component, users_module
from rltrials.api.learner import Learner
from rltrials.errors import UserError
from rltrials.plan.kinds import fields_of, keys_of
from rltrials.study.grid import Grid


def check_confounds(grid: Grid) -> None:
    for role in ("environment", "learner"):
        _check_inherited(grid, role)


def _check_inherited(grid: Grid, role: str) -> None:
    """An arm of another kind must not lose a setting that it inherits."""
    plan, arms = grid.plan, grid.trained_arms()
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
    # A user's class declares all that it takes.
    users_own = bool(users_module(own)) and not hasattr(own, "options")
    return alike or needs_a_model or users_own or other.is_external()
