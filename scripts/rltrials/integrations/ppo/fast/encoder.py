"""The stock encoder's weights and function, on frames that stay bytes for as long as they can."""

import torch
from torch import nn
from torch.nn import functional

from rltrials.integrations.ppo.encoders import Encoder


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
