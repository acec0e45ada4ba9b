"""Score a question from several sampled answers to it."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from rltrials.plan.evaluation import sampled_name

PASSING_SCORE = 1


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The unbiased estimate of the chance that one of k answers passes (Chen et al., 2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def sampled_scores(
    samples: Sequence[Mapping[str, float | None]], pass_at: Sequence[int]
) -> dict[str, float | None]:
    """Each metric's mean and pass@k. A sample without a score does not pass."""
    found: dict[str, float | None] = {}
    for name in samples[0]:
        scores = [score for sample in samples if (score := sample[name]) is not None]
        passed = sum(score >= PASSING_SCORE for score in scores)
        found[sampled_name(name)] = fmean(scores) if scores else None
        for k in pass_at:
            found[sampled_name(name, k)] = pass_at_k(len(samples), passed, k) if scores else None
    return found
