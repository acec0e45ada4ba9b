"""The `ppo`, `recurrent_ppo` and `a2c` blocks of a plan. Names follow Stable-Baselines3."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Count, NonNegative, Positive, Share
from rltrials.integrations.ppo.layer_sizes import VECTOR, lay_out, lstm_stand_in

Channels = Annotated[Count, Field(ge=4)]
# The keys with the nearest spelling, `normalize_advantage` and `n_steps`, mean something else.
_ZOO_KEYS = ("n_timesteps", "normalize", "frame_stack", "env_wrapper", "policy", "policy_kwargs")
_OF_EACH_RUN = {
    *("learning_rate", "schedule", "gamma", "gae_lambda", "ent_coef", "vf_coef"),
    *("max_grad_norm", "rnd_coef", "clip_range", "target_kl"),
}


class ActorCriticSettings(Settings):
    """What the three learners share."""

    n_envs: Count = 4
    """Environments played side by side."""
    n_steps: Count = 128
    """Steps of each environment in one rollout."""
    learning_rate: Positive = 3e-4
    """The optimiser's step size, at the start of the run."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` lowers the learning rate to reach zero at the end of the budget."""
    gamma: Share = 0.99
    """The discount."""
    gae_lambda: Share = 0.95
    """The decay of generalised advantage estimation."""
    ent_coef: NonNegative = 0.0
    """The weight of the entropy bonus."""
    vf_coef: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 0.5
    """Longer gradients are scaled down to this norm."""
    normalize_advantage: bool = True
    """Standardise the advantages of each minibatch."""
    normalize_observations: bool = False
    """Standardise vector observations by their running mean and variance. Not images or tiles."""
    normalize_rewards: bool = False
    """Divide rewards by the running deviation of the discounted return, for training only."""
    channels: tuple[Channels, Channels, Channels] = (8, 16, 16)
    """The image encoder's three convolutions. The Nature CNN has 32, 64, 64."""
    features_dim: Annotated[Count, Field(ge=8)] = 64
    """The outputs of an image's encoder, and of those of the vector and tile map together."""
    vector_encoder: Literal["matched", "none"] = "matched"
    """An MLP with as many parameters as the image encoder, or none, as in Stable-Baselines3."""
    match_size: bool = False
    """Shrink a network that sees an image and more to the size of one that sees only the image."""
    net_arch: tuple[Count, ...] = (64,)
    """The hidden layers of the policy head, and of the value head."""
    activation_fn: Literal["tanh", "relu"] = "tanh"
    """The activation in both heads. Encoders use ReLU."""
    rnd_coef: NonNegative = 0.0
    """The weight of a novelty bonus by random network distillation, added only in training."""
    torch_threads: Count = 1
    """Threads for the network. A setting, since the order of sums, and so the result, varies."""

    @property
    def stride(self) -> int:
        return self.n_envs * self.n_steps

    @property
    def minibatch(self) -> int:
        return getattr(self, "batch_size", self.stride)

    @property
    def recurrent(self) -> bool:
        return False

    @property
    def can_be_stacked(self) -> bool:
        """On vector observations."""
        return not self.recurrent and getattr(self, "implementation", "fast") == "fast"

    @property
    def hidden_layers(self) -> list[int]:
        """Of each head."""
        return list(self.net_arch)

    @property
    def shape(self) -> dict[str, Any]:
        """The settings that the runs of a stack must share."""
        return self.model_dump(mode="json", exclude=_OF_EACH_RUN)

    @property
    def encoder(self) -> dict[str, Any]:
        """The settings that shape the encoders."""
        return self.model_dump(include={"channels", "features_dim", "vector_encoder", "match_size"})

    @property
    def network(self) -> dict[str, Any]:
        """The settings that decide what its weights mean."""
        others = {"net_arch", "activation_fn", "normalize_observations", "core", "lstm_hidden_size"}
        return self.encoder | self.model_dump(include=others)

    def encoder_widths(self, inputs: int) -> list[int]:
        """For a vector alone: its own length, and the outputs of each layer."""
        if self.vector_encoder == "none":
            return [inputs]
        outputs, width = lay_out({VECTOR: [inputs]}, self.channels, self.features_dim)
        return [inputs, width, width, outputs[VECTOR]]

    @model_validator(mode="before")
    @classmethod
    def _is_not_the_zoos(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if normalize_key(key) in _ZOO_KEYS or str(value).startswith("lin_"):
                raise ValueError(
                    f"`{key}: {value}` is a setting of the Zoo, which only `kind: sb3` takes. Here "
                    "use `schedule`, `normalize_observations`, `normalize_rewards`, `net_arch`, "
                    "environment.wrappers or the plan's `budget`."
                )
        return given

    @model_validator(mode="after")
    def _has_an_encoder_to_match(self) -> Self:
        if self.match_size and self.vector_encoder == "none":
            raise ValueError(
                "match_size works by sizing the vector's encoder, and vector_encoder is none. "
                "Change one of them."
            )
        return self

    @model_validator(mode="after")
    def _has_advantages_to_normalize(self) -> Self:
        if self.normalize_advantage and self.minibatch == 1:
            raise ValueError(
                "normalize_advantage needs at least 2 steps in a batch, and there is 1. "
                "Use larger batches, or turn it off."
            )
        return self


class A2CSettings(ActorCriticSettings):
    n_steps: Count = 5
    """Steps of each environment in one rollout."""
    learning_rate: Positive = 7e-4
    """The optimiser's step size, at the start of the run."""
    gae_lambda: Share = 1.0
    """The decay of generalised advantage estimation."""
    normalize_advantage: bool = False
    """Standardise the advantages of each rollout."""


class PPOSettings(ActorCriticSettings):
    batch_size: Count = 64
    """Steps in a minibatch. It must divide n_envs x n_steps."""
    n_epochs: Count = 10
    """Passes over each rollout."""
    clip_range: Positive = 0.2
    """How far an action's probability ratio may move before its gradient is cut."""
    target_kl: Positive | None = None
    """End an update early once the policy has moved by 1.5 times this KL divergence."""

    @model_validator(mode="after")
    def _fills_its_minibatches(self) -> Self:
        if self.stride % self.batch_size:
            sizes = range(min(self.batch_size, self.stride), 1, -1)
            fitting = next((size for size in sizes if self.stride % size == 0), self.stride)
            raise ValueError(
                f"batch_size {self.batch_size} does not divide a rollout of {self.stride} steps "
                f"(n_envs {self.n_envs} x n_steps {self.n_steps}). Try batch_size {fitting}."
            )
        return self


class RecurrentPPOSettings(PPOSettings):
    lstm_hidden_size: Count = 64
    """The units of each LSTM."""
    core: Literal["lstm", "mlp"] = "lstm"
    """`mlp` swaps each LSTM for two layers with as many parameters and outputs, and no memory."""
    implementation: Literal["fast", "stock"] = "fast"
    """`stock` uses torch's plain layers. Both compute the same update, up to rounding."""

    @property
    def recurrent(self) -> bool:
        return self.core == "lstm"

    @property
    def hidden_layers(self) -> list[int]:
        stand_in = [] if self.recurrent else lstm_stand_in(self.lstm_hidden_size)
        return [*stand_in, *self.net_arch]
