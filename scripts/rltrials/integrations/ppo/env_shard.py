"""Training environments that one process steps in turn. Imports no torch."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rltrials.api.component import Site
from rltrials.api.environment import Environment, training_seed
from rltrials.errors import UserError, explain
from rltrials.storage.live_state import LiveState


class EpisodeEnd(NamedTuple):
    observation: Any
    truncated: bool
    """By a time limit, so the value of the last observation still counts."""
    scores: dict[str, float | None]


class Step(NamedTuple):
    observation: Any
    """After an ending, the first of the next episode."""
    reward: float
    ending: EpisodeEnd | None


class AutoResetEnv:
    """One environment that plays episode after episode, from its own stream of seeds."""

    def __init__(self, environment: Environment, site: Site, seed: np.random.SeedSequence) -> None:
        self.env = environment.make(site)
        self._seeds = np.random.default_rng(seed)
        self._return, self._length = 0.0, 0
        self.info: dict[str, Any] = {}
        """That of the last step. It is no part of a `Step`, which may go to another process."""

    def reset(self) -> Any:
        self._return, self._length = 0.0, 0
        return self.env.reset(seed=training_seed(self._seeds))[0]

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.info = getattr(self.env, "own_info", info)
        self._return += float(reward)
        self._length += 1
        if not (terminated or truncated):
            return Step(observation, float(reward), None)
        # Where training wrappers change rewards or endings, the metrics hold the true totals.
        scores = {"return": self._return, "length": self._length, **info["metrics"]}
        ending = EpisodeEnd(copy.deepcopy(observation), not terminated, scores)
        return Step(self.reset(), float(reward), ending)

    def live_state(self, with_screen: bool) -> LiveState | UserError | None:
        """A fault is returned, since one that is raised ends a worker, and the run with it."""
        try:
            read = getattr(self.env, "live_state", None)
            return read(with_screen) if callable(read) else None
        except Exception as error:  # noqa: BLE001
            return UserError(explain(error))

    def state(self) -> dict[str, Any]:
        return {
            "seeds": self._seeds.bit_generator.state,
            "return": self._return,
            "length": self._length,
            "env": self.env.state_dict() if hasattr(self.env, "state_dict") else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._seeds.bit_generator.state = state["seeds"]
        self._return, self._length = state["return"], state["length"]
        if state["env"] is not None:
            self.env.load_state_dict(state["env"])  # type: ignore[attr-defined]


class EnvShard:
    """Answers each request with one result for each of its environments."""

    def __init__(
        self, environment: Environment, site: Site, seeds: Sequence[np.random.SeedSequence]
    ) -> None:
        self.envs = [AutoResetEnv(environment, site, seed) for seed in seeds]

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        pairs = zip(self.envs, arguments, strict=True)
        return [getattr(env, method)(*given) for env, given in pairs]

    def close(self) -> None:
        for wrapper in self.envs:
            wrapper.env.close()
