"""What the agent sees: the screen, symbols made from memory, or both."""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.episode import EpisodeState
from rltrials_studies.gameboy.ram import Memo, Values, holds
from rltrials_studies.gameboy.settings import GameBoySettings
from rltrials_studies.gameboy.spec import Feature, Spec

ROWS, COLUMNS = 18, 20
"""Of the tile map."""
_STACKED_ALONG = {"screen": 2, "game_state": 0, "tile_map": 0}


class ObservationBuilder:
    """Makes observations: a dictionary of parts, or the part itself if there is only one."""

    def __init__(self, settings: GameBoySettings) -> None:
        spec, depth = settings.spec, settings.frame_stack
        symbols = () if settings.observation == "pixel" else settings.symbols
        self._vector = StateVector(spec, settings.max_steps, symbols)
        self._tile_map = spec.tile_map if "tiles" in symbols else None
        parts: dict[str, spaces.Space[Any]] = {}
        if settings.observation != "symbolic":
            parts["screen"] = spaces.Box(0, 255, (72, 80, depth), np.uint8)
        if self._vector.size:
            parts["game_state"] = spaces.Box(0.0, 1.0, (depth * self._vector.size,), np.float32)
        if self._tile_map is not None:
            # Not a Box: a tile's number is a name, and has no size.
            parts["tile_map"] = spaces.MultiDiscrete(np.full((depth, ROWS, COLUMNS), 256), np.int16)
        self._parts, self._depth = list(parts), depth
        self.space = spaces.Dict(list(parts.items())) if len(parts) > 1 else parts[self._parts[0]]
        self.frames: deque[dict[str, NDArray[Any]]] = deque(maxlen=depth)
        """The newest frames of a stack. Empty if there is no stacking."""

    def __call__(self, emulator: Emulator, values: Values, record: EpisodeState) -> Any:
        seen: dict[str, NDArray[Any]] = {}
        if "screen" in self._parts:
            # Every second pixel. Green is the grey of a grey game, and near that of a colour one.
            seen["screen"] = emulator.screen()[::2, ::2, 1:2].copy()
        if self._vector.size:
            seen["game_state"] = self._vector(values, record)
        if (first := self._tile_map) is not None:
            tiles = emulator.memory[first : first + ROWS * COLUMNS]
            seen["tile_map"] = np.array(tiles, np.int16).reshape(1, ROWS, COLUMNS)
        if self._depth > 1:
            # An episode's first frame fills the stack.
            self.frames.extend([seen] * (1 if record.steps else self._depth))
            seen = {
                part: np.concatenate([frame[part] for frame in self.frames], _STACKED_ALONG[part])
                for part in seen
            }
        return seen if len(seen) > 1 else seen[self._parts[0]]


class StateVector:
    """The spec's `symbolic` features, then its flags, then squares, maps and steps so far."""

    def __init__(self, spec: Spec, max_steps: int, symbols: Collection[str]) -> None:
        features = spec.symbolic if "features" in symbols else []
        self._features = [_encoder(feature) for feature in features]
        self._flags = spec.flag_names() if "flags" in symbols else []
        self._counts = "counts" in symbols
        self._max_steps = max_steps
        self._maps = len(spec.maps) or 256
        self.size = sum(len(feature.values or [0]) for feature in features)
        self.size += len(self._flags) + 3 * self._counts
        self._known = Memo()

    def __call__(self, values: Values, record: EpisodeState) -> NDArray[np.float32]:
        moment = tuple(values.values())
        if (known := self._known.get(moment)) is None:
            known = self._known.keep(moment, self._of_memory(values))
        vector = known.copy()
        if self._counts:
            vector[-3] = min(len(record.tiles) / self._max_steps, 1.0)
            vector[-2] = min(len(record.maps) / self._maps, 1.0)
            vector[-1] = min(record.steps / self._max_steps, 1.0)
        return vector

    def _of_memory(self, values: Values) -> NDArray[np.float32]:
        """With room for the counts."""
        numbers: list[float] = []
        for encode in self._features:
            numbers += encode(values)
        numbers += [values[name] for name in self._flags]
        return np.array(numbers + [0] * 3 * self._counts, np.float32)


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
