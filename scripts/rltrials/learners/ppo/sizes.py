"""The arithmetic that gives the vector encoder as many parameters as the image encoder."""

import math
from collections.abc import Sequence

from rltrials.errors import UserError

CONVOLUTIONS = ((8, 4), (4, 2), (3, 1))
"""Kernel and stride of each layer of the Nature CNN (Mnih et al., 2015)."""
SMALLEST_SIDE = 36
"""Of an image that these convolutions can read."""
REFERENCE_IMAGE = (1, 72, 80)
"""The Game Boy screen at half size. A run that sees only a vector has no image of its own."""
_NARROWEST = 12  # Rounding a narrower layer's width could move the count by over 10%.


def convolved_size(shape: Sequence[int], channels: Sequence[int]) -> int:
    """The outputs of the last convolution, for an image of (channels, height, width)."""
    _, height, width = shape
    for kernel, stride in CONVOLUTIONS:
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return channels[-1] * height * width


def vector_width(inputs: int, channels: Sequence[int], features: int) -> int:
    """The width of the two hidden layers between `inputs` numbers and `features` outputs."""
    target = (convolved_size(REFERENCE_IMAGE, channels) + 1) * features
    before = REFERENCE_IMAGE[0]
    for after, (kernel, _) in zip(channels, CONVOLUTIONS, strict=True):
        target += (before * kernel**2 + 1) * after
        before = after
    # The layers hold width² + (inputs + features + 2) width + features parameters.
    half = (inputs + features + 2) / 2
    width = round(math.sqrt(half**2 + target - features) - half)
    if width < _NARROWEST:
        raise UserError(
            f"An observation of {inputs:,} numbers is too long for an encoder of {target:,} "
            f"parameters (channels {list(channels)}, features_dim {features}). "
            "Raise learner.features_dim or learner.channels, or set vector_encoder to none."
        )
    return width
