"""Stages: seeds are added a few at a time, with a look at the hypotheses after each."""

import math
from dataclasses import dataclass

# By the share of seeds that has run, the one-sided p-value above which a claim is given up.
FUTILITY = {0: 1.0, 0.25: 0.70, 0.5: 0.35, 0.75: 0.15, 1: 0.05}


@dataclass(frozen=True)
class Stages:
    size: int
    seeds: tuple[int, ...]
    """In the order in which they are added."""

    @property
    def looks(self) -> int:
        return self.look_at(len(self.seeds))

    def seeds_at(self, look: int) -> tuple[int, ...]:
        """Looks are counted from 1."""
        return self.seeds[: look * self.size]

    def look_at(self, seeds: int) -> int:
        """The look that follows so many seeds."""
        return math.ceil(seeds / self.size)

    def multiplier(self, look: int) -> int:
        """What a look's p-values are multiplied by. The reciprocals of all looks sum to 1."""
        return 2 if look == self.looks else 2 * (self.looks - 1)

    def futility(self, look: int) -> float:
        share = len(self.seeds_at(look)) / len(self.seeds)
        low = max(point for point in FUTILITY if point < share)
        high = min(point for point in FUTILITY if point >= share)
        slope = (FUTILITY[high] - FUTILITY[low]) / (high - low)
        return round(FUTILITY[low] + slope * (share - low), 2)
