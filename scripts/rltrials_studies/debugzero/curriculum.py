"""What outlives a training episode: the pool of proposals, and the proposer's record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rltrials_studies.debugzero.verifier import Bug

MEMORY = 0.95
"""What is left of the proposer's record after each further answer, so that old faults fade."""
NEUTRAL = 0.5


class Curriculum:
    def __init__(self, focus: float, pool_size: int) -> None:
        self._focus = focus
        self._pool_size = pool_size
        self.pool: list[Bug] = []
        self._by_function: dict[str, float] = {}
        self._by_family: dict[str, float] = {}
        """Moving rates of success."""

    def record(self, function: str, family: str, bug: Bug | None) -> None:
        """Note the valid bug, if any, that came of asking for one of `family` in `function`."""
        for rates, key, success in (
            (self._by_function, function, bug is not None),
            (self._by_family, family, bug is not None and bug.family == family),
        ):
            rates[key] = MEMORY * rates.get(key, NEUTRAL) + (1 - MEMORY) * success

    def keep(self, bug: Bug) -> None:
        if bug not in self.pool:
            self.pool = [*self.pool, bug][-self._pool_size :]

    def draw(self, bugs: Sequence[Bug], generator: np.random.Generator) -> Bug:
        """Functions are equally likely however many bugs they have, until weakness tips it."""
        counts = Counter(bug.function for bug in bugs)
        weights = np.array([self._weight(bug) / counts[bug.function] for bug in bugs])
        return bugs[generator.choice(len(bugs), p=weights / weights.sum())]

    def state_dict(self) -> dict[str, Any]:
        return {
            "pool": [asdict(bug) for bug in self.pool],
            "by_function": dict(self._by_function),
            "by_family": dict(self._by_family),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pool = [Bug(**bug) for bug in state["pool"]]
        self._by_function = dict(state["by_function"])
        self._by_family = dict(state["by_family"])

    def _weight(self, bug: Bug) -> float:
        in_function = 1 - self._by_function.get(bug.function, NEUTRAL)
        in_family = 1 - self._by_family.get(bug.family, NEUTRAL)
        return (1 + self._focus * in_function) * (1 + self._focus * in_family)
