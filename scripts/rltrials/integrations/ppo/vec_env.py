"""All of a run's environments, spread over the job's cores, as one vectorised environment."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import Diverged, UserError
from rltrials.integrations.ppo.env_shard import EnvShard, Step
from rltrials.integrations.ppo.env_worker import ShardWorker
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.spaces import Arrays, SpaceAdapter
from rltrials.storage.live_state import LiveState


class ResumableVecEnv(VecEnv):
    """This process steps the first shard of the environments, and a worker each other shard.

    Seeds and state belong to an environment, not to a shard, so the split changes no result.
    """

    def __init__(
        self, environment: Environment, site: Site, seeds: Sequence[np.random.SeedSequence]
    ) -> None:
        processes = min(site.threads, len(seeds))
        edges = [len(seeds) * index // processes for index in range(processes + 1)]
        self._own, *shards = (slice(*pair) for pair in pairwise(edges))
        self._workers = [(ShardWorker(environment, site, seeds[shard]), shard) for shard in shards]
        self._shard = EnvShard(environment, site, seeds[self._own])
        env = self._shard.envs[0].env
        self._adapter = SpaceAdapter(env.observation_space, env.action_space)
        self._actions: list[Any] = []
        self._scores: list[dict[str, float | None]] = []
        super().__init__(len(seeds), self._adapter.observation_space, self._adapter.action_space)

    def _call(self, method: str, values: Sequence[Any] | None = None) -> list[Any]:
        """Call a method of every environment, each with its own value if there are any."""
        arguments = [()] * self.num_envs if values is None else list(zip(values))
        for worker, shard in self._workers:
            worker.send(method, arguments[shard])
        results = self._shard.call(method, arguments[self._own])
        for worker, _ in self._workers:
            results += worker.receive()
        return results

    def reset(self) -> Arrays:
        return self._observe(self._call("reset"))

    def step_async(self, actions: np.ndarray) -> None:
        if np.isnan(actions).any():
            raise Diverged(
                "The policy's actions are no longer numbers. Lower learner.learning_rate."
            )
        self._actions = self._adapter.actions(actions)

    def step_wait(self) -> VecEnvStepReturn:
        steps: list[Step] = self._call("step", self._actions)
        rewards = np.array([step.reward for step in steps], np.float32)
        _require_finite(rewards, "a reward")
        infos: list[dict[str, Any]] = [{} for _ in steps]
        for info, (_, _, ending) in zip(infos, steps, strict=True):
            if ending:
                last = self._observe([ending.observation])
                info["terminal_observation"] = {key: batch[0] for key, batch in last.items()}
                info["TimeLimit.truncated"] = ending.truncated
                for name, score in ending.scores.items():
                    _require_finite(score or 0, f"a metric {name!r}")
                self._scores.append(ending.scores)
        dones = np.array([step.ending is not None for step in steps])
        return self._observe([step.observation for step in steps]), rewards, dones, infos

    def _observe(self, observations: Sequence[Any]) -> Arrays:
        batch = self._adapter.observations(observations)
        if VECTOR in batch:
            _require_finite(batch[VECTOR], "an observation")
        return batch

    def take_scores(self) -> list[dict[str, float | None]]:
        """Of the episodes that have ended since the last call."""
        scores, self._scores = self._scores, []
        return scores

    def live_state(self) -> LiveState | None:
        """That of the first environment, with what all of them have reached."""
        first, *others = self._call("live_state", [index == 0 for index in range(self.num_envs)])
        if faults := [seen for seen in (first, *others) if isinstance(seen, UserError)]:
            raise faults[0]
        return first and replace(first, reached=first.reached.union(*(o.reached for o in others)))

    def state(self) -> list[dict[str, Any]]:
        return self._call("state")

    def restore(self, states: Sequence[dict[str, Any]]) -> bool:
        """Whether the episodes go on. If not, they need a `reset`."""
        self._call("restore", states)
        return all(state["env"] is not None for state in states)

    def close(self) -> None:
        for worker, _ in self._workers:
            worker.close()
        self._shard.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            self._refuse()
        return [None] * self.num_envs

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise AttributeError("A learner reaches its environments only by reset and step.")

    set_attr = env_method = env_is_wrapped = _refuse


def _require_finite(values: np.ndarray | float, what: str) -> None:
    if not np.isfinite(values).all():
        raise UserError(f"The environment gave {what} that is NaN or infinite. Fix it there.")
