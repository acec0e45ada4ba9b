"""Where released checkpoints look for the metrics within a pickled environment."""

from rltrials.environments.reported_metrics import Reported

__all__ = ["Reported"]
