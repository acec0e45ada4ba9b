"""RecurrentPPO on a faster policy and buffer. The rollout loop and the loss are inherited."""

from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from torch import nn

from rltrials.learners.ppo.fast.buffer import FastRolloutBuffer, Sequences


class FastRecurrentPolicy(RecurrentActorCriticPolicy):
    """For a `FastEncoder` that feeds two LSTMs of one layer, the actor's and the critic's."""

    def extract_features(self, obs: Any, features_extractor: Any = None) -> torch.Tensor:
        return self.features_extractor(obs)

    @staticmethod
    def _process_sequence(
        features: torch.Tensor, lstm_states: Any, episode_starts: torch.Tensor, lstm: nn.LSTM
    ) -> tuple[torch.Tensor, Any]:
        """One step of a rollout. A call of the whole LSTM would first rearrange its weights."""
        kept = (1 - episode_starts).unsqueeze(1)
        before = [state[0] * kept for state in lstm_states]
        hidden, cell = torch.lstm_cell(features, before, *lstm.all_weights[0])
        return hidden, (hidden.unsqueeze(0), cell.unsqueeze(0))

    def evaluate_actions(  # type: ignore[override]
        self, obs: Any, actions: torch.Tensor, lstm_states: RNNStates, sequences: Sequences
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        """One call of each LSTM. Only they see any padding."""
        features = self.extract_features(obs)
        grid = features.index_select(0, sequences.steps.flatten())
        grid = grid.unflatten(0, sequences.steps.shape)

        def remember(lstm: Any, states: tuple[torch.Tensor, ...]) -> torch.Tensor:
            return lstm(grid, states)[0].flatten(0, 1).index_select(0, sequences.cells)

        actor = self.mlp_extractor.forward_actor(remember(self.lstm_actor, lstm_states.pi))
        critic = self.mlp_extractor.forward_critic(remember(self.lstm_critic, lstm_states.vf))
        distribution = self._get_action_dist_from_latent(actor)
        return self.value_net(critic), distribution.log_prob(actions), distribution.entropy()


class FastRecurrentPPO(RecurrentPPO):
    """For a `FastRecurrentPolicy` on the observations of an `Adapter`."""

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
