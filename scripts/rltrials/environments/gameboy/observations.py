"""What the agent sees: the screen, a vector made from memory, or both."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rltrials.environments.gameboy.episode import Record
from rltrials.environments.gameboy.ram import Values, holds
from rltrials.environments.gameboy.spec import Feature, Spec


def pixel_space() -> spaces.Box:
    return spaces.Box(0, 255, (72, 80, 1), np.uint8)


def pixels(screen: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Every second pixel. Green is the grey of a grey game, and near that of a colour one."""
    return screen[::2, ::2, 1:2].copy()


class Symbols:
    """The spec's `symbolic` features, then its flags, then squares, maps and steps so far."""

    def __init__(self, spec: Spec, max_steps: int) -> None:
        self._features = [_encoder(feature) for feature in spec.symbolic]
        self._flags = spec.flag_names()
        self._max_steps = max_steps
        self._maps = len(spec.maps) or 256
        size = sum(len(feature.values or [0]) for feature in spec.symbolic) + len(self._flags) + 3
        self.space = spaces.Box(0.0, 1.0, (size,), np.float32)

    def __call__(self, values: Values, record: Record) -> NDArray[np.float32]:
        numbers: list[float] = []
        for encode in self._features:
            numbers += encode(values)
        numbers += [values[name] for name in self._flags]
        numbers += (
            min(len(record.tiles) / self._max_steps, 1.0),
            min(len(record.maps) / self._maps, 1.0),
            min(record.steps / self._max_steps, 1.0),
        )
        return np.array(numbers, np.float32)


def _encoder(feature: Feature) -> Callable[[Values], list[float]]:
    name, when, over = feature.variable, feature.when, feature.over
    choices = feature.values or []
    zeros = [0.0] * max(len(choices), 1)
    one_hot = {value: [float(value == choice) for choice in choices] for value in choices}
    scale = feature.scale or 0

    def encode(values: Values) -> list[float]:
        if when and not holds(when, values):
            return zeros
        if one_hot:
            return one_hot.get(values[name], zeros)
        full = values[over] if over else scale
        return [min(values[name] / full, 1.0)] if full else zeros

    return encode
