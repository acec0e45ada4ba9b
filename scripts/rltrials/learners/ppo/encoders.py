"""From observations to features: a CNN for each image, and an MLP of equal size for the vector."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from rltrials.learners.ppo.sizes import CONVOLUTIONS, convolved_size, vector_width
from rltrials.learners.ppo.spaces import VECTOR


class Encoder(BaseFeaturesExtractor):
    """Joins the features of each part of an observation."""

    first_convolution: ClassVar[type[nn.Conv2d]] = nn.Conv2d
    in_place: ClassVar[bool] = False

    def __init__(
        self, space: spaces.Dict, channels: Sequence[int], features_dim: int, vector_encoder: str
    ) -> None:
        parts, outputs = {}, 0
        for key, part in space.items():
            shape = part.shape or ()
            if key == VECTOR and vector_encoder == "none":
                layers, size = [], shape[0]
            else:
                build = self._vector_layers if key == VECTOR else self._image_layers
                layers, size = build(shape, channels, features_dim), features_dim
            parts[key] = nn.Sequential(*layers)
            outputs += size
        super().__init__(space, outputs)
        self.parts = nn.ModuleDict(parts)

    def _image_layers(
        self, shape: Sequence[int], channels: Sequence[int], features: int
    ) -> list[nn.Module]:
        layers: list[nn.Module] = []
        before, convolution = shape[0], self.first_convolution
        for after, (kernel, stride) in zip(channels, CONVOLUTIONS, strict=True):
            layers += [convolution(before, after, kernel, stride), nn.ReLU(self.in_place)]
            before, convolution = after, nn.Conv2d
        dense = nn.Linear(convolved_size(shape, channels), features)
        return [*layers, nn.Flatten(), dense, nn.ReLU(self.in_place)]

    def _vector_layers(
        self, shape: Sequence[int], channels: Sequence[int], features: int
    ) -> list[nn.Module]:
        width = vector_width(shape[0], channels, features)
        layers: list[nn.Module] = []
        for before, after in ((shape[0], width), (width, width), (width, features)):
            layers += [nn.Linear(before, after), nn.ReLU(self.in_place)]
        return layers

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.cat([part(observations[key]) for key, part in self.parts.items()], dim=1)
