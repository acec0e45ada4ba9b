"""All of a run's environments, as the one vectorised environment that Stable-Baselines3 takes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env import VecEnv

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.integrations.control.pool import EnvPool


def stacked(rows: Sequence[Any], space: Any) -> Any:
    """A batch of observations, cast to the types that their space declares."""
    if isinstance(space, spaces.Dict):
        return {key: stacked([row[key] for row in rows], part) for key, part in space.items()}
    return np.array(rows, space.dtype).reshape(len(rows), *space.shape)


class TrainingEnvs(VecEnv):
    def __init__(
        self,
        environment: Environment,
        site: Site,
        seeds: Sequence[np.random.SeedSequence],
        with_info: bool = False,
    ) -> None:
        self.pool = EnvPool(environment, site, seeds, with_info=with_info)
        self.envs = self.pool.envs
        self._actions: list[Any] = []
        self._declared, actions = self.envs[0].observation_space, self.envs[0].action_space
        # An algorithm samples from the action space, and VecNormalize alters the other.
        super().__init__(len(seeds), deepcopy(self._declared), deepcopy(actions))

    def reset(self) -> Any:
        return stacked(self.pool.call("reset"), self._declared)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = list(actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, infos, endings = zip(*self.pool.step(self._actions), strict=True)
        for info, ending in zip(infos, endings, strict=True):
            info["TimeLimit.truncated"] = bool(ending and ending.truncated)
            if ending:
                info["terminal_observation"] = ending.observation
                self.pool.scores.append(ending.scores)
        batch = stacked(observations, self._declared)
        dones = np.array([ending is not None for ending in endings])
        return batch, np.array(rewards, np.float32), dones, list(infos)

    def close(self) -> None:
        self.pool.close()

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
