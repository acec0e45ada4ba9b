"""One run of PPO, RecurrentPPO or A2C, an update at a time."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.logger import Logger

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import Diverged
from rltrials.integrations.control import surroundings
from rltrials.integrations.control.vec_env import TrainingEnvs
from rltrials.integrations.ppo import algorithms, snapshots
from rltrials.integrations.ppo.rnd import RNDBonus
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.spaces import SpaceAdapter
from rltrials.integrations.ppo.vec_wrappers import FiniteCheck, Normalizer
from rltrials.storage.records import check_format
from rltrials.storage.runs import LiveState

FORMAT = 1

# What Stable-Baselines3 logs, and its column in the training curve.
_COLUMNS = {
    "train/policy_loss": "policy_loss",
    "train/policy_gradient_loss": "policy_loss",
    "train/value_loss": "value_loss",
    "train/entropy_loss": "entropy_loss",
    "train/approx_kl": "approx_kl",
    "train/clip_fraction": "clip_fraction",
    "train/std": "action_std",
    "train/learning_rate": "learning_rate",
}


class OnPolicyTrainer:
    """Drives the two halves of `learn()` itself, so that it can stop between any two updates."""

    def __init__(
        self,
        settings: ActorCriticSettings,
        environment: Environment,
        site: Site,
        seed: int,
        steps: int,
    ) -> None:
        torch.set_num_threads(settings.torch_threads)
        # These checks are slow, and would meet a NaN first, with a page of numbers.
        torch.distributions.Distribution.set_default_validate_args(False)
        model_seed, *env_seeds, bonus_seed = np.random.SeedSequence(seed).spawn(2 + settings.n_envs)
        self._settings, self._steps = settings, steps
        self._vec_env = TrainingEnvs(environment, site, env_seeds, SpaceAdapter, site.threads)
        self._envs = Normalizer(FiniteCheck(self._vec_env), settings)
        self.rnd = (
            RNDBonus(self._envs, settings, site.device, bonus_seed) if settings.rnd_coef else None
        )
        self.model: Any = algorithms.build(
            settings, self.rnd or self._envs, site.device, int(model_seed.generate_state(1)[0])
        )
        self.model.set_logger(Logger(folder=None, output_formats=[]))
        _, self._callback = self.model._setup_learn(steps)

    def update(self) -> dict[str, float]:
        self.collect()
        return self.learn()

    def collect(self) -> None:
        model = self.model
        # Before the rollout, or a linear schedule would spend the last update at a rate of zero.
        model._update_current_progress_remaining(model.num_timesteps, self._steps)
        model.collect_rollouts(model.env, self._callback, model.rollout_buffer, model.n_steps)

    def learn(self) -> dict[str, float]:
        model = self.model
        with np.errstate(all="ignore"):  # Divergence is reported below, with advice.
            bonus = self.rnd.add_bonus(model.rollout_buffer) if self.rnd else {}
            model.train()
        logged = model.logger.name_to_value
        row = {column: float(logged[key]) for key, column in _COLUMNS.items() if key in logged}
        row |= bonus
        self._require_finite(row)
        # Undefined when all of a rollout's returns are equal.
        if math.isfinite(explained := logged["train/explained_variance"]):
            row["explained_variance"] = float(explained)
        return row | self._vec_env.take_means()

    def _require_finite(self, row: dict[str, float]) -> None:
        faults = [f"{name} is {value}" for name, value in row.items() if not math.isfinite(value)]
        weights = torch.stack([weight.detach().sum() for weight in self.model.policy.parameters()])
        if faults or not weights.isfinite().all():
            raise Diverged(
                f"Training diverged at step {self.model.num_timesteps:,}: "
                f"{', '.join(faults) or 'the weights are not finite'}. Lower learner.learning_rate "
                f"(now {self._settings.learning_rate:g}), or set normalize_rewards and "
                "normalize_observations."
            )

    def state(self) -> bytes:
        model = self.model
        state = {
            "format": FORMAT,
            "steps": model.num_timesteps,
            "weights": model.policy.state_dict(),
            "optimizer": model.policy.optimizer.state_dict(),
            "normalization": self._envs.state(),
            "observations": model._last_obs,
            "episode_starts": model._last_episode_starts,
            **surroundings.state(model, self._vec_env),
        }
        if self.rnd:
            state["novelty"] = self.rnd.state()
        if self._settings.recurrent:
            state["lstm"] = [list(pair) for pair in model._last_lstm_states]
        buffer = io.BytesIO()
        torch.save(state, buffer, pickle_protocol=4)
        return buffer.getvalue()

    def saves_environments(self) -> bool:
        return self._vec_env.can_be_saved()

    def restore(self, state: bytes) -> None:
        # Not `weights_only`, which refuses numpy's arrays. A run reads only its own checkpoints.
        saved: dict[str, Any] = torch.load(io.BytesIO(state), "cpu", weights_only=False)
        check_format(saved, Path("The checkpoint"), FORMAT)
        model = self.model
        model.num_timesteps = saved["steps"]
        model.policy.load_state_dict(saved["weights"])
        model.policy.optimizer.load_state_dict(saved["optimizer"])
        self._envs.restore(saved["normalization"])
        if self.rnd:
            self.rnd.restore(saved["novelty"])
        if self._settings.recurrent:
            pairs = (tuple(part.to(model.device) for part in pair) for pair in saved["lstm"])
            model._last_lstm_states = RNNStates(*pairs)
        model._last_obs, model._last_episode_starts = saved["observations"], saved["episode_starts"]
        surroundings.restore(model, self._vec_env, saved)

    def warm_start(self, snapshot: Path) -> None:
        saved = snapshots.read(snapshot)
        self.model.policy.load_state_dict(saved["weights"])
        self._envs.take_moments(saved["moments"])
        # The first observations were standardised with the statistics that have just gone.
        self.model._last_obs = self.model.env.reset()

    def live_state(self) -> LiveState | None:
        return self._vec_env.live_state()

    def snapshot(self, folder: Path) -> None:
        snapshots.write(folder, self.model.policy, self._envs.state()["moments"])

    def close(self) -> None:
        self._vec_env.close()
