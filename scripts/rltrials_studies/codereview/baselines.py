"""Reviewers that do not learn."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rltrials import RulePolicy
from rltrials_studies.codereview.observations import (
    PASSES_SHOWN,
    PATCH_PASSES_SHOWN,
    PHASE_COLUMNS,
    Observation,
)
from rltrials_studies.codereview.submissions import ACTIONS, PHASES, VERDICT, Versions, reward

Rule = Callable[[Observation], Sequence[int]]


class Scripted(RulePolicy):
    """Picks evenly among the actions that a rule allows."""

    stream = 0

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def choose(self, observation: Observation, generator: np.random.Generator) -> int:
        return int(generator.choice(self._rule(observation)))


def anything(observation: Observation) -> list[int]:
    return np.flatnonzero(observation["action_mask"]).tolist()


def follow_case(observation: Observation) -> list[int]:
    """Trust the shown case: approve if it passes, or else take any patch that makes it pass."""
    options = observation["options"]
    if options[0, PASSES_SHOWN]:
        return [0]
    if _phase(observation) == VERDICT:
        return [1]
    return np.flatnonzero(options[:, PATCH_PASSES_SHOWN]).tolist()


def best_constant(functions: Sequence[Versions]) -> Rule:
    """The three fixed actions with the highest expected return on these functions."""
    chances = [pair for function in functions for pair in function.chances()]

    def expected(phase: int, action: int) -> float:
        total = sum(chance * reward(submission, phase, action) for submission, chance in chances)
        return round(total, 9)  # Verdicts tie, and rounding error should not choose between them.

    # No phase's reward depends on another's action, so each is chosen by itself.
    actions = [max(range(ACTIONS), key=partial(expected, phase)) for phase in range(len(PHASES))]
    return lambda observation: [actions[_phase(observation)]]


def _phase(observation: Observation) -> int:
    return int(observation["options"][0, PHASE_COLUMNS].argmax())
