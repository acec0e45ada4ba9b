"""A model on disk, in the library's own files, and the policy that plays it."""

import pickle
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import ARS, MaskablePPO
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.vec_env import StackedObservations, VecFrameStack, VecNormalize

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.integrations.sb3 import exported
from rltrials.integrations.sb3.model import load_networks, place_jax, spaces_only
from rltrials.integrations.sb3.names import algorithm_class, uses_jax
from rltrials.integrations.sb3.settings import SB3Settings
from rltrials.integrations.sb3.vec_env import stacked

MODEL = "model.zip"
NORMALIZATION = "vecnormalize.pkl"


def write(folder: Path, model: Any, exclude: list[str]) -> None:
    model.save(folder / MODEL, exclude=exclude)
    if normalization := model.get_vec_normalize_env():
        normalization.save(folder / NORMALIZATION)


def warm_start(model: Any, folder: Path) -> None:
    """Take over the networks and the statistics of a snapshot, and none of its optimisers."""
    variables = load_networks(model, folder / MODEL)
    # SAC's entropy coefficient, for one. Its first value would undo a trained policy.
    for name, saved in variables.items():
        own = recursive_getattr(model, name, None)
        if isinstance(own, torch.Tensor) and own.requires_grad and saved is not None:
            own.data.copy_(saved.data)
    if issubclass(type(model), ARS):  # It perturbs this copy.
        model.weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()
    normalization = model.get_vec_normalize_env()
    if normalization and (folder / NORMALIZATION).exists():
        saved = pickle.loads((folder / NORMALIZATION).read_bytes())
        normalization.ret_rms = saved.ret_rms
        if normalization.norm_obs:
            normalization.obs_rms = saved.obs_rms


class SnapshotPolicy:
    """Plays a batch of episodes with `predict`, each with its own frames, state and generator."""

    def __init__(
        self,
        settings: SB3Settings,
        environment: Environment,
        site: Site,
        folder: Path,
        greedy: bool,
    ) -> None:
        torch.set_num_threads(1)  # So that scores do not depend on the cores of the job.
        algorithm = algorithm_class(settings.algorithm)
        place_jax(algorithm, site.device)
        with closing(environment.make(site)) as env:
            self._space = env.observation_space
            envs = spaces_only(env.observation_space, env.action_space)
        received = environment.kind == "exported"  # Its pickles are not to be trusted.
        self._normalization = None
        if settings.normalize:
            read: Any = exported.load_normalization if received else VecNormalize.load
            envs = self._normalization = read(folder / NORMALIZATION, envs)
        self._frame_space: Any = envs.observation_space
        self._frames = settings.frame_stack
        if self._frames:
            envs = VecFrameStack(envs, self._frames)
        # Loading makes an empty replay buffer, for which an evaluation job has no memory.
        small = (
            {"buffer_size": 1, "n_steps": 1} if issubclass(algorithm, OffPolicyAlgorithm) else {}
        )
        if received:
            self._model = exported.load_model(settings, folder / MODEL, envs)
        else:
            self._model = algorithm.load(folder / MODEL, envs, device=site.device, **small)
        self._greedy, self._jax = greedy, uses_jax(algorithm)
        self._envs: Sequence[gymnasium.Env[Any, Any]] = ()
        self.begin([])

    def use_environments(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        self._envs = envs

    def begin(self, seeds: Sequence[int]) -> None:
        # A child stream, since the environment may seed the very same generator with this seed.
        self._generators = [np.random.default_rng(seed).spawn(1)[0] for seed in seeds]
        self._stacks: dict[int, StackedObservations[Any]] = {}
        self._states: dict[int, list[np.ndarray]] = {}

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[Any]:
        seen = [self._observe(*pair) for pair in zip(episodes, observations, strict=True)]
        # JAX compiles anew for each size of a batch.
        if self._greedy and not self._jax:
            return self._predict(episodes, seen)
        actions = []
        for episode, observation in zip(episodes, seen, strict=True):
            if not self._greedy:
                self._seed(int(self._generators[episode].integers(2**31)))
            actions += self._predict([episode], [observation])
        return actions

    def _observe(self, episode: int, observation: Any) -> Any:
        """A batch of one, as the wrappers of training would have given it."""
        batch = stacked([observation], self._space)
        if self._normalization:
            batch = self._normalization.normalize_obs(batch)
        if not self._frames:
            return batch
        if stack := self._stacks.get(episode):
            return stack.update(batch, np.zeros(1, bool), [{}])[0]
        self._stacks[episode] = StackedObservations(1, self._frames, self._frame_space)
        return self._stacks[episode].reset(batch)

    def _predict(self, episodes: Sequence[int], seen: Sequence[Any]) -> list[Any]:
        state = None
        if episodes[0] in self._states:
            parts = zip(*(self._states[episode] for episode in episodes), strict=True)
            state = tuple(np.stack(part, axis=1) for part in parts)
        actions, state = self._model.predict(
            _concatenate(seen),
            state=state,
            episode_start=np.full(len(episodes), state is None),
            deterministic=self._greedy,
            **self._masks(episodes),
        )
        if state is not None:
            for index, episode in enumerate(episodes):
                self._states[episode] = [part[:, index] for part in state]
        return actions.tolist() if actions.ndim == 1 else list(actions)

    def _masks(self, episodes: Sequence[int]) -> dict[str, np.ndarray]:
        if not isinstance(self._model, MaskablePPO):
            return {}
        if not self._envs:
            raise UserError(
                "This policy asks its environment which actions are valid. Play it in the one "
                "that `make_environment()` gives."
            )
        masks = [self._envs[episode].get_wrapper_attr("action_masks")() for episode in episodes]
        return {"action_masks": np.stack(masks)}

    def _seed(self, seed: int) -> None:
        """`predict` draws from global generators, which no other episode may have a say in."""
        model = self._model
        if self._jax or model.device.type != "cpu":
            model.set_random_seed(seed)
        else:  # The same, in a small part of the time.
            torch.default_generator.manual_seed(seed)
            np.random.seed(seed)
            model.action_space.seed(seed)
        if self._jax:
            model.policy.key = model.key
        if model.use_sde:
            model.policy.reset_noise()


def _concatenate(batches: Sequence[Any]) -> Any:
    if isinstance(batches[0], dict):
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)
