"""Lay a figure out and save it in every format, with the same bytes every time."""

import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
from matplotlib.text import Text

from rltrials.api.figures import style
from rltrials.api.figures.base import Figure, FigureData, Plot
from rltrials.api.figures.fonts import fallback_style
from rltrials.storage.files import atomic
from rltrials.storage.paths import FIGURE_FORMATS, SummaryPaths
from rltrials.storage.stats import Stats

_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def save_figure(figure: Figure, data: FigureData, summaries: SummaryPaths, name: str) -> None:
    with matplotlib.style.context(style.STYLE, after_reset=True):  # Ignores a user's matplotlibrc.
        with warnings.catch_warnings():
            # Only the drawn figure tells its text. Saving warns again of what no font has.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            plot = render(figure, data)
        if fonts := fallback_style("".join(text.get_text() for text in plot.findobj(Text))):
            matplotlib.style.use(fonts)
            plot = render(figure, data)
        for suffix in FIGURE_FORMATS:
            with atomic(summaries.figure(name, suffix)) as scratch:
                plot.savefig(scratch, format=suffix, metadata=_UNDATED.get(suffix))


def render(figure: Figure, data: FigureData) -> Plot:
    """The figure, laid out, under its notes."""
    plot = figure.draw(data) if data.arms else _empty()
    add_note(plot, "; ".join(notes(figure, data.stats)))
    # Lay out once, so that the three formats agree.
    plot.draw_without_rendering()
    plot.set_layout_engine("none")
    return plot


def notes(figure: Figure, stats: Stats) -> Iterator[str]:
    """What a reader must know about its data."""
    yield from figure.notes(stats)
    if failed := [f"{arm.failed_runs} of {name}" for name, arm in stats.arms.items() if arm.failed]:
        fate = "left out after they failed" if figure.survivors_only else "scored at the floor"
        yield f"failed runs ({', '.join(failed)}) are {fate}"
    for source, words in (("self_reported", "self-reported"), ("imported", "not run here")):
        if arms := [name for name, arm in stats.arms.items() if arm.source == source]:
            yield f"{words}: {', '.join(arms)}"
    if stats.registration == "exploratory":
        yield "exploratory"
    if excluded := [name for name, arm in stats.arms.items() if arm.excluded]:
        yield f"left out as unstable: {', '.join(excluded)}"


def add_note(plot: Plot, note: str, columns: int = 1) -> None:
    if note:
        text = style.wrap(note, 56 * columns)
        plot.suptitle(text, x=0.99, ha="right", size=7, style="italic", color="#555555")


def _empty() -> Plot:
    plot = style.new_figure(1.5)
    axes = plot.subplots()
    axes.set_axis_off()
    style.explain_empty(axes, "There is no arm to show")
    return plot
