"""How many seeds a claim needs, found by simulating studies and judging each as a real one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from rltrials.analysis.samples import Sample
from rltrials.analysis.scores import ArmScores
from rltrials.analysis.verdicts import decide, decide_at_look, score_evidence
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis, Stages
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.stats import Decision, Evidence

SEED_COUNTS = (*range(3, 13), 14, 16, 18, 20, 25, 30, 40, 50)


def simulate(
    hypotheses: Sequence[Hypothesis],
    samples: Mapping[str, Sample],
    analysis: Analysis,
    stages: Stages | None = None,
    others: int = 0,
) -> list[Decision]:
    """The decisions of a study whose seeds score so, in this order.

    `others` counts further hypotheses that fail, which is Holm's worst case.
    """

    def evidence(hypothesis: Hypothesis, seeds: int | None) -> Evidence:
        weighted = [
            (weight, samples[arm].first(seeds)) for arm, weight in contrast(hypothesis, {}).items()
        ]
        return score_evidence(hypothesis, weighted, analysis)

    def with_others(found: Sequence[Evidence]) -> list[Evidence]:
        return [*found, *[replace(found[0], p=1.0, p_claim=1.0)] * others]

    if stages is None:
        return decide(with_others([evidence(claim, None) for claim in hypotheses]), analysis)
    first = with_others([evidence(claim, stages.size) for claim in hypotheses])
    decisions = decide_at_look(first, [], stages, 1, analysis)
    for look in range(2, stages.looks + 1):
        found = [
            evidence(claim, look * stages.size) if decision.status == "open" else None
            for claim, decision in zip(hypotheses, decisions, strict=False)
        ]
        if any(found):
            decisions = decide_at_look(found + [None] * others, decisions, stages, look, analysis)
    return decisions


class Power(NamedTuple):
    seeds: int
    power: float
    mean_seeds: float
    """Those that a study with stages takes."""


@dataclass(frozen=True)
class Scenario:
    """Normal scores with the standard deviation `sd`, and means that differ by `effect`."""

    hypothesis: Hypothesis
    effect: float
    sd: float
    analysis: Analysis
    constant: bool = False
    family: int = 1
    """The number of hypotheses."""
    stage_size: int | None = None

    def power(self, seeds: int, trials: int) -> Power:
        generator = np.random.default_rng([self.analysis.seed, seeds])
        stages = Stages(self.stage_size, tuple(range(seeds))) if self.stage_size else None
        supported = used = 0
        for ours, theirs in generator.normal(0, self.sd, (trials, 2, seeds, 1)):
            other = Sample(np.zeros((1, 1)), constant=True) if self.constant else Sample(theirs)
            arms = {self.hypothesis.arm: Sample(ours + self.effect), self.hypothesis.other: other}
            decision = simulate([self.hypothesis], arms, self.analysis, stages, self.family - 1)[0]
            supported += decision.verdict == self.hypothesis.supported_by
            used += len(stages.seeds_at(decision.look)) if stages and decision.look else seeds
        return Power(seeds, supported / trials, used / trials)

    def search(self, target: float, trials: int) -> Iterator[Power]:
        """The power of more and more seeds, up to the first count that meets the target."""
        size = self.stage_size
        for seeds in (
            range(2 * size, max(SEED_COUNTS[-1], 4 * size) + 1, size) if size else SEED_COUNTS
        ):
            yield (found := self.power(seeds, trials))
            if found.power >= target:
                return

    @property
    def least_winning_effect(self) -> float:
        """The effect at which the true probability of improvement is the rule's threshold."""
        sd = self.sd * (1 if self.constant else np.sqrt(2))
        return self.hypothesis.by + float(stats.norm.ppf(self.analysis.improvement) * sd)


def pooled_sd(arms: Iterable[ArmScores]) -> list[float]:
    """The pooled standard deviation between seeds, then the ends of its 95% chi-square interval."""
    finals = [arm.curves[:, -1] for arm in arms]
    if all(np.ptp(scores) == 0 for scores in finals):
        raise UserError(
            "No trained arm of the pilot has two seeds that differ, so it shows no spread. "
            "Run more seeds, or give --sd."
        )
    freedom = sum(len(scores) - 1 for scores in finals)
    squares = sum(len(scores) * scores.var() for scores in finals)
    divisors = np.array([freedom, *stats.chi2.ppf([0.975, 0.025], freedom)])
    return np.sqrt(squares / divisors).tolist()
