"""The floor: what a failed run scores from its failure on."""

from rltrials.errors import UserError
from rltrials.reporting.evaluations import Evaluated
from rltrials.reporting.summary_inputs import SummaryInputs


def floors(inputs: SummaryInputs, evaluated: Evaluated, task: str) -> dict[str, float]:
    """For each metric that the study is judged on, or has a floor for. Others stay blank."""
    design, primary = inputs.design, inputs.design.metric
    registered = design.analysis.floors(primary)
    if (floor := inputs.protocol.get("suite", {}).get(task, {}).get("floor")) is not None:
        registered = registered | {primary: floor}
    judged = {primary, *(claim.metric or primary for claim in design.hypotheses), *registered}
    return {metric: _floor(evaluated, task, metric, registered.get(metric)) for metric in judged}


def _floor(evaluated: Evaluated, task: str, metric: str, registered: float | None) -> float:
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
