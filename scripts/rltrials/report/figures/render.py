"""Draw a figure in the plan's style, and save it in every format with the same bytes every time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib.text import Text

from rltrials.api.figures.base import Figure, FigureData, Plot
from rltrials.api.figures.canvas import Canvas
from rltrials.api.figures.fonts import fallback_style
from rltrials.api.figures.marks import explain_empty
from rltrials.api.figures.style_sheets import FONT, styled
from rltrials.storage.files import atomic
from rltrials.storage.paths import FIGURE_FORMATS, SummaryPaths

_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def save_figure(figure: Figure, data: FigureData, summaries: SummaryPaths, name: str) -> None:
    with in_style(figure, data) as plot:
        plot.set_layout_engine(None)  # With even an idle one, each format is drawn twice.
        for suffix in FIGURE_FORMATS:
            with atomic(summaries.figure(name, suffix)) as scratch:
                plot.savefig(scratch, format=suffix, metadata=_UNDATED.get(suffix))


@contextmanager
def in_style(figure: Figure, data: FigureData) -> Iterator[Plot]:
    """A new figure. Within the block, matplotlib has the settings that it was drawn with."""
    style = data.stats.presentation.style
    with styled(style):
        with warnings.catch_warnings():
            # Only the drawn figure tells its text. Saving warns again of what no font has.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            plot = render(figure, data)
        text = "".join(text.get_text() for text in plot.findobj(Text))
        if not (fonts := fallback_style(text, style.get("font.family", FONT))):
            yield plot
            return
    with styled(style, **fonts):
        yield render(figure, data)


def render(figure: Figure, data: FigureData, ax: Any = None) -> Plot:
    """Under matplotlib's present settings, on the given axes or else in a new figure."""
    canvas = Canvas(data.stats.presentation.width, ax)
    if data.arms:
        figure.draw(data, canvas)
    else:
        (axes := canvas.axes(1.5)).set_axis_off()
        explain_empty(axes, "There is no arm to show")
    return canvas.finish()
