"""Draw one figure into its three files, with the same bytes every time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from rltrials.errors import UserError, suggest
from rltrials.figures import FORMATS, paired, standard, style
from rltrials.figures import kinds as kinds
from rltrials.figures.declared import Curves, curve_figure, metrics_figure
from rltrials.figures.episodes import Episodes, checklist_figure, race_figure
from rltrials.figures.visit_map import map_figure
from rltrials.storage.files import atomic
from rltrials.storage.stats import Stats

FIGURES = {
    "aggregate_iqm": standard.aggregate_iqm,
    "performance_profiles": standard.performance_profiles,
    "probability_of_improvement": standard.probability_of_improvement,
    "sample_efficiency": standard.sample_efficiency,
    "before_after": paired.before_after,
    "sorted_differences": paired.sorted_differences,
}
_OF_EPISODES: dict[type, Callable[[Stats, Any, Episodes], Figure]] = {
    kinds.RaceFigure: race_figure,
    kinds.ChecklistFigure: checklist_figure,
    kinds.MapFigure: map_figure,
}
_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def draw(
    name: str,
    stats: Stats,
    stem: Path,
    own: kinds.Figure | None = None,
    scores: Path | None = None,
    curves: Curves | None = None,
    episodes: Episodes | None = None,
) -> None:
    """Write `stem` as PDF, SVG and PNG. `own` needs `scores`, `curves` or `episodes`."""
    with matplotlib.style.context(
        ["default", style.STYLE]
    ):  # A user's matplotlibrc changes nothing.
        figure = compose(name, stats, own, scores, curves, episodes)
        for suffix in FORMATS:
            with atomic(stem.with_name(f"{stem.name}.{suffix}")) as scratch:
                figure.savefig(scratch, format=suffix, metadata=_UNDATED.get(suffix))


def compose(
    name: str,
    stats: Stats,
    own: kinds.Figure | None = None,
    scores: Path | None = None,
    curves: Curves | None = None,
    episodes: Episodes | None = None,
) -> Figure:
    """The figure, laid out and marked with whatever a reader must know about its data."""
    marks = ["exploratory"] if stats.registration == "exploratory" else []
    if isinstance(own, kinds.CurveFigure):
        assert curves is not None
        figure = curve_figure(stats, own, curves)
        marks.insert(0, "training data, smoothed")
    elif isinstance(own, kinds.MetricsFigure):
        assert scores is not None
        figure = metrics_figure(stats, own, scores)
    elif own is not None:
        assert episodes is not None
        figure = _OF_EPISODES[type(own)](stats, own, episodes)
        if (tasks := len(stats.tasks)) > 1:
            marks.insert(0, f"{tasks} tasks together")
    elif name in FIGURES:
        figure = FIGURES[name](stats)
    else:
        raise UserError(f"There is no figure {name!r}. {suggest(name, FIGURES)}")
    if excluded := [arm for arm, entry in stats.arms.items() if entry.excluded]:
        marks.append(f"left out as unstable: {', '.join(excluded)}")
    if marks:
        text = style.wrap("; ".join(marks), 56)
        figure.suptitle(text, x=0.99, ha="right", size=7, style="italic", color="#555555")
    # Lay out once, so that the three formats agree.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    return figure
