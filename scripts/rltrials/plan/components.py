"""Where checkpoints of format 1 look for the public classes that a user's code pickled."""

from rltrials.api.component import Baseline, Site
from rltrials.api.environment import Metric

__all__ = ["Baseline", "Metric", "Site"]
