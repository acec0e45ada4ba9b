"""From observations to features: a CNN for each image, and as large a network for the symbols."""

from itertools import pairwise
from typing import ClassVar

import torch
from gymnasium import spaces
from torch import nn

from rltrials.integrations.ppo import layer_sizes
from rltrials.integrations.ppo.layer_sizes import TILES, VECTOR, Shape


class TileCodes(nn.Embedding):
    """Tile numbers are names, so each gets a learnt code, and the codes become channels."""

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        codes = super().forward(tiles.long().permute(0, 2, 3, 1))
        return codes.flatten(3).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    """Joins the features of each part of an observation."""

    first_convolution: ClassVar[type[nn.Conv2d]] = nn.Conv2d
    in_place: ClassVar[bool] = False

    def __init__(
        self,
        space: spaces.Dict,
        channels: Shape,
        features_dim: int,
        vector_encoder: str,
        match_size: bool = False,
    ) -> None:
        shapes = {key: part.shape or () for key, part in space.items()}
        raw = shapes.pop(VECTOR)[0] if vector_encoder == "none" and VECTOR in shapes else 0
        outputs, width = layer_sizes.lay_out(shapes, channels, features_dim, match_size)
        super().__init__()
        self.features_dim = raw + sum(outputs.values())
        self.parts = nn.ModuleDict({key: nn.Sequential() for key in space})
        for key, shape in shapes.items():
            if key == VECTOR:
                layers = self._dense(shape[0], width, width, outputs[key])
            elif key.startswith(TILES):
                layers = self._tile_layers(shape, channels)
                layers += self._dense(
                    layer_sizes.convolved_tiles(shape, channels), width, outputs[key]
                )
            else:
                layers = self._image_layers(shape, channels)
                layers += self._dense(layer_sizes.convolved_size(shape, channels), outputs[key])
            self.parts[key] = nn.Sequential(*layers)

    def _image_layers(self, shape: Shape, channels: Shape) -> list[nn.Module]:
        layers: list[nn.Module] = []
        before, convolution = shape[0], self.first_convolution
        for after, (kernel, stride) in zip(channels, layer_sizes.CONVOLUTIONS, strict=True):
            layers += [convolution(before, after, kernel, stride), nn.ReLU(self.in_place)]
            before, convolution = after, nn.Conv2d
        return [*layers, nn.Flatten()]

    def _tile_layers(self, shape: Shape, channels: Shape) -> list[nn.Module]:
        depth, rows, columns = shape
        first, second = layer_sizes.TILE_KERNELS
        return [
            TileCodes(layer_sizes.TILE_KINDS, layer_sizes.TILE_CODE),
            nn.Conv2d(
                depth * layer_sizes.TILE_CODE, channels[0], first, 2, (rows % 2, columns % 2)
            ),
            nn.ReLU(self.in_place),
            nn.Conv2d(channels[0], channels[1], second, 2, padding=1),
            nn.ReLU(self.in_place),
            nn.Flatten(),
        ]

    def _dense(self, *widths: int) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for before, after in pairwise(widths):
            layers += [nn.Linear(before, after), nn.ReLU(self.in_place)]
        return layers

    def encode(self, key: str, batch: torch.Tensor) -> torch.Tensor:
        return self.parts[key](batch)

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.cat([self.encode(key, observations[key]) for key in self.parts], dim=1)
