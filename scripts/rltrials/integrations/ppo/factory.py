"""Makes the trainers and policies of PPO, RecurrentPPO and A2C."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.learner import Batching, BatchMember, Learner, require_alike
from rltrials.api.settings.base import digest
from rltrials.api.training import BatchTrainer
from rltrials.errors import UserError, warn_once
from rltrials.integrations.ppo.layer_sizes import IMAGE, VECTOR, lay_out
from rltrials.integrations.ppo.settings import (
    A2CSettings,
    ActorCriticSettings,
    PPOSettings,
    RecurrentPPOSettings,
)

if TYPE_CHECKING:
    from rltrials.integrations.ppo.spaces import SpaceAdapter

_LARGEST_STACK = 20
_MB_PER_ENVIRONMENT = 4  # A MuJoCo robot takes about that.

# Arms share their environments, and so do the thousands of learners that tuning may try.
_found: dict[tuple[str, str], Any] = {}
T = TypeVar("T")


def _once(question: str, environment: Environment, site: Site, ask: Callable[[Any], T]) -> T:
    if (key := (question, digest([environment.kind, environment.identity()]))) not in _found:
        with environment.make(site) as env:
            _found[key] = ask(env)
    return _found[key]


def _adapter(environment: Environment, site: Site) -> "SpaceAdapter":
    from rltrials.integrations.ppo.spaces import SpaceAdapter

    return _once(
        "spaces", environment, site, lambda it: SpaceAdapter(it.observation_space, it.action_space)
    )


def _shares_state(environment: Environment, site: Site) -> bool:
    from rltrials.integrations.control.shared_state import shares_state

    return _once("sharing", environment, site, lambda it: shares_state(environment, it))


class ActorCritic(ActorCriticSettings, Learner):
    interface = "control"

    def figures(self) -> dict[str, Figure]:
        caption = "Mean return of the training episodes that ended in each rollout."
        figures: dict[str, Figure] = {
            "training_return": CurveFigure("return", "Training return", caption)
        }
        if self.rnd_coef:
            caption = "Mean novelty bonus of a training step, in the arms that have one."
            figures["novelty_bonus"] = CurveFigure("rnd_bonus", "Novelty bonus", caption)
        return figures

    def depends_on_budget(self) -> str | None:
        return "`schedule: linear` depends on the budget" if self.schedule == "linear" else None

    def unused_settings(self) -> dict[str, str]:
        unused = {}
        if not self.net_arch and getattr(self, "core", "lstm") == "lstm":
            unused["activation_fn"] = "it needs a hidden layer in `net_arch`"
        if isinstance(self, PPOSettings) and self.n_epochs == 1 and self.batch_size == self.stride:
            reason = "it needs several gradient steps an update, so raise `n_epochs`"
            unused |= dict.fromkeys(("clip_range", "target_kl"), reason)
        return unused

    def idle_settings(self, environment: Environment, site: Site) -> dict[str, str]:
        idle = self.unused_settings()
        if environment.recipes():
            return idle
        parts = set(_adapter(environment, site).observation_space)
        if VECTOR not in parts:
            reason = "it needs a vector among the observations"
            idle |= dict.fromkeys(("normalize_observations", "vector_encoder"), reason)
        if self.vector_encoder == "none" and parts == {VECTOR}:
            reason = "it needs an encoder, and `vector_encoder` is none"
            idle |= dict.fromkeys(("channels", "features_dim"), reason)
        if len({part.startswith(IMAGE) for part in parts}) == 1:
            idle["match_size"] = "it needs an observation with an image and more"
        return idle

    def check(self, environment: Environment, site: Site) -> None:
        if self.torch_threads > site.threads:
            raise UserError(
                f"learner.torch_threads is {self.torch_threads}, but a training job has only "
                f"{site.threads}. Lower it, or give training more threads and cores."
            )
        # An environment with inputs cannot be made yet. Its trainer meets the same checks.
        if not environment.recipes():
            adapter = _adapter(environment, site)
            for warning in adapter.overlooked_pictures():
                warn_once(warning)
            shapes = {key: part.shape or () for key, part in adapter.observation_space.items()}
            if self.vector_encoder == "none":
                shapes.pop(VECTOR, None)
            lay_out(shapes, self.channels, self.features_dim, self.match_size)

    def preloaded_modules(self) -> list[str]:
        return ["rltrials.integrations.ppo.trainer"]

    def check_warm_start(self, source: Learner) -> None:
        if not isinstance(source, ActorCritic):
            raise UserError(
                f"{self.kind} cannot read a policy of {source.kind}. Train that arm with ppo, a2c "
                "or recurrent_ppo."
            )
        if (self.kind == "recurrent_ppo") != (source.kind == "recurrent_ppo"):
            raise UserError(
                f"{self.kind} has another network than {source.kind}. Use one for both."
            )
        require_alike(self.network, source.network)

    def batched_as(self, environment: Environment, site: Site) -> Batching | None:
        # A job with more threads spends them on the environments of one run.
        if not self.can_be_stacked or site.threads > 1:
            return None
        if any(site.made(recipe) is None for recipe in environment.recipes()):
            return None
        if not (adapter := _adapter(environment, site)).is_vector or _shares_state(
            environment, site
        ):
            return None
        # The runs of a stack share its time evenly, and a novelty bonus nearly doubles a run's.
        key = digest([self.shape, bool(self.rnd_coef), environment.kind, environment.identity()])
        return Batching(key, self._megabytes(adapter.vector_size), _LARGEST_STACK)

    def _megabytes(self, inputs: int) -> float:
        """Of a run in a stack: its weights and moments, a minibatch, a rollout and environments."""
        widths = [*self.encoder_widths(inputs), *self.hidden_layers]
        weights = 2 * sum(before * after for before, after in pairwise(widths))
        floats = 8 * weights + 6 * sum(widths) * self.minibatch + (3 * inputs + 64) * self.stride
        return 4 * floats / 1e6 + _MB_PER_ENVIRONMENT * self.n_envs

    def batch_trainer(self, members: Sequence[BatchMember], site: Site) -> BatchTrainer:
        from rltrials.integrations.ppo.trainer import OnPolicyTrainer

        return OnPolicyTrainer(members, site)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.integrations.ppo.snapshots import SnapshotPolicy

        if snapshot is None:
            raise ValueError(f"{self.kind} has no baselines, so its policy needs a snapshot")
        return SnapshotPolicy(self, _adapter(environment, site), site.device, snapshot, greedy)


class A2C(A2CSettings, ActorCritic):
    """Advantage actor-critic: one RMSprop step on each rollout."""


class PPO(PPOSettings, ActorCritic):
    """Proximal policy optimisation with a clipped objective."""


class RecurrentPPO(RecurrentPPOSettings, ActorCritic):
    """PPO with one LSTM for the actor and one for the critic, on a shared encoder."""
