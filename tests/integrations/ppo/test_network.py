"""The network's short cuts against its layers, applied plainly to one step at a time."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ppo_cases import learner
from torch import nn

from rltrials.integrations.ppo.fast.encoder import ByteConvolution
from rltrials.integrations.ppo.fast.patches import Patches
from rltrials.integrations.ppo.network import Network

STEPS, ENVS, OUTPUTS = 9, 3, 5
SPACES = {
    "image0": spaces.Box(0, 255, (2, 45, 54), np.uint8),
    "tiles0": spaces.Box(0, 255, (1, 5, 6), np.int16),
    "vector": spaces.Box(-9, 9, (4,)),
}


def screens(random, count, noisy=False):
    """A sprite on one of two backgrounds, so that frames and patches repeat; or else noise."""
    if noisy:
        return random.integers(256, size=(count, *SPACES["image0"].shape), dtype=np.uint8)
    tiles = np.random.default_rng(0).integers(256, size=(2, 2, 4, 4), dtype=np.uint8)
    frames = np.tile(tiles, (12, 14))[random.integers(2, size=count), :, :45, :54]
    for frame, (row, column) in zip(frames, 12 * random.integers(3, size=(count, 2)), strict=True):
        frame[0, row : row + 6, column : column + 6] = 200
    return frames


def observe(random, keys, count=ENVS, noisy=False):
    parts = {
        "image0": screens(random, count, noisy),
        "tiles0": np.tile(random.integers(4, size=(count, 1, 1, 6), dtype=np.int16), (5, 1)),
        "vector": random.normal(size=(count, 4)).astype(np.float32),
    }
    return {key: parts[key] for key in keys}


def plain_step(network, observations, memory, starts):
    """The outputs, the values and the next memory."""
    features = torch.cat(
        [
            nn.Sequential(*network.features_extractor.parts[key][1:])(
                nn.Conv2d.forward(network.features_extractor.parts[key][0], torch.tensor(x) / 255)
            )
            if key == "image0"
            else network.features_extractor.parts[key](torch.tensor(x))
            for key, x in observations.items()
        ],
        dim=1,
    )
    actor = critic = features
    if memory is not None:
        memory = memory * torch.tensor(~starts[:, None])
        lstms = zip((network.lstm_actor, network.lstm_critic), memory, strict=True)
        memory = torch.stack(
            [torch.cat(lstm(features[None], state.split(1))[1]) for lstm, state in lstms]
        )
        actor, critic = memory[:, 0]
    outputs = network.action_net(network.mlp_extractor["policy_net"](actor))
    return outputs, network.value_net(network.mlp_extractor["value_net"](critic))[:, 0], memory


def make(keys, kind="recurrent_ppo", **given):
    torch.manual_seed(0)
    space = spaces.Dict({key: SPACES[key] for key in keys})
    network = Network(learner(kind, **given), space, OUTPUTS)
    with torch.no_grad():
        for weight in network.parameters():  # Or biases of zero would hide their own loss.
            weight += 0.05 * torch.randn_like(weight)
    return network


@torch.no_grad()
def roll_out(network, seen, starts, timeouts):
    network.begin_rollout()
    outputs = [network.act(*step) for step in zip(seen[:-1], starts[:-1], strict=True)]
    return torch.stack(outputs), *network.values(seen[-1], starts[-1], timeouts)


@pytest.mark.parametrize(
    ("keys", "noisy", "given"),
    [
        (["vector"], False, {}),
        (["vector"], False, {"vector_encoder": "none", "net_arch": []}),
        (["image0"], False, {}),
        (["image0"], True, {"activation_fn": "relu"}),
        (list(SPACES), False, {}),
        (list(SPACES), False, {"features_dim": 12, "channels": [16, 16, 16]}),  # No factors.
        (list(SPACES), False, {"implementation": "stock"}),
        (list(SPACES), False, {"core": "mlp"}),
        (["image0", "vector"], False, {"kind": "a2c"}),
    ],
)
def test_outputs_values_and_gradients_are_those_of_the_plain_layers(keys, noisy, given):
    network, random = make(keys, **given), np.random.default_rng(1)
    seen = [observe(random, keys, noisy=noisy) for _ in range(STEPS + 1)]
    starts = random.random((STEPS + 1, ENVS)) < 0.2
    last = observe(random, keys, 1)
    roll_out(network, seen[::-1], starts, [])  # So that this rollout begins with a memory.
    memories = [network.memory]
    timeout = (4, 1, {key: part[0] for key, part in last.items()})
    outputs, values, last_value = roll_out(network, seen, starts, [timeout])

    first, plain = 5, []
    for step in range(STEPS + 1):
        memory = memories[-1]
        if step == first and memory is not None:  # No gradient reaches back before a minibatch.
            memory = torch.cat([memory[:, :, :2], memory[:, :, 2:].detach()], dim=2)
        *results, memory = plain_step(network, seen[step], memory, starts[step])
        plain.append(results)
        memories.append(memory)
    plain_outputs, plain_values = map(torch.stack, zip(*plain, strict=True))
    torch.testing.assert_close(outputs, plain_outputs[:-1])
    torch.testing.assert_close(values, plain_values)
    torch.testing.assert_close(network.memory, memories[STEPS])
    memory = None if network.memory is None else memories[5][:, :, 1:2]
    torch.testing.assert_close(last_value, plain_step(network, last, memory, np.zeros(1, bool))[1])

    batch = np.roll(np.arange(STEPS * ENVS), STEPS - first)[: 2 * STEPS + 1]
    env, step = np.divmod(batch, STEPS)
    ours, theirs = network.evaluate(batch), (plain_outputs[step, env], plain_values[step, env])
    torch.testing.assert_close(ours, theirs)
    slopes, weights = [torch.randn_like(part) for part in ours], list(network.parameters())
    gradients = (torch.autograd.grad(parts, weights, slopes) for parts in (ours, theirs))
    for got, expected in zip(*gradients, strict=True):
        assert (got - expected).norm() < 1e-5 * expected.norm()

    memory = None if network.memory is None else memories[0][0] * torch.tensor(~starts[0, :, None])
    torch.testing.assert_close(network.play(seen[0], memory)[0], outputs[0])


def test_patches_are_numbered_only_where_they_repeat():
    layers, random = make(["image0"]).features_extractor.parts["image0"], np.random.default_rng(1)
    assert Patches.repeat_in(layers, screens(random, 20))
    assert not Patches.repeat_in(layers, screens(random, 20, noisy=True))


@pytest.mark.parametrize("shape", [(1, 72, 80), (3, 37, 42), (4, 84, 84)])
def test_the_byte_convolution_is_the_plain_one(shape):
    images = torch.randint(256, (2, *shape), dtype=torch.uint8)
    layer = ByteConvolution(shape[0], 5, 8, 4)
    torch.testing.assert_close(layer(images), nn.Conv2d.forward(layer, images / 255))


def test_a_rollout_and_an_update_follow_the_network_to_another_device():
    """The meta device computes nothing, but like a GPU it refuses tensors left on the CPU."""
    network, random = make(SPACES), np.random.default_rng(1)
    seen = [observe(random, SPACES) for _ in range(STEPS + 1)]
    starts = random.random((STEPS + 1, ENVS)) < 0.2
    roll_out(network, seen, starts, [])
    timeout = (4, 1, {key: part[0] for key, part in seen[0].items()})
    assert all(part.is_meta for part in roll_out(network.to("meta"), seen, starts, [timeout]))
    sum(part.sum() for part in network.evaluate(np.arange(20))).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())
