"""A network on disk, and the policy that plays it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import ConstantSchedule, obs_as_tensor

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.integrations.ppo import algorithms
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import SpaceAdapter, choose
from rltrials.integrations.ppo.vec_wrappers import RunningMeanStd
from rltrials.storage.records import check_format

FORMAT = 1
FILE = "policy.pt"


def write(folder: Path, network: ActorCriticPolicy, moments: dict[str, Any]) -> None:
    weights = {name: weight.cpu() for name, weight in network.state_dict().items()}
    # Through memory, since torch's own writer turns a full disk into an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, "weights": weights, "moments": moments}, buffer)
    (folder / FILE).write_bytes(buffer.getvalue())


def read(folder: Path) -> dict[str, Any]:
    saved = torch.load(folder / FILE, "cpu", weights_only=True)
    check_format(saved, folder / FILE, FORMAT)
    return saved


class SnapshotPolicy:
    """Plays a batch of episodes, each with its own LSTM state and its own generator."""

    def __init__(
        self,
        settings: ActorCriticSettings,
        environment: Environment,
        site: Site,
        folder: Path,
        greedy: bool,
    ) -> None:
        torch.set_num_threads(1)  # So that scores do not depend on the cores of the job.
        saved = read(folder)
        with environment.make(site) as env:
            self._adapter = SpaceAdapter(env.observation_space, env.action_space)
        self._network = _blank_network(settings, self._adapter)
        self._network.load_state_dict(saved["weights"])
        self._network.to(site.device).set_training_mode(False)
        moments = saved["moments"].get(VECTOR)
        self._moments = RunningMeanStd.from_json(moments) if moments else None
        self._greedy = greedy
        self.begin([])

    def begin(self, seeds: Sequence[int]) -> None:
        # A child stream, since the environment may seed the very same generator with this seed.
        self._generators = [np.random.default_rng(seed).spawn(1)[0] for seed in seeds]
        units = getattr(self._network, "lstm_output_dim", 0)
        self._memory = torch.zeros(2, len(seeds), units, device=self._network.device)

    @torch.inference_mode()
    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[Any]:
        outputs = self._outputs(list(episodes), observations).cpu().numpy()
        generators = [self._generators[episode] for episode in episodes]
        size, space = outputs.shape[1], self._adapter.action_space
        if not isinstance(space, spaces.Box):
            if not self._greedy:  # The largest of logits plus Gumbel noise is a softmax sample.
                outputs = outputs + [generator.gumbel(size=size) for generator in generators]
            if isinstance(space, spaces.MultiDiscrete):
                return self._adapter.actions(np.stack(choose(space, outputs), axis=1))
            return self._adapter.actions(outputs.argmax(axis=1))
        if not self._greedy:
            noise = np.array([generator.standard_normal(size) for generator in generators])
            outputs = outputs + noise * self._network.log_std.exp().cpu().numpy()
        return self._adapter.actions(outputs)

    def _outputs(self, episodes: list[int], observations: Sequence[Any]) -> torch.Tensor:
        """The logits of discrete actions, or the means of continuous ones."""
        network = self._network
        batch = self._adapter.observations(observations)
        if self._moments:
            batch = self._moments.standardize(batch)
        latent: Any = network.extract_features(obs_as_tensor(batch, network.device))
        if isinstance(network, RecurrentActorCriticPolicy):
            hidden, cell = self._memory[:, episodes]
            weights = network.lstm_actor.all_weights[0]
            latent, cell = torch.lstm_cell(latent, (hidden, cell), *weights)
            self._memory[:, episodes] = torch.stack((latent, cell))
        return network.action_net(network.mlp_extractor.forward_actor(latent))


def _blank_network(settings: ActorCriticSettings, adapter: SpaceAdapter) -> ActorCriticPolicy:
    """Without the costly parts: orthogonal weights, and an optimiser, which imports a compiler."""
    _, network = algorithms.classes(settings)
    arguments = algorithms.network_arguments(settings)
    arguments |= {"ortho_init": False, "optimizer_class": lambda *_, **__: None}
    with torch.random.fork_rng(devices=[]):
        return network(
            adapter.observation_space, adapter.action_space, ConstantSchedule(0), **arguments
        )
