"""A network on disk, and the policy that plays it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rltrials.integrations.ppo.backend import Backend, to_numpy, use_threads
from rltrials.integrations.ppo.dense import ACTOR, DenseStack
from rltrials.integrations.ppo.distributions import distribution_of
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.model import to_row
from rltrials.integrations.ppo.network import Network
from rltrials.integrations.ppo.normalization import RunningMeanStd
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays, SpaceAdapter
from rltrials.storage.records import check_format

FORMAT = 2
FILE = "policy.pt"

Memories = dict[int, torch.Tensor]


def write(
    folder: Path, weights: dict[str, np.ndarray], moments: dict[str, Any], stacked: bool
) -> None:
    tensors = {name: torch.from_numpy(weight.copy()) for name, weight in weights.items()}
    saved = {"format": FORMAT, "weights": tensors, "moments": moments, "stacked": stacked}
    # Through memory, since torch's own writer turns a full disk into an obscure RuntimeError.
    torch.save(saved, buffer := io.BytesIO())
    (folder / FILE).write_bytes(buffer.getvalue())


def read(folder: Path) -> dict[str, Any]:
    saved = torch.load(folder / FILE, "cpu", weights_only=True)
    check_format(saved, folder / FILE, FORMAT)
    return saved


class SnapshotPolicy:
    """Plays a batch of episodes, each with its own memory and its own generator.

    A network plays with the library that it acted with in training, since their rounding differs.
    """

    def __init__(
        self,
        settings: ActorCriticSettings,
        adapter: SpaceAdapter,
        device: str,
        folder: Path,
        greedy: bool,
    ) -> None:
        use_threads(1)  # So that scores do not depend on the cores of the job.
        saved = read(folder)
        self._adapter = adapter
        self._distribution = distribution_of(adapter.action_space)
        weights = saved["weights"]
        self._std = to_numpy(weights["log_std"].exp()) if "log_std" in weights else None
        outputs = self._distribution.outputs
        self._actor: _DenseActor | _ModuleActor
        if saved.get("stacked"):
            self._actor = _DenseActor(settings, adapter, outputs, weights)
        else:
            with torch.random.fork_rng(devices=[]):
                network = Network(settings, adapter.observation_space, outputs, blank=True)
            self._actor = _ModuleActor(network.to(device), weights)
        moments = saved["moments"].get(VECTOR)
        self._moments = RunningMeanStd.from_json(moments) if moments else None
        self._greedy = greedy
        self.begin([])

    def begin(self, seeds: Sequence[int]) -> None:
        # A child stream, since the environment may seed the very same generator with this seed.
        self._generators = [np.random.default_rng(seed).spawn(1)[0] for seed in seeds]
        self._memories: Memories = {}

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[Any]:
        batch, distribution = self._adapter.observations(observations), self._distribution
        if self._moments:
            batch[VECTOR] = self._moments.standardize(batch[VECTOR])
        outputs = self._actor(batch, episodes, self._memories)
        if not self._greedy:
            generators = (self._generators[episode] for episode in episodes)
            outputs = outputs + [distribution.noise(it, (), self._std) for it in generators]
        return self._adapter.actions(distribution.choose(outputs))


class _DenseActor:
    def __init__(
        self, settings: ActorCriticSettings, adapter: SpaceAdapter, outputs: int, weights: Any
    ) -> None:
        stack = DenseStack(settings, adapter.vector_size, outputs, Backend("cpu"))
        self._head = stack.head(to_row(stack.named, stack.size, weights)[None], ACTOR)

    def __call__(self, batch: Arrays, episodes: Sequence[int], memories: Memories) -> np.ndarray:
        return self._head(batch[VECTOR][None])[0]


class _ModuleActor:
    def __init__(self, network: Network, weights: Any) -> None:
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
        self._network = network

    @torch.inference_mode()
    def __call__(self, batch: Arrays, episodes: Sequence[int], memories: Memories) -> np.ndarray:
        known = [memories[episode] for episode in episodes if episode in memories]
        if known:
            blank = torch.zeros_like(known[0])
            known = [memories.get(episode, blank) for episode in episodes]
        outputs, memory = self._network.play(batch, torch.stack(known, 1) if known else None)
        if memory is not None:
            memories.update(zip(episodes, memory.unbind(1), strict=True))
        return to_numpy(outputs)
