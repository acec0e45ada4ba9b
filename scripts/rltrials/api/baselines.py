"""The random baselines of control tasks and of text tasks."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rltrials.api.text import Answer, Prompt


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


class RulePolicy(ABC):
    """Acts by `choose`, with a generator for each episode. Unlike a closure, it can be pickled."""

    stream = 1
    """Stream 0 is that of the seed alone, which the environment may have too."""

    def begin(self, seeds: Sequence[int]) -> None:
        self._generators = [np.random.default_rng([seed, self.stream]) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[Any]:
        pairs = zip(episodes, observations, strict=True)
        return [self.choose(seen, self._generators[episode]) for episode, seen in pairs]

    @abstractmethod
    def choose(self, observation: Any, generator: np.random.Generator, /) -> Any:
        """The action for one observation. Take any randomness from the generator."""


class RandomAnswers(RulePolicy):
    """Picks one of a prompt's choices. Where there are none, it adds nothing to the lead."""

    _warned = False

    def choose(self, prompt: Prompt, generator: np.random.Generator) -> Answer:
        if not self._warned and not prompt.choices:
            self._warned = True
            logging.getLogger(__name__).warning(
                "A prompt lists no choices, so the random baseline leaves its answer empty. "
                "For the untrained model, add `base` to the plan's `baselines`."
            )
        return guess(prompt, generator)


def guess(prompt: Prompt, generator: np.random.Generator) -> Answer:
    choices = prompt.choices or ("",)
    return Answer(prompt.lead + choices[generator.integers(len(choices))])
