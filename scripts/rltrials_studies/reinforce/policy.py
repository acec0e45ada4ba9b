"""A softmax over one linear score for each action, and its snapshot."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltrials.api.baselines import RulePolicy
from rltrials.api.checks.spaces import require_fixed_size
from rltrials.errors import UserError
from rltrials.storage.records import Record


class Snapshot(Record):
    weights: list[float]


class ActionFeatures:
    """A row of features for each action that may be taken.

    An environment may give the rows itself, as `options` beside an `action_mask`. Any other
    observation is flattened, and each action gets its own weights and bias for it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        seen, actions = env.observation_space, env.action_space
        if not isinstance(actions, spaces.Discrete):
            raise UserError(
                f"reinforce needs Discrete actions, and got {actions}. "
                "Use ppo, or wrap the environment."
            )
        require_fixed_size(seen)
        self._seen, self._count, self._start = seen, int(actions.n), int(actions.start)
        parts = seen.spaces if isinstance(seen, spaces.Dict) else {}
        self._given = parts.keys() == {"options", "action_mask"}
        self.size = (
            spaces.flatdim(parts["options"]) // self._count
            if self._given
            else self._count * (spaces.flatdim(seen) + 1)
        )

    def __call__(self, observation: Any) -> tuple[np.ndarray, np.ndarray]:
        """The actions on offer, and their features in an array of (actions, size)."""
        if self._given:
            offered = np.flatnonzero(observation["action_mask"])
            return offered + self._start, observation["options"][offered].astype(float)
        vector = np.append(np.asarray(spaces.flatten(self._seen, observation), float), 1.0)
        return np.arange(self._count) + self._start, np.kron(np.eye(self._count), vector)


def probabilities(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    scores = features @ weights
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()


def write_weights(folder: Path, weights: np.ndarray) -> None:
    Snapshot(weights=weights.tolist()).write(folder / "policy.json")


def read_weights(folder: Path) -> np.ndarray:
    return np.array(Snapshot.read(folder / "policy.json").weights)


class LinearPolicy(RulePolicy):
    stream = 0

    def __init__(self, features: ActionFeatures, weights: np.ndarray, greedy: bool) -> None:
        self._options, self._weights, self._greedy = features, weights, greedy

    def choose(self, observation: Any, generator: np.random.Generator) -> np.integer:
        actions, rows = self._options(observation)
        chances = probabilities(self._weights, rows)
        if self._greedy:
            # Ties are drawn, or an untrained policy would play whatever is listed first.
            best = chances >= chances.max() * (1 - 1e-12)
            chances = best / best.sum()
        return generator.choice(actions, p=chances)
