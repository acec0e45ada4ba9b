"""Play an episode with the current weights, then move them along its policy gradient."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

from rltrials.api.environment import training_seed
from rltrials.errors import Diverged
from rltrials.storage.records import check_format
from rltrials_studies.reinforce.policy import (
    ActionFeatures,
    probabilities,
    read_weights,
    write_weights,
)
from rltrials_studies.reinforce.settings import ReinforceSettings

FORMAT = 1


@dataclass(frozen=True)
class Step:
    choice: int
    """The action's place among those on offer."""
    score: np.ndarray
    """The gradient of its log-probability."""
    reward: float


class ReinforceTrainer:
    """Weights change only between episodes, so every action is on-policy."""

    def __init__(
        self, settings: ReinforceSettings, env: gymnasium.Env[Any, Any], seed: int
    ) -> None:
        self._settings, self._env, self._features = settings, env, ActionFeatures(env)
        self._generator = np.random.default_rng(seed)
        self.weights = np.zeros(self._features.size)
        self.baselines: list[float] = []
        """For each step of an episode, a moving average of the return from there on."""
        self._begin(training_seed(self._generator))

    def update(self) -> dict[str, float]:
        returns = []
        for _ in range(self._settings.n_steps):
            if self._play():
                returns.append(sum(step.reward for step in self._episode))
                self._learn()
                self._begin(training_seed(self._generator))
        if not np.isfinite(self.weights).all():
            raise Diverged("The weights are no longer finite. Check the rewards and the rate.")
        return {"episodes": len(returns)} | ({"return": fmean(returns)} if returns else {})

    def state(self) -> bytes:
        state = {
            "format": FORMAT,
            "weights": self.weights.tolist(),
            "baselines": self.baselines,
            "generator": self._generator.bit_generator.state,
            "seed": self._seed,
            "choices": [step.choice for step in self._episode],
        }
        return json.dumps(state).encode()

    def restore(self, state: bytes) -> None:
        saved = json.loads(state)
        check_format(saved, Path("The checkpoint"), FORMAT)
        self.weights, self.baselines = np.array(saved["weights"]), saved["baselines"]
        self._generator.bit_generator.state = saved["generator"]
        # An episode's seed decides its randomness, so a replay resumes any environment.
        self._begin(saved["seed"])
        for choice in saved["choices"]:
            self._play(choice)

    def warm_start(self, snapshot: Path) -> None:
        self.weights = read_weights(snapshot)

    def snapshot(self, folder: Path) -> None:
        write_weights(folder, self.weights)

    def close(self) -> None:
        self._env.close()

    def _begin(self, seed: int) -> None:
        self._seed = seed
        self._episode: list[Step] = []
        self._observation, _ = self._env.reset(seed=seed)

    def _play(self, choice: int | None = None) -> bool:
        """Take one step, and say whether it ended the episode."""
        actions, features = self._features(self._observation)
        chances = probabilities(self.weights, features)
        if choice is None:
            choice = int(np.searchsorted(chances.cumsum()[:-1], self._generator.random(), "right"))
        self._observation, reward, terminated, truncated, _ = self._env.step(actions[choice])
        self._episode.append(Step(choice, features[choice] - chances @ features, float(reward)))
        return terminated or truncated

    def _learn(self) -> None:
        rate, decay = self._settings.learning_rate, self._settings.baseline_decay
        self.baselines += [0.0] * (len(self._episode) - len(self.baselines))
        to_go = 0.0
        for index, step in reversed(list(enumerate(self._episode))):
            to_go += step.reward
            # The baseline learns of this episode only after use, which keeps the gradient unbiased.
            advantage = to_go - self.baselines[index]
            self.weights += rate * advantage * step.score
            self.baselines[index] += (1 - decay) * advantage
