"""Arms that train nothing: which of a plan's keys apply to them, and how often they are played."""

from collections import defaultdict

from rltrials.errors import UserError
from rltrials.plan import kinds
from rltrials.plan.model import Plan
from rltrials.plan.suite import on_task


def is_seeded(plan: Plan) -> bool:
    """Whether a fixed model is played for each seed.

    Over questions once is enough, as the luck of its draws is part of their spread.
    """
    draws = plan.evaluation.actions == "sampled" or plan.evaluation.samples > 0
    return draws and not plan.analysis.over_questions


def check_training_keys(plan: Plan) -> None:
    """Training needs `seeds` and a `budget`, and a fixed model takes nothing that is about it."""
    trains = defaultdict(set)
    for name in plan.crossed:
        # Only a layer that names a kind can change it.
        for index, task in enumerate(plan.tasks):
            if not index or any(
                "kind" in kinds.keys_of(it.learner) for it in plan.layers(name, task)
            ):
                with on_task(task):
                    trains[name].add(kinds.learner_of(plan, name, task).trains)
    for name in (name for name, own in trains.items() if False in own):
        if True in trains[name]:
            raise UserError(f"arms.{name}: it must train on all tasks, or on none.")
        own = plan.overrides(name)
        for key in own.changed().keys() & {"budget", "start_from"}:
            raise UserError(f"arms.{name}.{key}: this arm trains nothing. Take it out.")
        if plan.tuning:
            raise UserError(
                f"tuning: every arm gets the same trials, but {name} trains nothing. Tune in a "
                "pilot study without it."
            )
    if plan.imported or any(True in own for own in trains.values()):
        for key in (key for key in ("seeds", "budget") if not getattr(plan, key)):
            raise UserError(f"{key}: this key is required, unless all arms are fixed models.")
        return
    for key in sorted(plan.model_fields_set & {"budget", "snapshots", "stages"}):
        raise UserError(f"{key}: no arm trains, so it has no effect. Take it out.")
    if plan.analysis.over_questions and plan.seeds:
        raise UserError("seeds: no arm trains, and verdicts are over questions. Take it out.")
    if not (plan.analysis.over_questions or (plan.seeds and is_seeded(plan))):
        raise UserError(
            "No arm trains, so a verdict can only be over questions. Use `kind: dataset` and "
            "leave `analysis.over` out, or give `seeds` and `evaluation.actions: sampled`."
        )
