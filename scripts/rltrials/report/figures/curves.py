"""Scores in the course of training: over steps and over time, on each task and on each metric."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rltrials.api.figures import marks
from rltrials.api.figures.base import Figure, FigureData, first_panels
from rltrials.api.figures.canvas import MAX_PANELS, Canvas
from rltrials.api.figures.palette import ArmStyle
from rltrials.errors import abridged
from rltrials.report.figures.score_figure import (
    ScoreFigure,
    included_arms,
    interval_words,
    keep_in_view,
    sample_size,
    score_figure,
)
from rltrials.report.text.wording import metric_title, titled
from rltrials.storage.presentation import Band
from rltrials.storage.stats import LearningCurve, Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BANDS = 6
"""More bands than this would hide the curves, so each arm then gets a few bars in their place."""
_SPREADS = {
    "standard_error": "one standard error to each side",
    "standard_deviation": "one standard deviation to each side",
}


class Line(NamedTuple):
    """An arm's estimates at some points, with the band that the plan asks for."""

    x: Any
    centre: Any
    ends: Any
    """(2, points), or None."""
    seeds: Any
    """(seeds, points)"""

    @classmethod
    def of(cls, curve: LearningCurve, band: Band) -> Self:
        seeds = np.array(list(curve.seeds.values()))
        centre, ends = np.array(curve.mean if on_means(band) else curve.iqm), None
        if band == "interval" and curve.low:
            ends = np.array([curve.low, curve.high])
        elif on_means(band) and curve.standard_error:
            scale = math.sqrt(len(seeds)) if band == "standard_deviation" else 1
            ends = centre + np.outer([-scale, scale], curve.standard_error)
        return cls(np.array(curve.steps, float), centre, ends, seeds)


def on_means(band: Band) -> bool:
    return band in ("standard_error", "standard_deviation")


def band_alpha(lines: int) -> float:
    return min(0.2, 0.55 / lines + 0.02)


def centre_title(stats: Stats, metric: str | None = None) -> str:
    return metric_title(
        stats, metric, "{}, mean" if on_means(stats.presentation.band) else "{}, IQM"
    )


def band_note(stats: Stats, pooled: bool = True, bars: bool = False) -> str:
    """What the lines and their bands are."""
    band, arms = stats.presentation.band, included_arms(stats).values()
    trained = [arm for arm in arms if not arm.baseline]
    bars = bars or _as_bars(stats) or all(len(arm.curve.steps) == 1 for arm in trained)
    centre = "means" if on_means(band) else "interquartile means (IQM)"
    text = f"{'Markers' if bars else 'Lines'} are {centre} over {sample_size(stats, pooled)}"
    if band == "seeds":
        return f"{text}, and the faint ones are single seeds."
    if band == "none" or all(arm.n == 1 for arm in arms):
        return f"{text}."
    spread = _SPREADS.get(band) or interval_words(stats, pooled, pointwise=not bars)
    return f"{text}, and {'bars' if bars else 'bands'} are {spread}."


def _as_bars(stats: Stats) -> bool:
    return sum(not arm.baseline for arm in included_arms(stats).values()) > MAX_BANDS


def _curve_notes(stats: Stats, pooled: bool = True) -> Iterator[str]:
    yield band_note(stats, pooled)
    if any(arm.baseline for arm in included_arms(stats).values()):
        yield "Baselines are level lines."


def draw_level(axes: Axes, line: Line, look: ArmStyle, label: str) -> None:
    """An arm's last estimate, across the whole of the axes."""
    if line.ends is not None:
        axes.axhspan(*line.ends[:, -1], color=look.colour, alpha=0.08, lw=0, zorder=0.9)
    axes.axhline(line.centre[-1], color=look.colour, ls=look.line, lw=1, label=label)


def _draw_lines(
    axes: Axes, data: FigureData, lines: Mapping[str, Line], small: bool = False, apart: bool = True
) -> None:
    """With `apart`, bars at one step stand side by side, so that none hides another."""
    stats, palette = data.stats, data.styles
    trained = [name for name in lines if not stats.arms[name].baseline]
    bars, count = _as_bars(stats), len(trained)
    last = max((lines[name].x[-1] for name in trained), default=0) or 1
    shifts = marks.jitter(count or 1, apart * last * min(0.06, 0.012 * count))
    for place, name in enumerate(trained):
        line, look = lines[name], palette[name]
        for part in _unbroken(line.x):
            x, ends = line.x[part], None if line.ends is None else line.ends[:, part]
            first, spacing = marks.staggered(place, count, len(x), 3 if small or bars else 6)
            if len(line.x) == 1:
                x = x + 4 * shifts[place]
            if ends is not None and (bars or len(x) == 1):
                at = x[first::spacing] + (shifts[place] if len(line.x) > 1 and spacing < 3 else 0)
                axes.vlines(at, *ends[:, first::spacing], color=look.colour, lw=0.7, alpha=0.7)
            elif ends is not None:  # Every band lies under every line.
                axes.fill_between(x, *ends, color=look.colour, alpha=band_alpha(count), lw=0)
            if stats.presentation.band == "seeds":
                faint: dict[str, Any] = {
                    "lw": 0.4,
                    "alpha": 0.4,
                    "marker": "." if len(x) == 1 else "",
                }
                axes.plot(x, line.seeds[:, part].T, color=look.colour, **faint)
            (drawn,) = axes.plot(x, line.centre[part], zorder=3, **marks.marker_options(look))
            drawn.set(markevery=(first, spacing), label="" if part.start else data.label(name))
            if small or bars:
                drawn.set(lw=0.75 * drawn.get_linewidth(), ms=0.85 * drawn.get_markersize())
    for name in (name for name in lines if name not in trained):
        draw_level(axes, lines[name], palette[name], data.label(name))
    shown = (values for line in lines.values() for values in (line.seeds.ravel(), line.centre))
    keep_in_view(axes, "y", np.concatenate([[], *shown]).tolist())


def _unbroken(steps: Sequence[float]) -> list[slice]:
    """No line spans the steps after an arm's first run ended."""
    *earlier, last = [b - a for a, b in pairwise(steps)] or [0]
    even = len(earlier) > 1 and max(earlier) <= 3 * min(earlier)
    if even and last > 2 * max(earlier):
        return [slice(len(steps) - 1), slice(len(steps) - 1, None)]
    return [slice(None)]


def _over_steps(
    axes: Axes, data: FigureData, curves: Mapping[str, LearningCurve], ticks: int
) -> str:
    """Returns the label of the x axis."""
    lines = {name: Line.of(curve, data.stats.presentation.band) for name, curve in curves.items()}
    _draw_lines(axes, data, lines, small=ticks < 5)
    marks.step_axis(axes, ticks)
    steps = [curve.steps for name, curve in curves.items() if not data.stats.arms[name].baseline]
    if any(len(own) > 1 for own in steps):
        return "Training steps"
    ends = sorted({own[-1] for own in steps} - {0})
    axes.set(xticks=ends, xlim=(0, 1.25 * ends[-1]) if ends else (-0.25, 0.25))
    return "Training steps" if ends else "Final score"


def _metric_curves(stats: Stats, metric: str) -> dict[str, LearningCurve]:
    arms = included_arms(stats)
    if metric == stats.metric:
        return {name: arm.curve for name, arm in arms.items()}
    return {name: arm.metrics[metric].curve for name, arm in arms.items() if metric in arm.metrics}


def _efficiency(data: FigureData, canvas: Canvas, metric: str | None = None) -> None:
    stats, axes = data.stats, canvas.axes()
    if not (curves := _metric_curves(stats, metric or stats.metric)):
        marks.explain_empty(axes, "No arm has it")
    x = _over_steps(axes, data, curves, 5)
    if any(len({task.step for task in stats.arms[name].tasks.values()}) > 1 for name in curves):
        x += ", mean over tasks"
    canvas.name_axes(x, centre_title(stats, metric))
    canvas.legend(data.legend(curves))


@score_figure("The score in the course of training.", _curve_notes)
def sample_efficiency(data: FigureData, canvas: Canvas) -> None:
    _efficiency(data, canvas)


def _raw_notes(stats: Stats) -> Iterator[str]:
    yield from _curve_notes(stats)
    if len(stats.pooled_tasks) > 1:
        yield "The tasks' raw values are pooled."


def metric_curve(metric: str) -> Figure:
    """`sample_efficiency` on another metric than the plan's."""

    def notes(stats: Stats) -> Iterator[str]:
        yield f"{metric_title(stats, metric)} in the course of training."
        yield from _raw_notes(stats)

    return ScoreFigure("", partial(_efficiency, metric=metric), notes)


def _further_metrics(stats: Stats) -> list[str]:
    return [name for name in stats.metrics if name != stats.metric and _metric_curves(stats, name)]


@score_figure(
    "Every further metric in the course of training.",
    lambda stats: [*_raw_notes(stats), *first_panels(len(_further_metrics(stats)), "metrics")],
)
def metric_curves(data: FigureData, canvas: Canvas) -> None:
    stats, metrics = data.stats, _further_metrics(data.stats)[:MAX_PANELS] or [data.stats.metric]
    panels = canvas.panels([stats.metrics[name].label for name in metrics])
    for axes, metric in zip(panels, metrics, strict=True):
        x = _over_steps(axes, data, _metric_curves(stats, metric), 3)
    canvas.name_axes(x)
    canvas.legend(data.legend(data.arms))


@score_figure(
    "The raw score on each task in the course of training.",
    lambda stats: [*_curve_notes(stats, pooled=False), *first_panels(len(stats.tasks), "tasks")],
)
def task_curves(data: FigureData, canvas: Canvas) -> None:
    stats, arms = data.stats, included_arms(data.stats)
    tasks = stats.tasks[:MAX_PANELS]
    for axes, task in zip(canvas.panels(list(map(stats.task_label, tasks))), tasks, strict=True):
        x = _over_steps(axes, data, {name: arm.tasks[task].curve for name, arm in arms.items()}, 3)
    canvas.name_axes(x, titled(stats.raw_label, stats))
    canvas.legend(data.legend(arms))


@dataclass(frozen=True)
class TrainingTime(Figure):
    caption = (
        "The score against the wall time of training, which leaves out start-up and evaluation. "
        "Runs that shared a job share its time."
    )
    category = "Scores"
    inputs = ("seconds",)

    @property
    def survivors_only(self) -> bool:
        return False

    def notes(self, stats: Stats) -> Iterator[str]:
        yield "Each time is a mean over an arm's runs, and depends on the machine and its load."
        yield from _curve_notes(stats)
        if any(arm.source == "self_reported" for arm in stats.arms.values()):
            yield "A script whose log appears only as it ends is timed with its start-up."

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        stats, axes, lines = data.stats, canvas.axes(), {}
        longest = max((seconds[-1] for seconds in data.seconds.values()), default=0)
        units = (("hours", 3600), ("minutes", 60), ("seconds", 1))
        unit, size = next((it for it in units if longest >= 3 * it[1]), units[-1])
        for name, arm in included_arms(stats).items():
            line = Line.of(arm.curve, stats.presentation.band)
            if arm.baseline or name in data.seconds:
                lines[name] = line._replace(x=np.divide(data.seconds.get(name, line.x), size))
        _draw_lines(axes, data, lines, apart=False)
        if untimed := [data.label(name) for name in data.arms if name not in lines]:
            note = marks.wrap(f"No time is known for {abridged(untimed, 4, ', ')}", canvas.letters)
            axes.set_title(note, size="small", style="italic")
        axes.set_xlim(left=0)
        canvas.name_axes(f"Training time ({unit})", centre_title(stats))
        canvas.legend(data.legend(lines))
