"""What the analysis needs to know about a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rltrials.api.environment import Metric
from rltrials.plan.hypotheses import Analysis, Hypothesis

RANDOM = "random"


@dataclass(frozen=True)
class Design:
    metric: str
    metrics: Mapping[str, Metric]
    arms: Sequence[str]
    """The trained arms, in display order."""
    baselines: Sequence[str]
    seeds: Sequence[int] | None
    """The seeds expected of every arm, or None to take those that are there."""
    hypotheses: Sequence[Hypothesis]
    """With none, all pairs are compared."""
    analysis: Analysis
    registration: str
    independent_tasks: bool = False
    """Each task had training runs of its own, as in Atari. In a plan, one run plays all tasks."""

    @property
    def names(self) -> list[str]:
        return [*self.arms, *self.baselines]

    def sign(self, metric: str) -> int:
        """The factor that makes higher better."""
        return -1 if self.metrics[metric].lower_is_better else 1
