"""How often the verdicts are wrong, on simulated studies whose truth is known.

    python benchmarks/calibration.py [TRIALS]

Every study is judged by the functions that judge a real one. The run fails if a rate of false
claims is above the level by more than three standard errors. Rows in brackets are for comparison
and are not held to the level.
"""

import json
import sys
from collections.abc import Callable

import numpy as np

from rltrials.analysis.estimates import Array, improvement
from rltrials.analysis.permutation import Sample
from rltrials.analysis.steps_to_threshold import StepsToThreshold
from rltrials.analysis.verdicts import Evidence, decide, rliable_rule, score_evidence, step_evidence
from rltrials.plan.hypotheses import Analysis, Hypothesis

RULE = Analysis()
SEEDS = (3, 5, 10)
BEATS = Hypothesis(id="H", arm="a", beats="b")
# A margin this wide leaves only the near test to fail, which is where false claims are likeliest.
MARGIN = 3.0
EQUIVALENT = Hypothesis(id="H", arm="a", equivalent_to="b", margin=MARGIN)
FASTER = Hypothesis(id="H", arm="a", faster_than="b", reaches=1, step_share=0.5)

# Each has median 0 and standard deviation 1.
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.exponential(size=size) - np.log(2),
    "tied": lambda random, size: random.choice([-2.0, 0.0, 2.0], size, p=[0.125, 0.75, 0.125]),
}


def verdict(evidence: Evidence) -> str:
    return decide([evidence], RULE)[0][1]


def names_winner(a: Array, b: Array, constant: bool = False) -> bool:
    evidence = score_evidence(BEATS, Sample(a), Sample(b, constant), RULE)
    return verdict(evidence) in ("better", "worse")


def plain_rule(a: Array, b: Array) -> bool:
    return rliable_rule(improvement(a, b, RULE), RULE) or rliable_rule(
        improvement(b, a, RULE), RULE
    )


def equivalent(a: Array, b: Array) -> bool:
    return verdict(score_evidence(EQUIVALENT, Sample(a), Sample(b), RULE)) == "equivalent"


def faster(a: Array, b: Array, true_share: float, budget: float) -> bool:
    """The median run of `b` needs 1,000 steps. Those that need more than `budget` are censored."""
    steps = (true_share * 1000 * np.exp(a[:, 0] / 2), 1000 * np.exp(b[:, 0] / 2))
    censored_steps = (
        StepsToThreshold(np.where(arm <= budget, arm, np.inf), budget) for arm in steps
    )
    return verdict(step_evidence(FASTER, *censored_steps, RULE)) == "better"


# Each row maps two samples of one distribution to whether the claim was made.
FALSE_CLAIMS = {
    "False win, either arm": names_winner,
    "False win against a constant": lambda a, _: names_winner(a, np.zeros((1, 1)), constant=True),
    "False win, four tasks that move together": lambda a, b: names_winner(
        a * [1, 2, 3, 4], b * [1, 2, 3, 4]
    ),
    "False equivalence at the margin": lambda a, b: equivalent(a + MARGIN, b),
    "False step ratio at the boundary": lambda a, b: faster(a, b, 0.5, budget=1e9),
    "The same, censored at the slower median": lambda a, b: faster(a, b, 0.5, budget=1000),
}
COMPARISONS = {
    "(False win by the plain rule)": plain_rule,
    "(False win, one arm with 4 times the SD)": lambda a, b: names_winner(4 * a, b),
    "(Power at 1 SD)": lambda a, b: (
        verdict(score_evidence(BEATS, Sample(a + 1), Sample(b), RULE)) == "better"
    ),
    "(Power for equivalence within 3 SD)": equivalent,
    "(Power for a share of 0.5, truly 0.2, censored)": lambda a, b: faster(a, b, 0.2, budget=1000),
}


def rates(claim: Callable[[Array, Array], bool], trials: int) -> list[float]:
    """The share of studies that make the claim, for each shape and number of seeds."""
    random = np.random.default_rng(0)
    return [
        float(np.mean([claim(a, b) for a, b in draw(random, (trials, 2, seeds, 1))]))
        for draw in SHAPES.values()
        for seeds in SEEDS
    ]


def main(trials: int = 4000) -> None:
    error = np.sqrt(RULE.alpha * (1 - RULE.alpha) / trials)
    columns = [f"{shape} {seeds}" for shape in SHAPES for seeds in SEEDS]
    print(f"Percent of {trials:,} studies; the standard error at the level is {100 * error:.2f}.\n")
    print(f"| Scores, seeds per arm | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    worst_rates = {}
    for name, claim in (FALSE_CLAIMS | COMPARISONS).items():
        row = rates(claim, trials)
        print(f"| {name} | {' | '.join(f'{100 * rate:.1f}' for rate in row)} |", flush=True)
        if name in FALSE_CLAIMS:
            worst_rates[name] = max(row)
    ratio = round(max(worst_rates.values()) / RULE.alpha, 2)
    print(json.dumps({"ratios": {"false_claims_vs_level": ratio}}))
    if failed := [name for name, rate in worst_rates.items() if rate > RULE.alpha + 3 * error]:
        sys.exit(f"Not calibrated: {'; '.join(failed)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
