"""Which save state a training episode starts from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rltrials_studies.gameboy.ram import Values
from rltrials_studies.gameboy.spec import Spec


class StartVisits:
    """For each start state, the episodes that came to it from an earlier one.

    The weight that follows is that of a cell in Go-Explore (Ecoffet et al., 2021).
    """

    def __init__(self, starts: Mapping[str, Values], spec: Spec) -> None:
        # A played state also has optional flags, which an agent need not gain to get there.
        needed = {
            name: spec.required_flags(name) or list(filter(values.get, spec.flag_names()))
            for name, values in starts.items()
        }
        self._marks = {
            name: [(key, values[key]) for key in ("map", *needed[name]) if key in values]
            for name, values in starts.items()
        }
        self._ahead = {
            start: [
                name
                for name in starts
                if name != start and not (spec.flags and all(map(values.get, needed[name])))
            ]
            for start, values in starts.items()
        }
        self.counts = dict.fromkeys(starts, 0)
        self._unvisited: list[str] = []
        """By the episode in progress."""

    def chances(self) -> np.ndarray:
        weights = 1 / np.sqrt(1 + np.array(list(self.counts.values())))
        return weights / weights.sum()

    def begin(self, start: str) -> None:
        # Counting a start as its own visit would even the counts out, and so the chances.
        self._unvisited = list(self._ahead[start])

    def note(self, values: Values) -> None:
        for name in tuple(self._unvisited):
            if all(values[key] == value for key, value in self._marks[name]):
                self.counts[name] += 1
                self._unvisited.remove(name)

    def state(self) -> dict[str, Any]:
        return {"counts": dict(self.counts), "unvisited": list(self._unvisited)}

    def restore(self, state: dict[str, Any]) -> None:
        self.counts, self._unvisited = dict(state["counts"]), list(state["unvisited"])
