"""The final score against the levels of a factor, with a line for each setting of all else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rltrials.api.figures import marks
from rltrials.api.figures.base import FigureData
from rltrials.api.figures.canvas import Canvas
from rltrials.api.figures.palette import ArmStyle, arm_styles
from rltrials.plan.factors import crossed_from, level_number, numeric_factors
from rltrials.report.figures.curves import Line, band_note, centre_title, draw_level
from rltrials.report.figures.score_figure import (
    included_arms,
    interval_words,
    keep_in_view,
    sample_size,
    score_figure,
)
from rltrials.report.text.wording import metric_title
from rltrials.storage.stats import Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _sensitivity_notes(stats: Stats) -> Iterator[str]:
    yield band_note(stats, bars=True)
    if any(not arm.levels for arm in included_arms(stats).values()):
        yield "Arms outside the factors are level lines."


@score_figure(
    "Sensitivity of the final score to the factor on the horizontal axis. A line joins the arms "
    "that differ in nothing else.",
    _sensitivity_notes,
)
def sensitivity(data: FigureData, canvas: Canvas) -> None:
    stats, band = data.stats, data.stats.presentation.band
    points = {name: Line.of(arm.curve, band) for name, arm in included_arms(stats).items()}
    factors = numeric_factors({name: arm.levels for name, arm in stats.arms.items()})
    _draw(data, canvas, factors, points, centre_title(stats), numeric=True)


@score_figure(
    "Each arm's mean final score. A line joins the arms that differ only in the factor below it. "
    "Where the lines are not parallel, the effect of that factor depends on the others.",
    lambda stats: [f"Means are over {sample_size(stats)}, and bars are {interval_words(stats)}."],
)
def interaction(data: FigureData, canvas: Canvas) -> None:
    points = {
        name: Line(
            None,
            [arm.mean],
            arm.mean_ci and np.c_[list(arm.mean_ci)],
            np.c_[[*arm.scores.values()]],
        )
        for name, arm in included_arms(data.stats).items()
        if arm.levels
    }
    # The fewest lines come first. The panels of the others show each pair that includes the last.
    factors = sorted(_levels(data.stats), key=lambda it: -len(_levels(data.stats)[it]))
    _draw(data, canvas, factors[:-1] or factors, points, metric_title(data.stats, form="{}, mean"))


def _levels(stats: Stats) -> dict[str, list[str]]:
    crossed = [arm.levels for arm in stats.arms.values() if arm.levels]
    return {factor: list(dict.fromkeys(it[factor] for it in crossed)) for factor in crossed[0]}


def _draw(
    data: FigureData,
    canvas: Canvas,
    factors: Sequence[str],
    points: Mapping[str, Line],
    y: str,
    numeric: bool = False,
) -> None:
    """A panel for each factor. Of each arm's `points`, the last is drawn."""
    stats, panels = data.stats, canvas.panels([""] * len(factors), share_y=True)
    lines = {factor: _lines(stats, factor) for factor in factors}
    beside = [name for name in points if not stats.arms[name].levels]
    keys = dict.fromkeys(key for own in lines.values() for key in own)
    looks = _line_styles(stats, [*keys], beside)
    for axes, factor in zip(panels, factors, strict=True):
        places = _places(axes, stats, factor, canvas.letters, numeric)
        # Bars at one level would hide each other, so they stand side by side.
        gap = np.diff(sorted(places.values())).min()
        shifts = marks.jitter(len(lines[factor]), gap * min(0.4, 0.06 * len(lines[factor])))
        for (key, arms), shift in zip(lines[factor].items(), shifts, strict=True):
            x = {name: places[stats.arms[name].levels[factor]] + shift for name in arms}
            own = {x[name]: points[name] for name in sorted(x, key=x.__getitem__) if name in points}
            dots = numeric and stats.presentation.band == "seeds"
            _draw_line(axes, own, looks[key], _line_label(stats, key), dots)
        for name in beside:
            draw_level(axes, points[name], looks[name], data.label(name))
        axes.set_xlabel(marks.wrap(data.label(factor), canvas.letters))
    for axes in panels:
        keep_in_view(axes, "y", [score for it in points.values() for score in it.seeds[:, -1]])
    canvas.name_axes(y=y)
    labels = {_line_label(stats, key): looks[key] for key in keys if key}
    canvas.legend(labels | {data.label(name): looks[name] for name in beside})


Key = tuple[tuple[str, str], ...]
"""All that is the same along a line: factors and their levels. The plan's own arm has no factor."""


def _lines(stats: Stats, factor: str) -> dict[Key, list[str]]:
    lines = defaultdict(list)
    for name, arm in stats.arms.items():
        if arm.levels:
            parts = [("", crossed_from(name, arm.levels)), *arm.levels.items()]
            lines[tuple(part for part in parts if part[1] and part[0] != factor)].append(name)
    return lines


def _line_label(stats: Stats, key: Key) -> str:
    """A level has its factor before it if it says nothing alone, as a number or `on` does."""
    levels = [level for own in _levels(stats).values() for level in own]

    def part(factor: str, level: str) -> str:
        vague = level_number(level) is not None or levels.count(level) > 1
        vague |= level.lower() in ("on", "off", "yes", "no", "true", "false", "none", "low", "high")
        named = factor and vague and level not in stats.presentation.labels
        return f"{stats.label(factor)} = {level}" if named else stats.label(level)

    return ", ".join(part(*pair) for pair in key)


def _line_styles(stats: Stats, keys: Sequence[Key], beside: Sequence[str]) -> dict[Any, ArmStyle]:
    """A line has the colour that the plan gives one of its levels. Level lines are dashed."""
    names, given = {repr(key): key for key in keys}, stats.presentation.colors
    colors = {
        name: given[level] for name, key in names.items() for _, level in key if level in given
    }
    shown = stats.presentation.model_copy(update={"colors": given | colors})
    return {names.get(name, name): it for name, it in arm_styles(names, beside, shown).items()}


def _places(axes: Axes, stats: Stats, factor: str, letters: int, numeric: bool) -> dict[str, float]:
    """Where each level stands, with a tick at it. Numbers get the scale that spaces them best."""
    levels = _levels(stats)[factor]
    x: Any = np.arange(len(levels))
    if numeric:
        levels.sort(key=lambda level: level_number(level) or 0)
        values = np.array([level_number(level) for level in levels])
        scales = [values, np.log10(values)] if values[0] > 0 else [values]
        best = max(scales, key=lambda it: round(np.diff(it).min() / np.ptp(it), 6))
        # As with 0, 0.001 and 0.1, there may be no scale on which they stand apart.
        x = best if np.diff(best).min() / np.ptp(best) > 0.2 / len(levels) else x
    labels = [stats.label(level) for level in levels]
    room = 0.8 * letters * np.diff(x).min() / (np.ptp(x) + np.diff(x).min())
    if max(len(word) for label in labels for word in label.split()) <= room:
        axes.set_xticks(x, [marks.wrap(label, int(room)) for label in labels])
    else:
        slanted = [marks.wrap(label, 24) for label in labels]
        axes.set_xticks(x, slanted, rotation=45, ha="right", rotation_mode="anchor")
    axes.margins(x=0.3 / len(levels))
    return dict(zip(levels, x, strict=True))


def _draw_line(
    axes: Axes, points: Mapping[float, Line], look: ArmStyle, label: str, dots: bool
) -> None:
    centres = [point.centre[-1] for point in points.values()]
    axes.plot(list(points), centres, label=label, zorder=3, **marks.marker_options(look))
    for x, point in points.items():
        if point.ends is not None:
            axes.vlines(x, *point.ends[:, -1], color=look.colour, lw=1, alpha=0.6)
        if dots:
            axes.plot(
                [x] * len(point.seeds), point.seeds[:, -1], ".", c=look.colour, alpha=0.4, mew=0
            )
