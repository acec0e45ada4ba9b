"""How many seeds a claim needs, found by simulating studies and judging each as a real one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from rltrials.analysis.estimates import Estimate
from rltrials.analysis.permutation import Sample
from rltrials.analysis.scores import ArmScores
from rltrials.analysis.verdicts import decide, score_evidence
from rltrials.errors import UserError
from rltrials.plan.hypotheses import Analysis, Hypothesis

SEED_COUNTS = (*range(3, 13), 14, 16, 18, 20, 25, 30, 40, 50)


@dataclass(frozen=True)
class Scenario:
    """Normal scores with the standard deviation `sd`, and means that differ by `effect`."""

    hypothesis: Hypothesis
    effect: float
    sd: float
    analysis: Analysis
    constant: bool = False
    family: int = 1
    """The number of hypotheses. The others are taken to fail, which is Holm's worst case."""

    def power(self, seeds: int, trials: int) -> float:
        """The share of simulated studies that support the claim."""
        generator = np.random.default_rng([self.analysis.seed, seeds])
        wanted = "equivalent" if self.hypothesis.equivalent_to else "better"
        supported = 0
        for ours, theirs in generator.normal(0, self.sd, (trials, 2, seeds, 1)):
            other = Sample(np.zeros((1, 1)), constant=True) if self.constant else Sample(theirs)
            evidence = score_evidence(
                self.hypothesis, Sample(ours + self.effect), other, self.analysis
            )
            others = [replace(evidence, p=1.0)] * (self.family - 1)
            supported += decide([evidence, *others], self.analysis)[0][1] == wanted
        return supported / trials

    def search(self, target: float, trials: int) -> Iterator[tuple[int, float]]:
        """The power of more and more seeds, up to the first count that meets the target."""
        for seeds in SEED_COUNTS:
            power = self.power(seeds, trials)
            yield seeds, power
            if power >= target:
                return

    @property
    def least_winning_effect(self) -> float:
        """The effect at which the true probability of improvement is the rule's threshold."""
        sd = self.sd * (1 if self.constant else np.sqrt(2))
        return self.hypothesis.by + float(stats.norm.ppf(self.analysis.improvement) * sd)


def pooled_sd(arms: Iterable[ArmScores]) -> Estimate:
    """The pooled standard deviation between seeds, with its 95% chi-square interval."""
    finals = [arm.curves[:, -1] for arm in arms]
    if all(np.ptp(scores) == 0 for scores in finals):
        raise UserError(
            "No trained arm of the pilot has two seeds that differ, so it shows no spread. "
            "Run more seeds, or give --sd."
        )
    freedom = sum(len(scores) - 1 for scores in finals)
    squares = sum(len(scores) * scores.var() for scores in finals)
    divisors = np.array([freedom, *stats.chi2.ppf([0.975, 0.025], freedom)])
    return Estimate(*np.sqrt(squares / divisors).tolist())
