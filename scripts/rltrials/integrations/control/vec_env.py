"""All of a run's environments, as the one vectorised environment that Stable-Baselines3 takes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env import VecEnv

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.integrations.control.shards import EnvShard, Scores, ShardWorker, TrainingStep
from rltrials.storage.runs import LiveState


class Adapter(Protocol):
    """Between an environment's spaces and a model's."""

    observation_space: Any
    action_space: Any

    def observations(self, given: Sequence[Any]) -> Any:
        """A batch, in new memory: an environment may write its next observation over the last."""

    def last_observation(self, given: Any) -> Any: ...

    def actions(self, chosen: np.ndarray) -> list[Any]: ...


class DeclaredSpaces:
    """The adapter that does what the library's DummyVecEnv does."""

    def __init__(self, observations: Space[Any], actions: Space[Any]) -> None:
        # An algorithm samples from the action space, and VecNormalize alters the other.
        self.observation_space, self.action_space = deepcopy(observations), deepcopy(actions)
        self._declared = observations

    def observations(self, given: Sequence[Any]) -> Any:
        return stacked(given, self._declared)

    def last_observation(self, given: Any) -> Any:
        return given

    def actions(self, chosen: np.ndarray) -> list[Any]:
        return list(chosen)


def stacked(rows: Sequence[Any], space: Any) -> Any:
    """A batch of observations, cast to the types that their space declares."""
    if isinstance(space, spaces.Dict):
        return {key: stacked([row[key] for row in rows], part) for key, part in space.items()}
    return np.array(rows, space.dtype).reshape(len(rows), *space.shape)


class TrainingEnvs(VecEnv):
    """This process steps the first shard of the environments, and a worker each other shard.

    Seeds and state belong to an environment, not to a shard, so the split changes no result.
    """

    def __init__(
        self,
        environment: Environment,
        site: Site,
        seeds: Sequence[np.random.SeedSequence],
        adapter: Callable[[Space[Any], Space[Any]], Adapter] = DeclaredSpaces,
        processes: int = 1,
        with_info: bool = False,
    ) -> None:
        """A step's info is copied, which is slow, and so it is passed on only `with_info`."""
        processes = min(processes, len(seeds))
        edges = [len(seeds) * index // processes for index in range(processes + 1)]
        self._own, *others = (slice(*pair) for pair in pairwise(edges))
        self._workers = [
            (ShardWorker(environment, site, seeds[shard], with_info), shard) for shard in others
        ]
        self._shard = EnvShard(environment, site, seeds[self._own], with_info)
        self.envs = [played.env for played in self._shard.envs]
        """Those of this process. No others are reached by `get_attr` and its like."""
        self.scores: list[Scores] = []
        """Of the episodes that have ended since `take_means`."""
        self._adapter = adapter(self.envs[0].observation_space, self.envs[0].action_space)
        self._actions: list[Any] = []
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

    def reset(self) -> Any:
        return self._adapter.observations(self._call("reset"))

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._adapter.actions(actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        steps: list[TrainingStep] = self._call("step", self._actions)
        observations, rewards, infos, endings = zip(*steps, strict=True)
        for info, ending in zip(infos, endings, strict=True):
            info["TimeLimit.truncated"] = bool(ending and ending.truncated)
            if ending:
                info["terminal_observation"] = self._adapter.last_observation(ending.observation)
                self.scores.append(ending.scores)
        batch = self._adapter.observations(observations)
        dones = np.array([ending is not None for ending in endings])
        return batch, np.array(rewards, np.float32), dones, list(infos)

    def take_means(self) -> dict[str, float]:
        """Each score's mean over the episodes that have ended since the last call."""
        columns = defaultdict(list)
        for scores in self.scores:
            for name, value in scores.items():
                if value is not None:
                    columns[name].append(value)
        self.scores = []
        return {name: fmean(values) for name, values in columns.items()}

    def live_state(self) -> LiveState | None:
        """That of the first environment, with what all of them have reached."""
        first, *others = self._call("live_state", [index == 0 for index in range(self.num_envs)])
        if faults := [seen for seen in (first, *others) if isinstance(seen, UserError)]:
            raise faults[0]
        reached = (other.reached for other in others if other)
        return first and replace(first, reached=first.reached.union(*reached))

    def state(self) -> list[dict[str, Any]]:
        return self._call("state")

    def can_be_saved(self) -> bool:
        return all(state["env"] is not None for state in self.state())

    def restore(self, states: Sequence[dict[str, Any]]) -> bool:
        """Whether the episodes go on. If not, they need a `reset`."""
        return all(self._call("restore", states))

    def close(self) -> None:
        for worker, _ in self._workers:
            worker.close()
        self._shard.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [env.get_wrapper_attr(attr_name) for env in self._chosen(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        for env in self._chosen(indices):
            setattr(env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [is_wrapped(env, wrapper_class) for env in self._chosen(indices)]

    def _chosen(self, indices: Any) -> list[Any]:
        return self.envs if indices is None else [self.envs[i] for i in self._get_indices(indices)]
