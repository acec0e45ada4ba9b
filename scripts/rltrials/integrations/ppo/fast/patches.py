"""Convolutions that compute each different patch of a batch of frames once.

A game draws its screens from a few tiles, and one frame differs from the next by a sprite. So
most of what a convolution reads, it has read before, in this frame or in another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from rltrials.integrations.ppo.fast.encoder import ByteConvolution

_SAMPLE = 16
"""How many frames decide whether a rollout's patches are worth numbering."""
_MOST_DISTINCT = 0.25


class Patches:
    """The frames of a rollout, as the patches that each convolution of an image encoder reads.

    A patch of the first convolution is a row of pixels. One of a later convolution is a row of
    the numbers of the patches below it, and so is a frame.
    """

    def __init__(self, layers: nn.Sequential, frames: Sequence[np.ndarray]) -> None:
        self._convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
        self._dense: Any = layers[-2]
        self._tables = []
        maps = np.array(frames).transpose(0, 2, 3, 1)
        for layer in self._convolutions:
            table, maps = _number_patches(maps, layer)
            self._tables.append(table)
        self._tables.append(maps.reshape(len(frames), -1))

    @staticmethod
    def repeat_in(layers: nn.Sequential, frames: Sequence[np.ndarray]) -> bool:
        """They do not in photographs, in noise, or in scenes that are drawn in perspective."""
        if not isinstance(layers[0], ByteConvolution) or not layers[0].weight.is_cpu:
            return False
        sample = np.array(frames[:: -(-len(frames) // _SAMPLE)]).transpose(0, 2, 3, 1)
        table, numbers = _number_patches(sample, layers[0])
        return len(table) <= _MOST_DISTINCT * numbers.size

    def encode(self, frames: np.ndarray) -> torch.Tensor:
        """What the layers give for the frames with these numbers."""
        needed, picks = frames, []
        for level in range(len(self._convolutions), 0, -1):
            below = self._tables[level].take(needed, axis=0)
            needed, places = distinct(below, len(self._tables[level - 1]))
            picks.append(torch.from_numpy(places))
        rows = torch.from_numpy(self._tables[0].take(needed, axis=0)).float()
        for layer, pick in zip(self._convolutions, reversed(picks), strict=True):
            outputs = torch.addmm(layer.bias, rows, kernel_matrix(layer)).relu_()  # type: ignore[arg-type]
            rows = outputs.index_select(0, pick.view(-1)).view(len(pick), -1)
        channels_first = rows.view(len(frames), -1, outputs.shape[1]).mT.flatten(1)
        return self._dense.forward(channels_first).relu_()


def kernel_matrix(layer: nn.Conv2d) -> torch.Tensor:
    """What multiplies a patch that is flattened from (row, column, channel)."""
    matrix = layer.weight.permute(2, 3, 1, 0).flatten(0, 2).contiguous()
    return matrix / 255 if isinstance(layer, ByteConvolution) else matrix


def windows(maps: np.ndarray, kernel: Sequence[int], stride: Sequence[int]) -> np.ndarray:
    """From (frame, row, column, channel) to (frame, row, column, flattened patch)."""
    maps = np.ascontiguousarray(maps)
    count, height, width, channels = maps.shape
    frame, row, column, _ = np.cumprod([maps.itemsize, channels, width, height]).tolist()[::-1]
    rows, columns = (height - kernel[0]) // stride[0] + 1, (width - kernel[1]) // stride[1] + 1
    # A patch's row is copied as one item, which is several times as fast as number by number.
    view = np.ndarray(
        (count, rows, columns, kernel[0]),
        f"V{kernel[1] * column}",
        maps,
        strides=(frame, row * stride[0], column * stride[1], row),
    )
    return view.copy().view(maps.dtype)


def distinct(numbers: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, for numbers from 0 up to a small bound, without sorting."""
    present = np.zeros(bound, bool)
    present[numbers] = True
    (values,) = present.nonzero()
    places = np.empty(bound, np.int64)
    places[values] = np.arange(len(values))
    return values, places.take(numbers)


def _number_patches(maps: np.ndarray, layer: Any) -> tuple[np.ndarray, np.ndarray]:
    """The different patches, and maps of one channel with the number of the patch at each place.

    Whole strips of a patch's height are numbered first, since far fewer of them need cutting up.
    """
    count, _, width, channels = maps.shape
    height = layer.kernel_size[0]
    strips, of_strips = _number(windows(maps, (height, width), layer.stride))
    strips = strips.reshape(-1, height, width, channels)
    patches, numbers = _number(windows(strips, layer.kernel_size, layer.stride))
    return patches, numbers[of_strips].reshape(count, -1, numbers.shape[-1], 1)


def _number(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows along the last axis, and the number of each row among them."""
    contents = rows.view(f"V{rows.shape[-1] * rows.itemsize}").ravel().tolist()
    known: dict[bytes, int] = {}
    numbers = np.array([known.setdefault(content, len(known)) for content in contents])
    table = np.frombuffer(b"".join(known), rows.dtype).reshape(len(known), -1)
    return table, numbers.reshape(rows.shape[:-1])
