"""The rows of a training curve, from what the library logs and from the episodes that ended."""

import math
import re
from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
from stable_baselines3.common.logger import Logger

from rltrials.integrations.sb3.vec_env import Scores

# Clock times differ between attempts, and the episodes' own scores replace these moving means.
_LEFT_OUT = ("time/", "rollout/ep_")
_RENAMED = {"policy_gradient_loss": "policy_loss", "std": "action_std"}


class CurveLogger(Logger):
    """Keeps the latest value of each key until a row takes it."""

    def __init__(self) -> None:
        super().__init__(folder=None, output_formats=[])

    def dump(self, step: int = 0) -> None:
        pass

    def take_row(self, episodes: list[Scores]) -> dict[str, float]:
        row = {
            _column(key): float(value)
            for key, value in self.name_to_value.items()
            if _is_number(value) and not key.startswith(_LEFT_OUT)
        }
        super().dump()
        row.pop("step", None)
        # It is undefined when all of a rollout's returns are equal, which is no divergence.
        if not math.isfinite(row.get("explained_variance", 0)):
            del row["explained_variance"]
        scores = defaultdict(list)
        for name, value in (pair for episode in episodes for pair in episode.items()):
            if value is not None:
                scores[name].append(value)
        return row | {name: fmean(values) for name, values in scores.items()}


def _column(key: str) -> str:
    name = re.sub(r"\W", "_", re.sub(r"^(train|rollout)/", "", key))
    return _RENAMED.get(name, name)


def _is_number(value: Any) -> bool:
    """Python's, or an array or tensor of one. The library also logs text and images."""
    return isinstance(value, int | float | np.number) or getattr(value, "shape", None) == ()
