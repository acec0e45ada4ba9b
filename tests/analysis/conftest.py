from dataclasses import replace

import pytest

from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis


@pytest.fixture
def study(tmp_path):
    """The statistics of {arm: scores}, in the rows that a study makes.

    An arm has a score or a curve for each seed. A bare number is a constant baseline.
    """

    def run(arms, *claims, lower=False, edit=list, **changes):
        baselines = [name for name in arms if name == "random" or isinstance(arms[name], float)]
        rows, episodes, tables = [], [], []
        for name, seeds in arms.items():
            for seed, curve in [(None, seeds)] if isinstance(seeds, float) else enumerate(seeds, 1):
                curve = curve if isinstance(curve, list) else [curve]
                for index, score in enumerate(curve, 1):
                    rows.append([name, seed, "t", 0 if name in baselines else 100 * index, score])
                episodes += [[name, seed, "t", 42 + i, curve[-1] + i] for i in (-1, 0, 1)]
        for file, key, table in (("scores", "step", edit(rows)), ("episodes", "episode", episodes)):
            header = ["arm", "seed", "task", key, "score", "cost"]
            records = [header, *([*row, row[-1]] for row in table)]
            tables.append(ScoreTable.from_study(records, tmp_path / f"{file}.csv"))
        design = Design(
            metric="score",
            metrics={"score": Metric("Score", lower, best=10), "cost": Metric("Cost", True)},
            arms=[name for name in arms if name not in baselines],
            baselines=baselines,
            seeds=None,
            hypotheses=[Hypothesis(id=f"H{i}", **claim) for i, claim in enumerate(claims, 1)],
            analysis=Analysis(),
            registration="registered",
        )
        design = replace(design, **changes)
        return summarise(*tables, design)

    return run
