"""From observations to features: a CNN for each image, and an MLP of equal size for the vector."""

from collections.abc import Sequence

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from rltrials.learners.ppo.sizes import CONVOLUTIONS, convolved_size, vector_width


def image_encoder(shape: Sequence[int], channels: Sequence[int], features: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    before = shape[0]
    for after, (kernel, stride) in zip(channels, CONVOLUTIONS, strict=True):
        layers += [nn.Conv2d(before, after, kernel, stride), nn.ReLU()]
        before = after
    dense = nn.Linear(convolved_size(shape, channels), features)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())


def vector_encoder(inputs: int, channels: Sequence[int], features: int) -> nn.Sequential:
    width = vector_width(inputs, channels, features)
    layers: list[nn.Module] = []
    for before, after in ((inputs, width), (width, width), (width, features)):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers)


class Encoder(BaseFeaturesExtractor):
    """Joins the features of each part of an observation."""

    def __init__(self, space: spaces.Dict, channels: Sequence[int], features: int) -> None:
        super().__init__(space, features * len(space))
        self.parts = nn.ModuleDict()
        for key, part in space.items():
            shape = part.shape or ()
            if len(shape) == 1:
                self.parts[key] = vector_encoder(shape[0], channels, features)
            else:
                self.parts[key] = image_encoder(shape, channels, features)

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.cat([part(observations[key]) for key, part in self.parts.items()], dim=1)
