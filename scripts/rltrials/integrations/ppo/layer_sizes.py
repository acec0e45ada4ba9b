"""The arithmetic that gives networks as many parameters as each other, whatever they see."""

import math
from collections.abc import Mapping, Sequence

from rltrials.errors import UserError

IMAGE, TILES, VECTOR = "image", "tiles", "vector"
"""How the key of each kind of part begins."""
CONVOLUTIONS = ((8, 4), (4, 2), (3, 1))
"""Kernel and stride of each layer of the Nature CNN (Mnih et al., 2015)."""
SMALLEST_SIDE = 36
"""Of an image that these convolutions can read."""
REFERENCE_IMAGE = (1, 72, 80)
"""A small grey screen. A run that sees no image has none of its own to match."""
TILE_KINDS, TILE_CODE = 256, 8
"""How many different tiles there may be, and the length of the code that is learnt for each."""
TILE_KERNELS = (2, 3)
"""Both convolutions have stride 2. The first reads the 2x2 tiles that make a square of a map."""
_NARROWEST = 12  # Rounding a narrower layer's width could move the count by over 10%.

Shape = Sequence[int]


def lay_out(
    shapes: Mapping[str, Shape], channels: Shape, features: int, match_size: bool = False
) -> tuple[dict[str, int], int]:
    """The outputs of each part's encoder, and the width of the hidden dense layers for symbols.

    The symbols (vector and tile maps) share the parameters and outputs of one image's encoder.
    With `match_size`, the image gets half of those outputs, and the symbols whatever is left.
    """
    images = {key: shape for key, shape in shapes.items() if key.startswith(IMAGE)}
    symbols = {key: shape for key, shape in shapes.items() if key not in images}
    if match_size and len(images) > 1:
        raise UserError(
            f"learner.match_size matches a network to that for one image, and this observation "
            f"has {len(images)}. Turn it off."
        )
    outputs = dict.fromkeys(images, features)
    if not symbols:
        return outputs, 0
    budget, left = _image_parameters(REFERENCE_IMAGE, channels, features), features
    if match_size and images:
        ((key, shape),) = images.items()
        outputs[key] = features // 2
        left -= outputs[key]
        budget = _image_parameters(shape, channels, features)
        budget -= _image_parameters(shape, channels, outputs[key])
    outputs |= {key: (left + index) // len(symbols) for index, key in enumerate(symbols)}
    width = _width(symbols, outputs, channels, budget)
    if width < _NARROWEST:
        instead = "" if match_size or VECTOR not in symbols else ", or set vector_encoder to none"
        raise UserError(
            f"An observation of {sum(map(math.prod, symbols.values())):,} numbers is too long for "
            f"an encoder of {budget:,} parameters (channels {list(channels)}, features_dim "
            f"{features}). Raise learner.features_dim or learner.channels{instead}."
        )
    return outputs, width


def convolved_size(shape: Shape, channels: Shape) -> int:
    """The outputs of the last convolution, for an image of (channels, height, width)."""
    _, height, width = shape
    for kernel, stride in CONVOLUTIONS:
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return channels[-1] * height * width


def convolved_tiles(shape: Shape, channels: Shape) -> int:
    """The same for a tile map of (layers, rows, columns)."""
    _, rows, columns = shape
    return channels[1] * math.ceil(rows / 4) * math.ceil(columns / 4)


def lstm_stand_in(units: int) -> list[int]:
    """Two dense layers with an LSTM's outputs and, for any input, 3 x `units` parameters fewer.

    On n inputs, its four gates hold 4 units (n + units + 2), and these 4 units (n + units + 1.25).
    """
    return [4 * units, units]


def _image_parameters(shape: Shape, channels: Shape, features: int) -> int:
    kernels = [kernel for kernel, _ in CONVOLUTIONS]
    dense = (convolved_size(shape, channels) + 1) * features
    return _convolution_parameters([shape[0], *channels], kernels) + dense


def _convolution_parameters(channels: Shape, kernels: Shape) -> int:
    return sum(
        (channels[layer] * kernel**2 + 1) * channels[layer + 1]
        for layer, kernel in enumerate(kernels)
    )


def _width(
    symbols: Mapping[str, Shape], outputs: Mapping[str, int], channels: Shape, budget: int
) -> int:
    """The layers hold `linear` x width + `fixed` parameters, and width² more with a vector."""
    linear = fixed = 0
    for key, shape in symbols.items():
        fixed += outputs[key]
        if key == VECTOR:
            linear += shape[0] + outputs[key] + 2
        else:
            linear += convolved_tiles(shape, channels) + outputs[key] + 1
            fixed += TILE_KINDS * TILE_CODE
            fixed += _convolution_parameters([shape[0] * TILE_CODE, *channels], TILE_KERNELS)
    spare = max(budget - fixed, 0)
    if VECTOR not in symbols:
        return round(spare / linear)
    return round(math.sqrt((linear / 2) ** 2 + spare) - linear / 2)
