"""The floor: what a failed run scores from its failure on."""

from typing import NamedTuple

from rltrials.analysis.evaluations import Evaluated
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.errors import UserError


class Floor(NamedTuple):
    score: float
    true: bool
    """No run can end below it. Otherwise it is only the worst score that was seen."""


def floors(inputs: SummaryInputs, evaluated: Evaluated) -> dict[str, dict[str, Floor]]:
    """On each task where a run failed, for the metrics that are judged, logged or have a floor."""
    tasks = {task for run, record in evaluated if record.failure for task in run.arm.tasks}
    tasks |= {task for _, _, task, _, _, failed in inputs.imported if failed}
    design, found = inputs.design, {}
    for task in sorted(tasks):
        registered = design.analysis.floors(design.metric)
        if (floor := inputs.protocol.get("suite", {}).get(task, {}).get("floor")) is not None:
            registered = registered | {design.metric: floor}
        judged = {design.metric, *(it.metric for it in design.hypotheses if it.metric), *registered}
        judged.update(design.logged_metrics)
        found[task] = {m: _floor(inputs, evaluated, task, m, registered.get(m)) for m in judged}
    return found


def _floor(
    inputs: SummaryInputs, evaluated: Evaluated, task: str, metric: str, known: float | None
) -> Floor:
    arms = (arm for arm in inputs.arms if task in arm.tasks)
    meanings = [*(arm.metrics for arm in arms), inputs.design.metrics]  # All may be imported.
    meaning = next(metrics[metric] for metrics in meanings if metric in metrics)
    # A run that failed reaches no further event.
    never = meaning.censored_at if meaning.lower_is_better else None
    known = next((end for end in (known, never, meaning.worst) if end is not None), None)
    seen = [
        (score, 0 < entry.step == run.arm.steps)
        for run, record in evaluated
        for entry in record.evaluations
        if entry.task == task and (score := entry.scores.get(metric)) is not None
    ]
    rows = [row for row in inputs.imported if row[2] == task and metric == inputs.design.metric]
    ends = {arm: step for arm, _, _, step, *_ in sorted(rows, key=lambda row: row[3])}
    seen += [
        (score, bool(seed) and step == ends[arm])
        for arm, seed, _, step, score, failed in rows
        if not failed
    ]
    worst = max if meaning.lower_is_better else min
    if known is not None:  # Failing must not score better than finishing, whatever the plan says.
        score = worst([known, *(score for score, final in seen if final)])
        return Floor(score, score == known)
    if not seen:
        raise UserError(
            f"Every run failed on {task} before its first snapshot, so there is no worst {metric} "
            "to give them. The ledger has their errors. To score them all the same, set "
            "analysis.floor, or add a baseline."
        )
    return Floor(worst(score for score, _ in seen), False)
