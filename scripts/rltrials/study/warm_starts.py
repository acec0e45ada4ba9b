"""Which arm each arm starts from, and whether it can."""

import graphlib
from contextlib import closing
from typing import Any

from rltrials.api.component import Site
from rltrials.api.settings.base import normalize_key
from rltrials.errors import UserError, suggest
from rltrials.plan.arms import Arm
from rltrials.plan.model import Plan


def source_arms(plan: Plan) -> dict[str, str]:
    """By each arm that has a `start_from`, the arm that this means."""
    sources = {
        name: _source(plan, name, overrides.start_from)
        for name, (overrides, _) in plan.crossed.items()
        if overrides.start_from
    }
    try:
        graphlib.TopologicalSorter({name: [source] for name, source in sources.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise UserError(
            f"arms.{cycle[0]}.start_from: {', which starts from '.join(cycle)}, so none of them "
            "can begin. Take one `start_from` out."
        ) from None
    if sources and plan.tuning:
        name, source = next(iter(sources.items()))
        raise UserError(
            f"arms.{name}.start_from: trials have seeds of their own, for which {source} has no "
            "policy, so a warm start does not go with `tuning`. Compare the candidate settings as "
            "arms of a pilot study instead."
        )
    return sources


def _source(plan: Plan, name: str, given: str) -> str:
    """Where factors cross the arms, an arm's name means that arm at the same levels."""
    known = {normalize_key(arm): arm for arm in plan.crossed}
    for candidate in (given, "-".join([given, *plan.cells[name].values()])):
        if source := known.get(normalize_key(candidate)):
            return source
    where = f"arms.{name}.start_from"
    for names, what in ((plan.baselines, "is a baseline"), (plan.imported, "is not run here")):
        if normalize_key(given) in map(normalize_key, names):
            raise UserError(
                f"{where}: {given} {what}, so it has no trained policy. Name an arm that this "
                "study trains."
            )
    raise UserError(f"{where}: unknown arm {given!r}. {suggest(given, plan.crossed)}")


def check_learners(arm: Arm) -> None:
    if arm.source and not arm.source.trained:
        raise _refusal(arm, "That trains nothing. Give its model as this arm's `learner.model`.")
    if arm.source and arm.learner and arm.source.learner:
        try:
            arm.learner.check_warm_start(arm.source.learner)
        except UserError as error:
            raise _refusal(arm, str(error)) from None


def check_spaces(arm: Arm, site: Site) -> None:
    """Both environments are made, so their inputs must have been prepared."""
    if not arm.source or arm.text or arm.environment == arm.source.environment:
        return
    with (
        closing(arm.environment.make(site)) as own,
        closing(arm.source.environment.make(site)) as other,
    ):
        for what in ("observation", "action"):
            spaces = [getattr(env, f"{what}_space") for env in (own, other)]
            if _layout(spaces[0]) != _layout(spaces[1]):
                raise _refusal(
                    arm,
                    f"Its {what}s are {spaces[0]!s:.200}, but that policy's are "
                    f"{spaces[1]!s:.200}. Give both environments the same.",
                )


def _layout(space: Any) -> Any:
    """All but the bounds of a Box, on which the shape of no weight depends."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return {key: _layout(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return list(map(_layout, space))
    return (space.shape, space.dtype.kind) if isinstance(space, spaces.Box) else space


def _refusal(arm: Arm, why: str) -> UserError:
    assert arm.source is not None
    return UserError(f"arms.{arm.name}.start_from: {arm} cannot start from {arm.source}. {why}")
