"""RecurrentPPO with a leaner rollout, and no loop over time in an update. Its loss is inherited."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from rltrials.integrations.ppo.fast.buffer import FastRolloutBuffer, Sequences
from rltrials.integrations.ppo.fast.encoder import Factored, FastEncoder, RolloutEncoder
from rltrials.integrations.ppo.spaces import Arrays, choose

Timeout = tuple[int, int, Arrays]
"""The step, environment and last observation of an episode that a time limit cut short."""


class FastRecurrentPolicy(RecurrentActorCriticPolicy):
    """For a `FastEncoder` that feeds two LSTMs of one layer, the actor's and the critic's."""

    features_extractor: FastEncoder
    action_net: torch.nn.Linear

    def extract_features(self, obs: Any, features_extractor: Any = None) -> torch.Tensor:
        return self.features_extractor(obs)

    def draw_noise(self, envs: int) -> torch.Tensor:
        """For one `sample`. These are the very numbers that torch's distributions would draw."""
        if isinstance(self.action_space, spaces.MultiDiscrete):
            parts = [torch.empty(envs, n, device=self.device) for n in self.action_space.nvec]
            return -torch.cat([part.exponential_() for part in parts], dim=1).log()
        noise = torch.empty(envs, self.action_net.out_features, device=self.device)
        if isinstance(self.action_space, spaces.Discrete):
            return -noise.exponential_().log()
        return noise.normal_() * self.log_std.exp()

    def sample(self, outputs: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Actions from the outputs of `action_net`: logits and Gumbel noise, or a Gaussian."""
        noisy = outputs + noise
        if isinstance(self.action_space, spaces.MultiDiscrete):
            return torch.stack(choose(self.action_space, noisy), dim=1)
        return noisy.argmax(dim=1) if isinstance(self.action_space, spaces.Discrete) else noisy

    def log_prob(self, latents: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        return self._get_action_dist_from_latent(latents).log_prob(actions)

    def value(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(hidden))

    def evaluate_actions(  # type: ignore[override]
        self, obs: Any, actions: torch.Tensor, lstm_states: RNNStates, sequences: Sequences
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        """One call of each LSTM. Only they see any padding."""
        parts = self.features_extractor.factored(obs)
        rows = torch.cat([part.rows for part in parts], dim=1)
        grid = rows.index_select(0, sequences.steps.flatten())
        grid = grid.unflatten(0, sequences.steps.shape)

        def remember(lstm: Any, states: tuple[torch.Tensor, ...]) -> torch.Tensor:
            outputs = _run(lstm, grid, states, parts)
            return outputs.flatten(0, 1).index_select(0, sequences.cells)

        actor = self.mlp_extractor.forward_actor(remember(self.lstm_actor, lstm_states.pi))
        distribution = self._get_action_dist_from_latent(actor)
        values = self.value(remember(self.lstm_critic, lstm_states.vf))
        return values, distribution.log_prob(actions), distribution.entropy()


def _run(
    lstm: Any, grid: torch.Tensor, states: tuple[torch.Tensor, ...], parts: list[Factored]
) -> torch.Tensor:
    """With a basis, the input weights meet each distinct frame once, and a step only picks one."""
    if all(part.basis is None for part in parts):
        return lstm(grid, states)[0]
    inputs, *others = lstm.all_weights[0]
    blocks = inputs.split([part.width for part in parts], dim=1)
    inputs = torch.cat([part.absorb(block) for part, block in zip(parts, blocks, strict=True)], 1)
    outputs, _, _ = torch.lstm(
        grid,
        states,
        [inputs, *others],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=True,
        bidirectional=False,
        batch_first=False,
    )
    return outputs


class LSTMStates:
    """The states of one LSTM through a rollout: before each step, and after the last."""

    def __init__(self, lstm: Any, first: tuple[torch.Tensor, ...]) -> None:
        self._weights = lstm.all_weights[0]
        self._states = [(first[0][0], first[1][0])]

    def peek(self, features: torch.Tensor, starts: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        hidden, cell = self._states[-1]
        if starts.any():
            kept = torch.as_tensor(~starts[:, None], device=features.device)
            hidden, cell = hidden * kept, cell * kept
        # A call of the whole LSTM would first rearrange its weights.
        return torch.lstm_cell(features, (hidden, cell), *self._weights)

    def advance(self, features: torch.Tensor, starts: np.ndarray) -> torch.Tensor:
        self._states.append(self.peek(features, starts))
        return self._states[-1][0]

    def branch(self, step: int, env: int, features: torch.Tensor) -> torch.Tensor:
        """The output for one more observation of an episode that ended at `step`."""
        state = [part[env : env + 1] for part in self._states[step + 1]]
        return torch.lstm_cell(features, state, *self._weights)[0]

    def stacked(self) -> list[torch.Tensor]:
        """Hidden and cell states, each (steps + 1, environments, units)."""
        return [torch.stack(part) for part in zip(*self._states, strict=True)]


class FastRecurrentPPO(RecurrentPPO):
    """For a `FastRecurrentPolicy` on the spaces of a `SpaceAdapter`.

    An emulator step leaves the processor's caches cold, which makes any code after it several
    times slower. So only the actor runs between steps, and all else waits for the rollout's end.
    """

    policy: FastRecurrentPolicy
    rollout_buffer: FastRolloutBuffer
    _last_obs: Any
    _last_episode_starts: np.ndarray
    _last_lstm_states: Any

    def _setup_model(self) -> None:
        super()._setup_model()
        stock: Any = self.rollout_buffer
        self.rollout_buffer = FastRolloutBuffer(
            self.n_steps,
            stock.observation_space,
            self.action_space,
            stock.hidden_state_shape,
            self.device,
            gamma=self.gamma,
            gae_lambda=self.gae_lambda,
            n_envs=self.n_envs,
        )

    @torch.inference_mode()
    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        policy = self.policy
        policy.set_training_mode(False)
        rollout_buffer.reset()
        callback.on_rollout_start()
        encode = RolloutEncoder(policy.features_extractor, self.device)
        actor = LSTMStates(policy.lstm_actor, self._last_lstm_states.pi)
        starts = [self._last_episode_starts]
        features, latents, actions, rewards = [], [], [], []
        timeouts: list[Timeout] = []
        noises = [policy.draw_noise(self.n_envs) for _ in range(n_rollout_steps)]
        for step, noise in enumerate(noises):
            features.append(encode(self._last_obs, rollout_buffer.observe(step, self._last_obs)))
            hidden = actor.advance(features[-1], starts[-1])
            latents.append(policy.mlp_extractor.forward_actor(hidden))
            actions.append(policy.sample(policy.action_net(latents[-1]), noise))
            self._last_obs, reward, dones, infos = env.step(actions[-1].cpu().numpy())
            rewards.append(reward)
            starts.append(dones)
            for index, info in enumerate(infos):
                if info.get("TimeLimit.truncated"):
                    timeouts.append((step, index, info["terminal_observation"]))
            self.num_timesteps += self.n_envs
            if not callback.on_step():
                return False

        critic = LSTMStates(policy.lstm_critic, self._last_lstm_states.vf)
        for step_features, step_starts in zip(features, starts[:-1], strict=True):
            critic.advance(step_features, step_starts)
        self._bootstrap(rewards, timeouts, critic)
        pi, vf = actor.stacked(), critic.stacked()
        chosen = torch.cat(actions)
        rollout_buffer.fill(
            actions=chosen,
            log_probs=policy.log_prob(torch.cat(latents), chosen),
            values=policy.value(vf[0][1:]),
            rewards=np.array(rewards),
            episode_starts=np.array(starts[:-1]),
            hidden_states_pi=pi[0][:-1],
            cell_states_pi=pi[1][:-1],
            hidden_states_vf=vf[0][:-1],
            cell_states_vf=vf[1][:-1],
        )
        beyond, _ = critic.peek(self._encode(self._last_obs), starts[-1])
        rollout_buffer.compute_returns_and_advantage(policy.value(beyond), starts[-1])
        self._last_episode_starts = starts[-1]
        # Copies, or a checkpoint would hold the whole rollout that they are views of.
        last = (tuple(part[-1:].clone() for part in states) for states in (pi, vf))
        self._last_lstm_states = RNNStates(*last)
        callback.on_rollout_end()
        return True

    def _encode(self, observations: Arrays) -> torch.Tensor:
        return self.policy.extract_features(obs_as_tensor(observations, self.device))

    def _bootstrap(
        self, rewards: list[np.ndarray], timeouts: list[Timeout], critic: LSTMStates
    ) -> None:
        """Add the value of what would have followed each time limit to the last reward."""
        for step, env, observation in timeouts:
            features = self._encode({key: part[None] for key, part in observation.items()})
            value = self.policy.value(critic.branch(step, env, features))
            rewards[step][env] += self.gamma * value.item()
