"""Where the final policies went: every map side by side, once as a key and once for each arm."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rltrials import drawing
from rltrials.drawing import ArmStyle, Canvas, EpisodeFigure, FigureData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MAPS = 48
MAX_COLUMNS = 4
MAX_SQUARES = 256
"""Along one side of a map. A larger one, such as one counted in pixels, is drawn coarser."""
MIN_SQUARES = 84
"""The least width of a panel, which keeps the maps of a small game in one row."""
# In inches.
WIDTH = 3.3  # A little less than that of a figure.
MAX_SQUARE = 0.07
MAX_PANELS = 4.0
LINE = 0.115
LETTER = 0.047
GAP = 0.1
KEY = ArmStyle("#444444", "", "-")

Visits = dict[str, Counter[str]]
"""For each map, how many episodes stood on each square `x,y`."""


@dataclass
class Box:
    """A map's place in a panel, in squares."""

    corner: Any
    """The least x and y that the game gave."""
    block: int
    """How many of the game's squares make the side of one here."""
    width: int
    height: int
    left: int = 0
    top: int = 0


@dataclass(frozen=True)
class VisitMap(EpisodeFigure):
    caption = (
        "The squares that the final policies stood on, over all seeds and evaluation episodes. "
        "Each box is a map, as far as any arm saw it, the most visited first."
    )

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        arms = data.arms
        palette = data.styles
        everyone = [episode for name in arms for episode in data.episodes[name]]
        entered = Counter(name for episode in everyone for name in _tiles(episode))
        visits = _visits(everyone)
        boxes = {
            name: _box(visits[name]) for name, _ in entered.most_common(MAX_MAPS) if visits[name]
        }
        if not boxes:
            drawing.explain_empty(canvas.axes(1.5), "No episode recorded tiles")
            return
        width, height = _pack(list(boxes.values()))
        square = min(WIDTH / width, MAX_SQUARE)

        # Laid out by hand, since only a known scale tells which names fit.
        axes = canvas.axes(1)
        axes.set_axis_off()
        _draw(axes, boxes, _shares(boxes, visits, len(everyone)), KEY, (0, 2 * LINE), square)
        y = 2 * LINE + height * square + GAP
        axes.text(0, 0, "All arms", va="top", size=7)
        if key := _name_maps(axes, boxes, square, left_out=len(entered) - len(boxes)):
            axes.text(0, y - GAP / 2, key, va="top", size=6)
            y += 0.1 * len(key.splitlines()) + GAP / 2

        columns = _columns(len(arms), width * square, height * square)
        pitch = (WIDTH + GAP) / columns
        square = min(square, (pitch - GAP) / width)
        for start in range(0, len(arms), columns):
            row = arms[start : start + columns]
            titles = {name: drawing.wrap(data.label(name), 54 // columns) for name in row}
            y += LINE * max(len(title.splitlines()) for title in titles.values()) + 0.02
            for column, (name, title) in enumerate(titles.items()):
                axes.text(column * pitch, y - 0.02, title, va="bottom", size=7)
                shares = _shares(boxes, _visits(data.episodes[name]), len(data.episodes[name]))
                _draw(axes, boxes, shares, palette[name], (column * pitch, y), square)
            y += height * square + GAP

        _add_scale(axes, y)
        axes.set(xlim=(-0.01, WIDTH + 0.01), ylim=(y + 0.5, 0), aspect="equal")
        canvas.grow((y + 0.6) * canvas.figure.get_figwidth() / (WIDTH + GAP) - 1)


def _tiles(episode: Any) -> dict[str, str]:
    """Each map's squares as `x,y x,y`. Empty for an arm whose environment does not record them."""
    return (episode.details or {}).get("tiles", {})


def _visits(episodes: Sequence[Any]) -> Visits:
    visits: Visits = defaultdict(Counter)
    for episode in episodes:
        for name, squares in _tiles(episode).items():
            visits[name].update(squares.split())
    return visits


def _points(squares: Counter[str]) -> Any:
    return np.array([square.split(",") for square in squares], dtype=int).reshape(-1, 2)


def _box(squares: Counter[str]) -> Box:
    points = _points(squares)
    extent = np.ptp(points, axis=0)
    block = 1 + extent.max() // MAX_SQUARES
    return Box(points.min(axis=0), block, *(extent // block + 3))


def _pack(boxes: Sequence[Box]) -> tuple[int, int]:
    """Put each box in turn as high as it can go, and return the size of the whole."""
    area = sum(box.width * box.height for box in boxes)
    limit = max(int(math.sqrt(3.5 * area)), MIN_SQUARES, *(box.width for box in boxes))
    gap = math.ceil(limit / MIN_SQUARES)
    # Above each box there is room for a name or a number.
    line = math.ceil(LINE / min(WIDTH / limit, MAX_SQUARE))
    skyline = np.zeros(limit + gap, dtype=int)
    for box in boxes:
        width = max(box.width, line) + gap
        tops = np.lib.stride_tricks.sliding_window_view(skyline, width).max(axis=1)
        box.left, box.top = int(tops.argmin()), int(tops.min())
        skyline[box.left : box.left + width] = box.top + box.height + line
    return max(box.left + box.width for box in boxes), max(box.top + box.height for box in boxes)


def _columns(arms: int, width: float, height: float) -> int:
    """As many panels as fit side by side, and more if the figure would outgrow a page."""
    fitting = max(1, int((WIDTH + GAP) / (width + GAP)))
    for columns in range(fitting, MAX_COLUMNS):
        shrunk = min(1, WIDTH / columns / width)
        if math.ceil(arms / columns) * (height * shrunk + LINE + GAP) <= MAX_PANELS:
            return columns
    return MAX_COLUMNS


def _shares(boxes: Mapping[str, Box], visits: Visits, episodes: int) -> Any:
    """(rows, columns) of a whole panel."""
    width = max(box.left + box.width for box in boxes.values())
    shares = np.zeros((max(box.top + box.height for box in boxes.values()), width))
    for name, box in boxes.items():
        x, y = ((_points(visits[name]) - box.corner) // box.block + (box.left + 1, box.top + 1)).T
        np.maximum.at(shares, (y, x), np.divide(list(visits[name].values()), episodes))
    return shares


def _draw(
    axes: Axes,
    boxes: Mapping[str, Box],
    shares: Any,
    arm_style: ArmStyle,
    origin: tuple[float, float],
    square: float,
) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    (x, y), (height, width) = origin, shares.shape
    extent = (x, x + width * square, y + height * square, y)
    axes.imshow(drawing.heatmap_colours(arm_style, shares), extent=extent, interpolation="none")
    unit: Any = Path.unit_rectangle()
    outlines = (
        Path((unit.vertices * (b.width, b.height) + (b.left, b.top)) * square + origin, unit.codes)
        for b in boxes.values()
    )
    axes.add_patch(PathPatch(Path.make_compound_path(*outlines), fill=False, ec="#999", lw=0.3))


def _name_maps(axes: Axes, boxes: Mapping[str, Box], square: float, left_out: int) -> str:
    """Write each map's name above it, or else numbers. Returns what the numbers stand for."""
    named = all(len(name) * LETTER <= (box.width + 1) * square for name, box in boxes.items())
    for number, (name, box) in enumerate(boxes.items(), 1):
        label = name if named else str(number)
        axes.text(box.left * square, 2 * LINE + box.top * square, label, va="bottom", size=6)
    entries = [] if named else [f"{number} {name}" for number, name in enumerate(boxes, 1)]
    if left_out:
        entries.append(f"and {left_out} less visited maps, not shown")
    return drawing.wrap(", ".join(entry.replace(" ", "\xa0") for entry in entries), 70)


def _add_scale(axes: Axes, y: float) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import PercentFormatter

    colours = ListedColormap(drawing.heatmap_colours(KEY, np.linspace(0, 1, 101)))
    place = axes.inset_axes((0.2 * WIDTH, y, 0.6 * WIDTH, 0.07), transform=axes.transData)
    scale = axes.figure.colorbar(
        ScalarMappable(cmap=colours), place, orientation="horizontal", format=PercentFormatter(1)
    )
    place.set_in_layout(False)  # The axes hold room for it: a fixed aspect misleads the layout.
    place.set_xlabel("Episodes that stood on the square")
    scale.ax.spines[:].set_linewidth(0.3)
