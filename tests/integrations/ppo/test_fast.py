"""The fast RecurrentPPO against sb3-contrib's."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from ppo_cases import NORMALIZED, StaggeredGame, gym, knobs, learner, running, weights

from rltrials.integrations.ppo.fast.adam import FusedAdam
from rltrials.integrations.ppo.fast.encoder import ByteConvolution
from rltrials.integrations.ppo.fast.recurrent import FastRecurrentPPO

ENVIRONMENTS = {
    **{name: StaggeredGame(observation=name) for name in ("pixel", "symbolic", "hybrid")},
    "tiles": StaggeredGame(observation="hybrid", symbols=["features", "tiles"], frame_stack=2),
    "continuous": gym("Pendulum-v1", max_episode_steps=11),
    "knobs": knobs(),
}


def gradients(implementation, environment, site, **given):
    """Of each weight in each minibatch of an update that begins mid-episode; and the rollout."""
    settings = learner(implementation=implementation, ent_coef=0.01, **given, **NORMALIZED)
    seen = defaultdict(list)
    with running(settings, environment, site) as trainer:
        for name, weight in trainer.model.policy.named_parameters():
            weight.register_hook(lambda gradient, name=name: seen[name].append(gradient.clone()))
        trainer.collect()
        trainer.collect()
        trainer.learn()
        return seen, trainer.model.rollout_buffer, weights(trainer)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *((name, {}) for name in ENVIRONMENTS),
        ("hybrid", {"features_dim": 12}),  # Too few features for frames to be factored.
        ("hybrid", {"vector_encoder": "none"}),
    ],
)
def test_gradients_match_stock(site, name, given):
    ours, our_rollout, our_weights = gradients("fast", ENVIRONMENTS[name], site, **given)
    stock, rollout, stock_weights = gradients("stock", ENVIRONMENTS[name], site, **given)
    if name not in ("continuous", "knobs"):
        assert len(np.unique(rollout.episode_starts.reshape(3, 16), axis=0)) == 3
    if name != "continuous":
        assert np.array_equal(our_rollout.actions, rollout.actions)
    assert our_rollout.returns == pytest.approx(rollout.returns, abs=1e-5)
    assert ours.keys() == stock.keys()
    for weight, expected in stock.items():
        got, expected = torch.stack(ours[weight]), torch.stack(expected)
        assert len(expected) == 4
        assert (got - expected).norm() < 1e-5 * expected.norm(), weight
    assert np.abs(our_weights - stock_weights).max() < 1e-6


def test_a_minibatch_holds_each_frame_once(site):
    with running(learner(), ENVIRONMENTS["pixel"], site) as trainer:
        trainer.collect()
        (batch,) = trainer.model.rollout_buffer.get()
    distinct, index = batch.observations["image0"]
    assert distinct.dtype == torch.uint8
    assert len(distinct[index].unique(dim=0)) == len(index.unique()) <= len(distinct) < len(index)


@pytest.mark.parametrize("shape", [(1, 72, 80), (3, 37, 42), (4, 84, 84)])
def test_the_byte_convolution_is_the_plain_one(shape):
    images = torch.randint(256, (2, *shape), dtype=torch.uint8)
    layer = ByteConvolution(shape[0], 5, 8, 4)
    torch.testing.assert_close(layer(images), torch.nn.Conv2d.forward(layer, images / 255))


def test_it_saves_loads_and_learns_as_any_stable_baselines3_model(site, tmp_path):
    with running(learner(), ENVIRONMENTS["hybrid"], site) as trainer:
        trainer.update()
        trainer.model.save(tmp_path / "model.zip")
        loaded = FastRecurrentPPO.load(tmp_path / "model.zip", trainer.model.env)
        torch.testing.assert_close(loaded.get_parameters(), trainer.model.get_parameters())
        loaded.set_logger(trainer.model.logger)
        assert loaded.learn(48).policy.optimizer.state_dict()["state_steps"][0] == 8


def test_an_update_follows_the_network_to_another_device(site):
    """The meta device computes nothing, but like a GPU it refuses tensors left on the CPU."""
    with running(learner(), ENVIRONMENTS["hybrid"], site) as trainer:
        trainer.collect()
    network, buffer = trainer.model.policy.to("meta"), trainer.model.rollout_buffer
    buffer.device = network.device
    batch = next(buffer.get(24))
    values, log_prob, _ = network.evaluate_actions(
        batch.observations, batch.actions.long().flatten(), batch.lstm_states, batch.episode_starts
    )
    (values.flatten() * batch.returns + log_prob * batch.advantages).sum().backward()
    assert all(weight.grad.is_meta for weight in network.parameters())


def test_the_optimizer_follows_weights_that_moved_after_it_was_made():
    layer = torch.nn.Linear(2, 2)
    optimizer = FusedAdam(layer.parameters(), lr=0.1)
    layer.to(torch.float64)
    assert optimizer.state_dict()["exp_avgs"][0].dtype == torch.float64


@pytest.mark.slow
def test_training_does_not_import_torchs_compiler():
    code = (
        "import sys, ppo_cases as c, rltrials.api.component as p\n"
        "c.learner().trainer(c.gym(), p.Site(None), 1, 48).update()\n"
        "print('torch._dynamo' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
    assert output == b"False\n"
