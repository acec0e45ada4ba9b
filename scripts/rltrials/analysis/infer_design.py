"""With no plan, the design is inferred from the scores."""

from collections.abc import Sequence

from rltrials.analysis.design import RANDOM, Design
from rltrials.analysis.scores import CONSTANT, ScoreTable
from rltrials.api.environment import Metric
from rltrials.errors import UserError, suggest
from rltrials.plan.decision_rule import Analysis


def infer_design(
    rows: ScoreTable, metric: Metric, baselines: Sequence[str] = (), independent_tasks: bool = False
) -> Design:
    """Besides those named, baselines are `random`, constants, and arms that never leave step 0."""
    keys = rows.keys
    names = sorted(keys.arm.unique(), key=lambda name: (name.casefold(), name))
    spellings = {name.casefold(): name for name in names}
    for name in baselines:
        if name.casefold() not in spellings:
            raise UserError(f"--baseline: there is no arm {name!r}. {suggest(name, names)}")
    named = [spellings[name.casefold()] for name in baselines]
    seeded = set(keys.arm[keys.seed != CONSTANT])
    trained = set(keys.arm[keys.step > 0]) or set(names)
    found = [name for name in names if name not in seeded & trained or name.casefold() == RANDOM]
    untrained = list(dict.fromkeys([*named, *found]))
    (column,) = rows.values.columns
    return Design(
        metric=column,
        metrics={column: metric},
        arms=[name for name in names if name not in untrained],
        baselines=untrained,
        seeds=None,
        hypotheses=[],
        analysis=Analysis(),
        registration="exploratory",
        independent_tasks=independent_tasks,
    )
