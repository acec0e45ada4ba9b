"""All that belongs to one run: its environments, generator, weights and statistics."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.integrations.control.pool import RESTARTED, EnvPool
from rltrials.integrations.ppo import checkpoints, snapshots
from rltrials.integrations.ppo.backend import Array, to_numpy
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.model import Model, to_row
from rltrials.integrations.ppo.normalization import RunningMeanStd
from rltrials.integrations.ppo.optimizer import MEANS, SQUARES, WEIGHTS
from rltrials.integrations.ppo.rnd import RNDBonus
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import Arrays
from rltrials.storage.runs import LiveState

RETURN = "return"
_ROWS = {"weights": WEIGHTS, "squares": SQUARES, "means": MEANS}


class Run:
    def __init__(
        self,
        settings: ActorCriticSettings,
        environment: Environment,
        site: Site,
        seed: int,
        budget: int,
        model: Model | None,
    ) -> None:
        """The first run of a stack makes the `model`, which the others share."""
        own_seed, *env_seeds, bonus_seed = np.random.SeedSequence(seed).spawn(2 + settings.n_envs)
        self.settings, self.budget = settings, budget
        self.steps = self.gradient_steps = 0
        self.generator = np.random.default_rng(own_seed)
        self.pool = EnvPool(environment, site, env_seeds, site.threads, isolated=True)
        self.model = model = model or Model(settings, self.pool.envs[0], site.device)
        self.parameters: Array = model.initial(self.generator)
        """The weights and the optimiser's moments. A stack makes this a view of its own."""
        space = model.adapter.observation_space
        self.rnd = RNDBonus(space, settings, site.device, bonus_seed) if settings.rnd_coef else None
        self.moments: dict[str, RunningMeanStd] = {}
        if settings.normalize_observations and (size := model.adapter.vector_size):
            self.moments[VECTOR] = RunningMeanStd(np.zeros(size), np.ones(size))
        if settings.normalize_rewards:
            self.moments[RETURN] = RunningMeanStd()
        self.observations: Arrays = {}
        """As the network sees them. There are none until the episodes have begun."""
        self.starts = np.ones(settings.n_envs, bool)
        self.returns = np.zeros(settings.n_envs)

    @property
    def learning_rate(self) -> float:
        """Of the next update, so that a linear schedule spends none at a rate of zero."""
        left = 1 - self.steps / self.budget if self.settings.schedule == "linear" else 1
        return self.settings.learning_rate * left

    def begin_episodes(self) -> None:
        self.observations = self.model.adapter.observations(self.pool.call("reset"))
        self.starts, self.returns = np.ones_like(self.starts), np.zeros_like(self.returns)
        if not np.isfinite(vectors := self.observations.get(VECTOR, np.zeros(0))).all():
            raise not_finite("an observation")
        if moments := self.moments.get(VECTOR):
            moments.update(vectors)
            self.observations[VECTOR] = moments.standardize(vectors)

    def state(self) -> bytes:
        rows = to_numpy(self.parameters)
        state = {
            **{name: self.model.named(rows[row]) for name, row in _ROWS.items()},
            "steps": self.steps,
            "gradient_steps": self.gradient_steps,
            "generator": self.generator.bit_generator.state,
            "normalization": {"moments": self._plain_moments(), "returns": self.returns},
            "environments": self.pool.state(),
            "observations": self.observations,
            "episode_starts": self.starts,
            "memory": self.model.networks.memory,
            "novelty": self.rnd.state() if self.rnd else None,
        }
        return checkpoints.dumps(state)

    def restore(self, state: bytes) -> None:
        saved = checkpoints.loads(state)
        for name, row in _ROWS.items():
            self._load(row, saved[name])
        self.steps, self.gradient_steps = saved["steps"], saved["gradient_steps"]
        self.generator.bit_generator.state = saved["generator"]
        self._take_moments(saved["normalization"]["moments"])
        self.returns = np.array(saved["normalization"]["returns"])
        self.model.networks.memory = saved["memory"]
        if self.rnd:
            self.rnd.restore(saved["novelty"])
        if self.pool.restore(saved["environments"]):
            self.observations, self.starts = saved["observations"], saved["episode_starts"]
        else:
            logging.getLogger(__name__).warning(RESTARTED, self.steps)

    def warm_start(self, snapshot: Path) -> None:
        saved = snapshots.read(snapshot)
        self._load(WEIGHTS, saved["weights"])
        self._take_moments(saved["moments"])

    def _load(self, row: int, named: dict[str, Any]) -> None:
        model = self.model
        self.parameters[row] = model.backend.array(to_row(model.named, model.size, named))

    def _take_moments(self, moments: dict[str, Any]) -> None:
        """Those of a warm start may be of other statistics than this run keeps."""
        for name in self.moments.keys() & moments.keys():
            self.moments[name] = RunningMeanStd.from_json(moments[name])

    def _plain_moments(self) -> dict[str, Any]:
        return {name: moments.to_json() for name, moments in self.moments.items()}

    def weights(self) -> dict[str, np.ndarray]:
        return self.model.named(to_numpy(self.parameters[WEIGHTS]))

    def snapshot(self, folder: Path) -> None:
        snapshots.write(folder, self.weights(), self._plain_moments(), self.model.is_dense)

    def saves_environments(self) -> bool:
        return self.pool.can_be_saved()

    def live_state(self) -> LiveState | None:
        return self.pool.live_state()


def not_finite(what: str) -> UserError:
    return UserError(f"The environment gave {what} that is NaN or infinite. Fix it there.")
