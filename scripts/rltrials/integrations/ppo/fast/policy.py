"""The stock recurrent network, with no Python loop over time in an update."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from rltrials.integrations.ppo.fast.buffer import Sequences
from rltrials.integrations.ppo.fast.encoder import Factored, FastEncoder
from rltrials.integrations.ppo.spaces import choose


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
