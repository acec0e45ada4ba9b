"""The figures that an environment or a learner declares for itself."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rltrials.figures import style
from rltrials.figures.kinds import CurveFigure, MetricsFigure
from rltrials.figures.palette import looks
from rltrials.storage.stats import Stats

Curves = Mapping[str, Mapping[int, Sequence[Mapping[str, float]]]]
MAX_POINTS = 400
MAX_INCHES = 6
TREND_SHARE = 0.1
"""The width of the trend's moving window, as a share of training."""


def curve_figure(stats: Stats, own: CurveFigure, curves: Curves) -> Figure:
    figure = style.column(2.4)
    axes = figure.subplots()
    palette, drawn = looks(stats.arms, stats.baselines), []
    for name in style.shown(stats):
        runs = [_points(rows, own.column) for _, rows in sorted(curves.get(name, {}).items())]
        runs = [run for run in runs if len(run)]
        if not runs:
            continue
        drawn.append(name)
        colour, marker, _ = palette[name]
        for run in runs:
            dot = "." if len(run) == 1 else ""
            axes.plot(run.index, run, color=colour, lw=0.4, alpha=0.3, marker=dot)
        trend = _trend(runs)
        spacing = 1 + len(trend) // 8
        every = (len(drawn) % spacing, spacing)  # Staggered, so that arms on one line all show.
        axes.plot(trend.index, trend, color=colour, marker=marker, markevery=every, zorder=3)
    if not drawn:
        style.say(axes, f"No run recorded {own.column}")
    style.step_axis(axes)
    axes.set_xlim(left=0)
    axes.set_ylabel(style.wrap(own.label, 30))
    style.add_legend(figure, palette, drawn)
    return figure


def _points(rows: Sequence[Mapping[str, float]], column: str) -> pd.Series:
    """One run's values by step, averaged in blocks where there are too many to see."""
    pairs = [(row["step"], row[column]) for row in rows if row.get(column) is not None]
    frame = pd.DataFrame(pairs, columns=["step", "value"], dtype=float)
    frame = frame[np.isfinite(frame.value)].sort_values("step", kind="stable")
    block = max(1, math.ceil(len(frame) / MAX_POINTS))
    return frame.groupby(np.arange(len(frame)) // block).mean().groupby("step").value.mean()


def _trend(runs: list[pd.Series]) -> pd.Series:
    """A moving mean over seeds. A run counts only between its own first and last step."""
    steps = np.unique(np.concatenate([run.index for run in runs]))
    if len(steps) > MAX_POINTS:
        steps = np.linspace(steps[0], steps[-1], MAX_POINTS)
    aligned = [np.interp(steps, run.index, run, left=np.nan, right=np.nan) for run in runs]
    mean = pd.DataFrame(aligned, columns=steps).mean()
    # The window narrows toward the ends: a one-sided one would lift the start of a rising curve.
    widest, last = int(len(steps) * TREND_SHARE / 2), len(steps) - 1
    halves = [min(widest, place, last - place) for place in range(len(steps))]
    trend = [mean.iloc[place - half : place + half + 1].mean() for place, half in enumerate(halves)]
    return pd.Series(trend, index=mean.index)


def metrics_figure(stats: Stats, own: MetricsFigure, scores: Path) -> Figure:
    """A row for each metric, with a bar for each arm's mean and a dot for each seed."""
    arms, palette = style.shown(stats), looks(stats.arms, stats.baselines)
    metrics = [metric for metric in own.metrics if metric in stats.metrics]  # Of every arm.
    frame = pd.read_csv(scores, dtype=str, keep_default_na=False)
    steps = frame.step.astype(int)
    final = frame[steps == steps.groupby(frame.arm).transform("max")]
    numbers = final[metrics].replace("", "nan").astype(float)
    means = numbers.groupby([final.arm, final.seed]).mean()
    labels = [style.wrap(stats.metrics[metric].label, 20) for metric in metrics]
    row_inches = min(0.1 + 0.09 * len(arms), max(MAX_INCHES / max(len(labels), 1), 0.3))
    figure, axes = style.labelled_rows(labels, row_inches)
    height = 0.8 / len(arms)
    for name, offset in zip(arms, style.spread(len(arms), 0.8), strict=True):
        for row, metric in enumerate(metrics):
            values = means.loc[name, metric].dropna()
            if len(values):
                y = row + offset
                axes.barh(y, values.mean(), 0.9 * height, color=palette[name].colour, alpha=0.35)
                style.seed_dots(
                    axes, values, y + style.spread(len(values), height / 2), palette[name]
                )
    axes.use_sticky_edges = False
    axes.set_xlabel(style.wrap(own.label, 34))
    style.add_legend(figure, palette, arms)
    return figure
