"""The floor: what a failed run scores from its failure on."""

from rltrials.errors import UserError
from rltrials.plan.grid import Grid
from rltrials.reporting.evaluations import Evaluated


def floors(grid: Grid, evaluated: Evaluated, task: str) -> dict[str, float]:
    """For each metric that the study is judged on, or has a floor for. Others stay blank."""
    plan = grid.plan
    registered = plan.analysis.floors(plan.metric)
    if task in plan.suite and (floor := plan.suite[task].floor) is not None:
        registered = registered | {plan.metric: floor}
    judged = {plan.metric, *(claim.metric or plan.metric for claim in plan.hypotheses), *registered}
    return {
        metric: _floor(grid, evaluated, task, metric, registered.get(metric)) for metric in judged
    }


def _floor(
    grid: Grid, evaluated: Evaluated, task: str, metric: str, registered: float | None
) -> float:
    arms = (run.arm for run, _ in evaluated if task in run.arm.tasks)
    meaning = next(arm.metrics[metric] for arm in arms if metric in arm.metrics)
    if registered is None:  # A run that failed reaches no further event.
        registered = meaning.censored_at if meaning.lower_is_better else None
    scores = [
        score
        for run, record in evaluated
        for entry in record.evaluations
        if entry.task == task and (score := entry.scores.get(metric)) is not None
        # Failing must not score better than finishing, even where the plan has set a floor.
        if registered is None or 0 < entry.step == run.arm.steps
    ]
    scores += [] if registered is None else [registered]
    if not scores:
        raise UserError(
            f"Every run failed on {task} before its first snapshot, so there is no worst {metric} "
            "to give them. The ledger has their errors. To score them all the same, set "
            "analysis.floor, or add a baseline."
        )
    return max(scores) if meaning.lower_is_better else min(scores)
