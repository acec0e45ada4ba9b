"""How often a study of a data set claims a win that would not hold on new questions.

    python benchmarks/questions.py [TRIALS [WORD IN THE NAMES OF THE CASES]]

Both arms are equally good over all possible questions, but each has questions that suit it. Every
study is judged by the functions that judge a real one. The run fails if false wins over seeds and
questions exceed 5% by more than three standard errors. Two fixed models have no seeds, and are
judged over questions alone.
"""

import json
import math
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rltrials.analysis.design import Design
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Array, Sample
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.verdicts import decide, score_evidence
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis

CLAIM = Hypothesis(id="H", arm="a", beats="b")
WEIGHTS = {"a": 1.0, "b": -1.0}
SEEDS_ONLY, BOTH = Analysis(), Analysis(over="seeds_and_questions")
DESIGN = Design("correct", {"correct": Metric("Correct")}, ["a", "b"], [], None, [CLAIM], BOTH, "")


@dataclass(frozen=True)
class Case:
    seeds: int
    group_sizes: tuple[int, ...]
    frozen: bool = True
    """Whether the second arm is a constant."""
    accuracy: float = 0.5
    seed_sd: float = 0.1
    """On the probit scale, where the questions' difficulty has a deviation of 1."""
    unlike: float = 1
    """Scales all that sets the arms apart on a question. Near 0, they seldom disagree."""

    @property
    def groups(self) -> Array:
        return np.repeat(np.arange(len(self.group_sizes)), self.group_sizes)

    def answers(self, random: np.random.Generator) -> list[Array]:
        """Whether each was right: (seeds, questions), for each arm."""
        groups, arms = self.groups, []
        difficulty = random.normal(size=len(groups))
        for seeds in (self.seeds, 1 if self.frozen else self.seeds):
            fit = random.normal(size=len(self.group_sizes))[groups]
            skill = self.seed_sd * (seeds > 1)
            luck = random.normal(size=(seeds, len(groups)))
            latent = difficulty + self.unlike * (0.6 * fit + 0.5 * luck)
            latent += skill * random.normal(size=(seeds, 1))
            limit = math.hypot(1, 0.6 * self.unlike, 0.5 * self.unlike, skill) * ndtri(
                self.accuracy
            )
            arms.append((latent < limit).astype(float))
        return arms

    def false_wins(self, random: np.random.Generator) -> list[bool]:
        """Over seeds alone, and over seeds and questions."""
        arms = dict(zip(WEIGHTS, self.answers(random), strict=True))
        weighted = [
            (WEIGHTS[name], Sample(right.mean(axis=1, keepdims=True), constant=len(right) == 1))
            for name, right in arms.items()
        ]
        design = replace(DESIGN, questions={"test": self.groups.astype(str).tolist()})
        seeds = {name: len(right) for name, right in arms.items()}
        spread = QuestionSpread.of(episodes(arms), "correct", WEIGHTS, seeds, design)
        spread = spread.alone() if self.seeds == 1 else spread
        return [
            decide([score_evidence(rule.as_judged(CLAIM), weighted, rule, own)], rule)[0].verdict
            in ("better", "worse")
            for rule, own in ((SEEDS_ONLY, None), (BOTH, spread))
        ]


def episodes(arms: dict[str, Array]) -> ScoreTable:
    right = np.concatenate(list(arms.values()))
    run, question = np.indices(right.shape).reshape(2, -1)
    names = np.repeat(list(arms), [arm.size for arm in arms.values()])
    keys = pd.DataFrame({"arm": names, "seed": run, "task": "test", "episode": question})
    return ScoreTable(keys, pd.DataFrame({"correct": right.ravel()}))


CASES = {
    "7 seeds against a frozen model, 72 questions": Case(7, (1,) * 72),
    "20 seeds against a frozen model, 72 questions, 10% right": Case(20, (1,) * 72, accuracy=0.1),
    "10 seeds against a frozen model, 20 groups of 1 to 20": Case(10, tuple(range(1, 21))),
    "Two arms of 7 seeds, 72 questions": Case(7, (1,) * 72, frozen=False),
    "Two arms of 5 noisy seeds, 500 questions": Case(5, (1,) * 500, frozen=False, seed_sd=0.5),
    "Two fixed models, 30 questions": Case(1, (1,) * 30),
    "Two fixed models, 1,319 questions": Case(1, (1,) * 1319),
    "Two fixed models that seldom disagree, 500 questions": Case(1, (1,) * 500, unlike=0.03),
    "Two fixed models, 200 questions, 5% right": Case(1, (1,) * 200, accuracy=0.05),
    "Two fixed models, 20 groups of 1 to 20": Case(1, tuple(range(1, 21))),
}


def main(trials: int = 2000, word: str = "") -> None:
    error, worst = math.sqrt(0.05 * 0.95 / trials), 0.0
    print(f"Percent of {trials:,} studies. The standard error at 5% is {100 * error:.2f}.\n")
    print("| False wins | Over seeds | Over seeds and questions |\n|---|--:|--:|")
    for index, (name, case) in enumerate(CASES.items()):
        if word not in name:
            continue
        random = np.random.default_rng(index)
        alone, both = np.mean([case.false_wins(random) for _ in range(trials)], axis=0)
        print(f"| {name} | {100 * alone:.1f} | {100 * both:.1f} |", flush=True)
        worst = max(worst, both)
    print(json.dumps({"ratios": {"false_wins_vs_target": round(worst / 0.05, 2)}}))
    if worst > 0.05 + 3 * error:
        sys.exit("Not calibrated: false wins over seeds and questions")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
