"""Given the same actions and minibatches, our runs learn as those of Stable-Baselines3 do.

The library normalises, values, bootstraps and estimates advantages by itself.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from oracles import Spaces, oracle
from ppo_cases import NORMALIZED, StaggeredGame, gym, knobs, learner, running, stacked
from stable_baselines3.common import distributions
from stable_baselines3.common.vec_env import VecNormalize

from rltrials.integrations.ppo.optimizer import Optimizer
from rltrials.integrations.ppo.update import Stack

UPDATES = 3
ACTIONS = {
    "discrete": gym(max_episode_steps=14),
    "box": gym("Hopper-v5", max_episode_steps=14),
    "multi-discrete": knobs(),
    "multi-binary": knobs(binary=True),
}
COLUMNS = {"policy_gradient_loss": "policy_loss", "std": "action_std"}
BOLD = {"ent_coef": 0.01, "learning_rate": 3e-3, "gamma": 0.9, "gae_lambda": 0.8}


def train_ours(settings, environment, site, monkeypatch):
    """The second run of a stack, where there can be one."""
    ours = SimpleNamespace(actions=[], orders=[], gradients=[])
    others = [(settings, 7)] if settings.batched_as(environment, site) else []
    clip, step, minibatches, unclipped = Optimizer.clip, Optimizer.step, Stack._minibatches, []

    def noting_gradients(self, max_norms):
        unclipped[:] = [run.model.named(self.gradients[-1].copy())]
        clip(self, max_norms)

    def noting_step(self, rates):
        ours.gradients += unclipped if rates[-1] else []
        step(self, rates)

    def noting_order(self, table, going):
        steps, _ = result = minibatches(self, table, going)
        if going[-1]:
            ours.orders.append(steps[:, -1].ravel() % settings.stride)
        return result

    with stacked(environment, site, *others, (settings, 1)) as trainer, monkeypatch.context() as m:
        run, adapter = trainer.runs[-1], trainer.runs[-1].model.adapter
        convert = adapter.actions
        m.setattr(adapter, "actions", lambda it: ours.actions.append(it[-1]) or convert(it))
        m.setattr(Optimizer, "clip", noting_gradients)
        m.setattr(Optimizer, "step", noting_step)
        m.setattr(Stack, "_minibatches", noting_order)
        ours.rows = [trainer.update(range(len(trainer.runs)))[-1] for _ in range(UPDATES)]
        ours.weights = run.weights()
    return ours


def train_theirs(settings, environment, site, monkeypatch, ours):
    actions, orders = iter(ours.actions), iter(ours.orders)
    theirs = SimpleNamespace(rows=[], gradients=[])
    clip = torch.nn.utils.clip_grad_norm_

    def sample(self, deterministic=False):
        chosen = torch.tensor(next(actions))
        return chosen[:, 0] if isinstance(self, distributions.CategoricalDistribution) else chosen

    def noting_gradients(*arguments):
        named = model.policy.named_parameters()
        theirs.gradients.append({name: weight.grad.numpy().copy() for name, weight in named})
        return clip(*arguments)

    with running(settings, environment, site) as run, monkeypatch.context() as m:
        envs = Spaces(run)
        if settings.normalize_rewards:
            vector = "vector" in envs.observation_space.spaces
            keys = ["vector"] if vector else None
            envs = VecNormalize(envs, norm_obs=vector, gamma=settings.gamma, norm_obs_keys=keys)
        model = oracle(run, envs)
        m.setattr(distributions.Distribution, "get_actions", sample)
        m.setattr(np.random, "permutation", lambda _: next(orders))
        m.setattr(np.random, "randint", lambda _: next(orders)[0])
        m.setattr(torch.nn.utils, "clip_grad_norm_", noting_gradients)
        _, callback = model._setup_learn(run.budget)
        for _ in range(UPDATES):
            model._update_current_progress_remaining(model.num_timesteps, run.budget)
            model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
            model.train()
            logged = {key[6:]: value for key, value in model.logger.name_to_value.items()}
            theirs.rows.append({COLUMNS.get(key, key): value for key, value in logged.items()})
    theirs.weights = {name: it.detach().numpy() for name, it in model.policy.named_parameters()}
    return theirs


def compare(settings, environment, site, monkeypatch):
    ours = train_ours(settings, environment, site, monkeypatch)
    theirs = train_theirs(settings, environment, site, monkeypatch, ours)
    # Rounding grows with each step, so only the first can be held to it.
    for step, (got, expected) in enumerate(zip(ours.gradients, theirs.gradients, strict=True)):
        for name, gradient in expected.items():
            error, size = np.linalg.norm(got[name] - gradient), np.linalg.norm(gradient)
            assert error <= (2e-3 if step else 2e-5) * size + 1e-6, (step, name)
    for name, weight in theirs.weights.items():
        assert ours.weights[name] == pytest.approx(weight, abs=1e-4), name
    for got, expected in zip(ours.rows, theirs.rows, strict=True):
        for column in expected.keys() - {"loss", "n_updates", "clip_range"}:
            assert got[column] == pytest.approx(expected[column], rel=1e-3, abs=1e-4), column
    return ours


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize("kind", ["ppo", "a2c", "recurrent_ppo"])
def test_every_learner_on_every_action_space(site, monkeypatch, kind, actions):
    rate = {"learning_rate": 3e-4} if kind == "a2c" else {}
    ours = compare(learner(kind, **BOLD | rate, **NORMALIZED), ACTIONS[actions], site, monkeypatch)
    assert len(ours.gradients) == UPDATES * (1 if kind == "a2c" else 4)


@pytest.mark.parametrize(
    "given",
    [
        {"vector_encoder": "none", "net_arch": [64, 64], "schedule": "linear"},
        {"vector_encoder": "none", "net_arch": [], "normalize_advantage": False},
        {"net_arch": [7, 33], "activation_fn": "relu", "vf_coef": 2, "max_grad_norm": 100},
        {"kind": "a2c", "net_arch": [], "normalize_advantage": True},
        {"kind": "recurrent_ppo", "core": "mlp", "lstm_hidden_size": 8},
        {"kind": "recurrent_ppo", "implementation": "stock"},
    ],
    ids=str,
)
def test_other_settings(site, monkeypatch, given):
    compare(learner(**{"kind": "ppo"} | given), ACTIONS["box"], site, monkeypatch)


def test_clipping_and_stopping_early(site, monkeypatch):
    settings = learner("ppo", **BOLD, n_epochs=5, clip_range=0.03, target_kl=0.0005)
    ours = compare(settings, ACTIONS["discrete"], site, monkeypatch)
    assert UPDATES < len(ours.gradients) < UPDATES * 10
    assert max(row["clip_fraction"] for row in ours.rows) > 0.1


@pytest.mark.parametrize(("kind", "observation"), [("recurrent_ppo", "hybrid"), ("ppo", "pixel")])
def test_images(site, monkeypatch, kind, observation):
    settings = learner(kind, ent_coef=0.01, **NORMALIZED)
    compare(settings, StaggeredGame(observation=observation), site, monkeypatch)
