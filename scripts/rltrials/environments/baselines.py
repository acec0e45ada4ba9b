"""The baseline that every control task has."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium


class RandomPolicy:
    """Samples the action space, whatever it sees."""

    def __init__(self, actions: gymnasium.Space[Any]) -> None:
        self._actions = actions
        self._spaces: list[gymnasium.Space[Any]] = []

    def begin(self, seeds: Sequence[int]) -> None:
        self._spaces = [copy.deepcopy(self._actions) for _ in seeds]
        for space, seed in zip(self._spaces, seeds, strict=True):
            space.seed(seed)

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[Any]:
        return [self._spaces[episode].sample() for episode in episodes]
