import csv
from dataclasses import replace

import pytest

from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis
from rltrials.reporting.score_tables import read_score_table


@pytest.fixture
def study(tmp_path):
    """The statistics of {arm: scores}, written as a study writes them.

    An arm has a score or a curve for each seed. A bare number is a constant baseline.
    """

    def run(arms, *claims, lower=False, edit=list, **changes):
        baselines = [name for name in arms if name == "random" or isinstance(arms[name], float)]
        rows, episodes = [], []
        for name, seeds in arms.items():
            for seed, curve in [("", seeds)] if isinstance(seeds, float) else enumerate(seeds, 1):
                curve = curve if isinstance(curve, list) else [curve]
                for index, score in enumerate(curve, 1):
                    rows.append([name, seed, "t", 0 if name in baselines else 100 * index, score])
                episodes += [[name, seed, "t", 42 + i, curve[-1] + i] for i in (-1, 0, 1)]
        for file, key, table in (("scores", "step", edit(rows)), ("episodes", "episode", episodes)):
            with (tmp_path / f"{file}.csv").open("w", newline="") as handle:
                writer = csv.writer(handle)
                writer.writerow(["arm", "seed", "task", key, "score", "cost"])
                writer.writerows([*row, row[-1]] for row in table)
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
        paths = (tmp_path / "scores.csv", tmp_path / "episodes.csv")
        return summarise(*(ScoreTable.from_study(read_score_table(p), p) for p in paths), design)

    return run
