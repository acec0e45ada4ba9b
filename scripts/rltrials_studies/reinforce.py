"""REINFORCE (Williams, 1992) on a linear softmax policy, in NumPy."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from rltrials import (
    Count,
    CurveFigure,
    Diverged,
    Environment,
    Learner,
    NonNegative,
    Policy,
    Record,
    RulePolicy,
    Share,
    Site,
    Trainer,
    UserError,
    training_seed,
)
from rltrials.drawing import Figure

FORMAT = 1
"""Of a checkpoint."""


class Reinforce(Learner):
    """REINFORCE on a linear softmax policy: one step of gradient ascent after each episode."""

    interface = "control"

    kind: Literal["reinforce"] = "reinforce"
    """Names this learner."""
    learning_rate: NonNegative = 0.1
    """The step size. At 0 the policy stays uniform, which makes a control arm."""
    baseline_decay: Annotated[Share, Field(lt=1)] = 0.9
    """The weight of the past in the moving average of returns."""
    n_steps: Count = 300
    """Steps in one row of the training curve. It has no effect on what is learned."""

    @property
    def stride(self) -> int:
        return self.n_steps

    def figures(self) -> dict[str, Figure]:
        caption = "Mean return of the training episodes that ended in each stretch of steps."
        return {"training_return": CurveFigure("return", "Training return", caption)}

    def depends_on_budget(self) -> str | None:
        return None

    def unused_settings(self) -> dict[str, str]:
        return {"n_steps": ""}  # It shapes the training curve, so a plan may well set it.

    def check(self, environment: Environment, site: Site) -> None:
        settings = dict(environment)
        if environment.kind == "gymnasium" and (
            settings["preset"] or settings["training_wrappers"]
        ):
            raise UserError(
                "reinforce resumes by replaying an episode from its seed, which training wrappers "
                "need not allow. Use ppo, or remove environment.training_wrappers and preset."
            )
        # An environment with inputs cannot be made yet. Its trainer meets the same checks.
        if not environment.recipes():
            with environment.make(site) as env:
                ActionFeatures(env)

    def check_warm_start(self, source: Learner) -> None:
        if source.kind != self.kind:
            raise UserError(
                f'Its learner.kind is "{self.kind}", but that policy\'s is "{source.kind}". '
                "Give both the same."
            )

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        return ReinforceTrainer(self, environment.make(site), seed)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        if snapshot is None:
            raise ValueError("reinforce has no baselines, so its policy needs a snapshot")
        with environment.make(site, environment.tasks()[0]) as env:
            features = ActionFeatures(env)
        return LinearPolicy(features, read_weights(snapshot), greedy)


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
        try:
            spaces.flatdim(seen)
        except (ValueError, NotImplementedError):
            raise UserError(
                f"reinforce needs observations of a fixed size, and got {seen}. Wrap the "
                "environment so that it gives arrays, as `FilterObservation` may."
            ) from None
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


@dataclass(frozen=True)
class Step:
    choice: int
    """The action's place among those on offer."""
    score: np.ndarray
    """The gradient of its log-probability."""
    reward: float


class ReinforceTrainer:
    """Weights change only between episodes, so every action is on-policy."""

    def __init__(self, settings: Reinforce, env: gymnasium.Env[Any, Any], seed: int) -> None:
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
        if saved["format"] > FORMAT:
            raise UserError(f"The checkpoint has format {saved['format']}. Upgrade rltrials.")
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
