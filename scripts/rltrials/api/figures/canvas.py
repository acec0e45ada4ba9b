"""Where a figure is drawn: on a new page of the plan's width, or on axes that a caller gives."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from rltrials.api.figures.marks import marker_options, wrap
from rltrials.api.figures.palette import ArmStyle
from rltrials.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# In inches.
COLUMN, PAGE = 3.4, 6.75
MAX_HEIGHT = 8.0
"""With its caption, that fills a page."""
_MAX_PANELS_HEIGHT = 6.4
_BEST_PANEL = 1.3

MAX_PANELS = 64


class Canvas:
    """What a figure draws on. It begins with one call of `axes`, `rows` or `panels`."""

    def __init__(self, width: float | None = None, ax: Any = None) -> None:
        import numpy as np

        self._asked = width
        self._given: list[Axes] | None = (
            None if ax is None else list(np.ravel(np.array(ax, object)))
        )
        self._panels: list[Axes] = []
        self._columns = 1

    @property
    def figure(self) -> Figure:
        """Matplotlib's, once there are axes."""
        figure: Any = self._panels[0].figure
        return figure.figure  # That of a subfigure is the whole.

    def axes(self, height: float | None = None) -> Axes:
        """One pair of axes. The figure's `height` is in inches."""
        width = self._asked or COLUMN
        return self._begin(1, 1, width, height or min(0.66 * width, 1.65 + 0.17 * width))[0]

    def rows(self, labels: Sequence[str], row_inches: float = 0.22) -> Axes:
        """Axes with one row per label, from the top down, at y = 0, 1, 2..."""
        return self.row_panels([""], labels, row_inches)[0]

    def row_panels(
        self, titles: Sequence[str], labels: Sequence[str], row_inches: float = 0.22
    ) -> list[Axes]:
        """Such axes for each title, side by side, which share their rows."""
        from matplotlib import rcParams

        width = self._asked or (COLUMN if len(titles) == 1 else PAGE)
        columns = len(titles) if width > _BEST_PANEL * len(titles) else min(len(titles), 2)
        stacked, count = math.ceil(len(titles) / columns), max(len(labels), 1)
        labels = [
            wrap(label, _letters((0.42 if columns == 1 else 0.3) * width)) for label in labels
        ]
        line = 1.1 * rcParams["font.size"] / 72
        needed = line * max((label.count("\n") + 1 for label in labels), default=1)
        row = min(max(row_inches, needed + 0.05), (MAX_HEIGHT - 1.5) / stacked / count)
        height = 0.15 + stacked * (0.35 + 0.17 * any(titles) + max(count, 2) * row)
        panels = self._begin(len(titles), columns, width, height)
        for place, (axes, title) in enumerate(zip(panels, titles, strict=True)):
            axes.set_yticks(range(len(labels)), labels)
            axes.tick_params(labelleft=not place % self._columns)
            axes.set(ylim=(count - 0.5, -0.5), title=title)
            axes.tick_params(axis="y", length=0)
            if row < needed:
                axes.tick_params(axis="y", labelsize=0.8 * rcParams["font.size"] * row / needed)
            axes.locator_params(axis="x", nbins=4 if columns == 1 else 3, steps=[1, 2, 2.5, 5, 10])
            axes.grid(False, axis="y")
            axes.grid(rcParams["axes.grid"], axis="x")
        return panels

    def panels(self, titles: Sequence[str], share_y: bool = False) -> list[Axes]:
        """Axes for each title, in a grid that fits a page."""
        count = len(titles)
        if count == 1:
            self.axes().set_title(wrap(titles[0], self.letters))
            return self._panels
        width = self._asked or (COLUMN if count <= 4 else PAGE)
        columns = _columns(count, width)
        rows = math.ceil(count / columns)
        height = min(_MAX_PANELS_HEIGHT, rows * _panel_height(width / columns))
        panels = self._begin(count, columns, width, 0.3 + height)
        small = width / columns < _BEST_PANEL and self._given is None
        size, letters = "small" if small else None, self.letters
        if small and width / columns < 0.9:
            size, letters = "x-small", int(1.2 * letters)
        for place, (axes, title) in enumerate(zip(panels, titles, strict=True)):
            axes.set_title(wrap(title, letters), size=size)
            axes.locator_params(nbins=3 if small else 4)
            if small:
                axes.tick_params(labelsize="x-small")
            if share_y and self._given is None and place:
                axes.sharey(panels[0])
                axes.tick_params(labelleft=not place % columns)
        return panels

    def name_axes(self, x: str = "", y: str = "") -> None:
        """Label the axes of all panels at once."""
        panels, figure = self._panels, self.figure
        inches = panels[0].bbox.height / figure.dpi if self._given else figure.get_figheight() - 0.3
        y = wrap(y, _letters(inches, 1))
        shared = len(panels) > 1 and self._given is None
        for place in range(len(panels))[-self._columns :] if x else ():
            label = panels[place].set_xlabel(
                wrap(x, int(1.3 * self.letters) if shared else self.letters),
                size="small" if shared else None,
            )
            # Above an empty cell, it needs no room of its own.
            if shared and place // self._columns < (len(panels) - 1) // self._columns:
                label.set_in_layout(False)
        if y and self._given is None and len(panels) > self._columns:
            figure.supylabel(y, multialignment="center")
        elif y:
            for axes in panels[:: self._columns]:
                axes.set_ylabel(y)

    @property
    def letters(self) -> int:
        """About how many fit across one panel."""
        if self._given:
            return _letters(self._panels[0].bbox.width / self.figure.dpi, 1)
        return _letters((self.figure.get_figwidth() - 0.3) / self._columns, 0.9)

    def grow(self, inches: float) -> None:
        """Make a new figure taller by so much, as far as a page has room."""
        if self._given is None:
            self.figure.set_figheight(min(self.figure.get_figheight() + inches, MAX_HEIGHT))

    def legend(self, entries: Mapping[str, ArmStyle], title: str | None = None) -> None:
        """By label, as `FigureData.legend` gives them. It covers nothing in a new figure."""
        from matplotlib.lines import Line2D

        if not entries:
            return
        figure = self.figure
        handles = [
            Line2D([], [], ls=it.line, lw=1.1, **marker_options(it)) for it in entries.values()
        ]

        def add(owner: Any, letters: int, **options: Any) -> Any:
            legend = owner.legend(handles, ["-"] * len(handles), title=title, **options)
            # Set afterwards, since a legend may drop labels that start with an underscore.
            for text, label in zip(legend.get_texts(), entries, strict=True):
                text.set(text=wrap(label, letters), parse_math=False, usetex=False)
            legend.get_title().set(fontsize=legend.get_texts()[0].get_size(), parse_math=False)
            return legend

        if self._given:
            add(self._panels[0], 40, ncols=math.ceil(len(entries) / 8), fontsize="small")
            return
        width = figure.get_figwidth()
        if len(self._panels) == 1 and width >= 5:
            legend = add(figure, 26, loc="outside right center")
            if legend.get_window_extent().height < figure.bbox.height:
                return
            legend.remove()
        letters = _letters(width - 0.5 if len(entries) <= 6 else width / 2 - 0.4)
        options = {
            "loc": "outside lower center",
            "fontsize": "x-small" if len(entries) > 24 else None,
        }
        legend = add(figure, letters, **options)
        columns = _legend_columns(legend, figure.bbox.width)
        legend.remove()
        legend = add(figure, letters, ncols=columns, **options)
        self.grow(legend.get_window_extent().height / figure.dpi)

    def finish(self) -> Figure:
        """This is not public."""
        from matplotlib.text import Text

        if self._given is None:
            # Laid out once, so that all formats agree.
            engine = self.figure.get_layout_engine()
            assert engine is not None
            engine.execute(self.figure)
            if self._shrink_names():
                engine.execute(self.figure)
            self.figure.set_layout_engine("none")
            # The layout ignores how wide these are.
            last = self._panels[self._columns - 1 :: self._columns]
            for text in (text for axes in last for text in (axes.title, axes.xaxis.label)):
                if text.get_window_extent().x1 > self.figure.bbox.x1:
                    text.set(x=1, ha="right")
        else:  # Under a caller's settings, dollar signs would begin a formula.
            for text in (text for axes in self._panels for text in axes.findobj(Text)):
                if text.get_text() and "\\mathdefault" not in text.get_text():
                    text.set(parse_math=False, usetex=False)
        return self.figure

    def _shrink_names(self) -> bool:
        """A style's large type must not make names or ticks run into each other or off the page."""
        boxes = [axes.bbox for axes in self._panels[: self._columns]]
        across = boxes[1].x0 - boxes[0].x0 if boxes[1:] else self.figure.bbox.width
        middle, top = (boxes[0].y0 + boxes[0].y1) / 2, self.figure.bbox.y1
        shrunk = False
        for texts, side, room in (
            *((ticks, "width", 0.9 * gap) for ticks, gap in map(_level_ticks, self._panels) if gap),
            ([axes.title for axes in self._panels], "width", 0.97 * across),
            ([axes.xaxis.label for axes in self._panels], "width", 0.97 * across),
            ([axes.yaxis.label for axes in self._panels], "height", 2 * (top - middle)),
        ):
            excess = max(getattr(text.get_window_extent(), side) for text in texts) / room
            for text in texts if excess > 1 else ():
                text.set_fontsize(0.98 * float(text.get_fontsize()) / excess)
                shrunk = True
        return shrunk

    def _begin(self, count: int, columns: int, width: float, height: float) -> list[Axes]:
        from matplotlib.axes import Axes
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        if (given := self._given) is None:
            figure = Figure(figsize=(width, min(height, MAX_HEIGHT)), layout="constrained")
            FigureCanvasAgg(figure)  # Measures text without a display.
            grid = figure.add_gridspec(math.ceil(count / columns), columns)
            self._panels = [figure.add_subplot(grid[place]) for place in range(count)]
            self._columns = columns
            return self._panels
        if len(given) < count or not all(isinstance(axes, Axes) for axes in given):
            shape = f"{math.ceil(count / columns)}, {columns}" if count > 1 else ""
            raise UserError(
                f"This figure needs {count} of matplotlib's axes, one for each panel. Give it "
                f"`ax=plt.subplots({shape})[1]`."
            )
        self._panels = given[:count]
        # Those of a gridded row share the labels of the first.
        bottoms = [round(axes.get_position().y0, 3) for axes in self._panels]
        self._columns = bottoms.count(bottoms[0])
        for axes in given[count:]:
            if not axes.has_data():
                axes.set_axis_off()
        return self._panels


def _level_ticks(axes: Axes) -> tuple[list[Any], float]:
    """The labels of the x axis that are not slanted, and the least pixels between their middles."""
    low, high = sorted(axes.get_xlim())
    ticks = [it for it in axes.get_xticklabels() if it.get_text() and not it.get_rotation()]
    shown = [it for it in ticks if low <= it.get_position()[0] <= high]
    places = sorted(axes.transData.transform(it.get_position())[0] for it in shown)
    return shown, min((b - a for a, b in pairwise(places)), default=0)


def _letters(inches: float, scale: float = 0.83) -> int:
    """How many fit, in type of this share of the usual size."""
    from matplotlib import rcParams

    return max(8, int(72 * inches / (0.56 * scale * rcParams["font.size"])))


def _panel_height(width: float) -> float:
    return min(0.3 + 0.66 * width, 2.1)


def _columns(count: int, width: float) -> int:
    """As many as leave the panels a good size, and more if the grid would outgrow a page."""
    columns = min(count, max(2, int(width / _BEST_PANEL)))
    while math.ceil(count / columns) * _panel_height(width / columns) > 1.1 * _MAX_PANELS_HEIGHT:
        columns += 1
    return math.ceil(count / math.ceil(count / columns))


def _legend_columns(legend: Any, room: float) -> int:
    """The most that fit, measured on a legend of one column."""
    import numpy as np

    em = legend.prop.get_size_in_points() * legend.figure.dpi / 72
    beside = em * (legend.handlelength + legend.handletextpad + legend.columnspacing)
    widths = np.array([text.get_window_extent().width + beside for text in legend.get_texts()])
    for rows in range(1, len(widths)):
        columns = math.ceil(len(widths) / rows)
        if sum(part.max() for part in np.array_split(widths, columns)) < room:
            return columns
    return 1
