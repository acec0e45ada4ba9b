"""The stock encoder's weights and function, on frames that stay bytes for as long as they can."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.spaces import Arrays


class Frames(NamedTuple):
    """A batch of images, `distinct[picks]`, with each different one listed once."""

    distinct: torch.Tensor
    picks: torch.Tensor


class Factored(NamedTuple):
    """A batch of features: `rows @ basis`, or just `rows` if there is no basis."""

    rows: torch.Tensor
    basis: torch.Tensor | None

    @property
    def width(self) -> int:
        return (self.rows if self.basis is None else self.basis).shape[1]

    def absorb(self, weights: torch.Tensor) -> torch.Tensor:
        """Weights that do to `rows` what the given ones do to the features."""
        return weights if self.basis is None else weights @ self.basis.T


class ByteConvolution(nn.Conv2d):
    """An 8x8 convolution of stride 4 on pixels in 0..255, as if they were scaled to 0..1.

    Kernels are slow on a single channel, so each 4x4 block of pixels becomes 16 channels
    ("space to depth"). The convolution is then 2x2 of stride 1, and its output is channels-last,
    which the later layers keep.
    """

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        count, channels, height, width = images.shape
        rows, columns = height // 4, width // 4
        pixels = images[:, :, : 4 * rows, : 4 * columns].to(torch.uint8).contiguous()
        # A block's row of four bytes moves as one integer.
        words = pixels.view(-1).view(torch.int32).view(count, channels, rows, 4, columns)
        blocks = words.permute(0, 2, 4, 1, 3).contiguous().view(torch.uint8)
        blocks = blocks.view(count, rows, columns, -1).float().permute(0, 3, 1, 2)
        kernels = self.weight.view(-1, channels, 2, 4, 2, 4).permute(0, 1, 3, 5, 2, 4)
        return functional.conv2d(blocks, kernels.flatten(1, 3) / 255, self.bias)


class FastEncoder(Encoder):
    """Takes images that have not been scaled."""

    first_convolution = ByteConvolution
    in_place = True

    def factored(self, observations: dict[str, Any]) -> list[Factored]:
        """The features of each part of a minibatch, encoding only the distinct `Frames`."""
        return [_factor(part, observations[key]) for key, part in self.parts.items()]


class RolloutEncoder:
    """Encodes each frame of a rollout once, since the weights do not change until its end."""

    def __init__(self, encoder: FastEncoder, device: torch.device) -> None:
        self._parts, self._device = dict(encoder.parts.items()), device
        self._known: dict[str, list[torch.Tensor]] = {key: [] for key in self._parts}

    def __call__(self, observations: Arrays, numbers: dict[str, list[int]]) -> torch.Tensor:
        """`numbers` names the frames of each image part, counting up as new ones appear."""
        features = [
            self._recall(key, observations[key], numbers[key])
            if key in numbers
            else self._encode(key, observations[key])
            for key in self._parts
        ]
        return torch.cat(features, dim=1)

    def _recall(self, key: str, frames: np.ndarray, numbers: list[int]) -> torch.Tensor:
        known = self._known[key]
        if new := [numbers.index(number) for number in range(len(known), max(numbers) + 1)]:
            known.extend(self._encode(key, frames[new]).unbind())
        return torch.stack([known[number] for number in numbers])

    def _encode(self, key: str, batch: np.ndarray) -> torch.Tensor:
        return self._parts[key](torch.from_numpy(batch).to(self._device))


def _factor(encode: nn.Module, given: torch.Tensor | Frames) -> Factored:
    if not isinstance(given, Frames):
        return Factored(encode(given), None)
    features = encode(given.distinct)
    count, width = features.shape
    # Factors help only if they are much narrower, and cuDNN wants an LSTM's weights left in place.
    if 2 * count <= width and features.is_cpu:
        return Factored(torch.eye(count)[given.picks], features)
    return Factored(features.index_select(0, given.picks), None)
