"""A softmax over one linear score for each action, and its snapshot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rltrials.learners.reinforce.options import Options
from rltrials.storage.records import Record


class Snapshot(Record):
    weights: list[float]


def probabilities(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    scores = features @ weights
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()


def write_weights(folder: Path, weights: np.ndarray) -> None:
    Snapshot(weights=weights.tolist()).write(folder / "policy.json")


def read_weights(folder: Path) -> np.ndarray:
    return np.array(Snapshot.read(folder / "policy.json").weights)


class LinearPolicy:
    def __init__(self, options: Options, weights: np.ndarray, greedy: bool) -> None:
        self._options, self._weights, self._greedy = options, weights, greedy

    def begin(self, seeds: Sequence[int]) -> None:
        self._generators = [np.random.default_rng(seed) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[int]:
        return list(map(self._choose, episodes, observations))

    def _choose(self, episode: int, observation: Any) -> int:
        actions, features = self._options(observation)
        chances = probabilities(self._weights, features)
        if self._greedy:
            # Ties are drawn, or an untrained policy would play whatever is listed first.
            best = chances >= chances.max() * (1 - 1e-12)
            chances = best / best.sum()
        return int(self._generators[episode].choice(actions, p=chances))
