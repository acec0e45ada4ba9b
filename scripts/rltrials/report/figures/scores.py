"""The figures of final scores that Agarwal et al. (2021) recommend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rltrials.analysis.sentences import percent
from rltrials.api.figures import marks
from rltrials.api.figures.base import FigureData
from rltrials.api.figures.canvas import Canvas
from rltrials.api.figures.palette import ArmStyle
from rltrials.report.figures.curves import MAX_BANDS, band_alpha
from rltrials.report.figures.score_figure import (
    final_scores,
    included_arms,
    interval_words,
    keep_in_view,
    sample_size,
    score_figure,
)
from rltrials.report.text.wording import gap_note, metric_title, scope
from rltrials.storage.stats import Comparison, Stats
from rltrials.words import span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PAIRS = 21
"""The pairs of seven arms. More are shown as a matrix."""


def _estimate_notes(stats: Stats) -> Iterator[str]:
    yield f"Each arm has {sample_size(stats)}, and bars are {interval_words(stats)}."


def _dot_notes(stats: Stats) -> Iterator[str]:
    yield from _estimate_notes(stats)
    yield "Each dot is one seed" + ("'s IQM over the tasks." if stats.pooled_tasks[1:] else ".")


@score_figure("Interquartile mean (IQM) of the final scores.", _dot_notes)
def aggregate_iqm(data: FigureData, canvas: Canvas) -> None:
    arms, palette = included_arms(data.stats), data.styles
    axes = canvas.rows(_row_labels(data))
    for row, (name, arm) in enumerate(arms.items()):
        _interval_row(axes, row, arm.iqm, arm.iqm_ci, final_scores(arm), palette[name])
    keep_in_view(axes, "x", [score for arm in arms.values() for score in final_scores(arm)])
    canvas.name_axes(metric_title(data.stats, form="{}, IQM"))


@score_figure("Each model's mean score. Bars are 95% intervals over questions.", lambda _: ())
def mean_scores(data: FigureData, canvas: Canvas) -> None:
    axes = canvas.rows(_row_labels(data))
    for row, (name, arm) in enumerate(included_arms(data.stats).items()):
        _interval_row(axes, row, arm.mean, arm.mean_ci, [], data.styles[name])
    canvas.name_axes(metric_title(data.stats, form="{}, mean"))


@score_figure(
    "Aggregates of the final scores.",
    lambda stats: filter(None, [*_estimate_notes(stats), gap_note(stats)]),
)
def aggregates(data: FigureData, canvas: Canvas) -> None:
    titles = {"median": "Median", "iqm": "IQM", "mean": "Mean"}
    if len(data.stats.pooled_tasks) == 1:  # That of one task's mean is the mean.
        del titles["median"]
    if data.stats.falls_short:
        titles["optimality_gap"] = "Optimality gap"
    panels = canvas.row_panels(list(titles.values()), _row_labels(data), 0.17)
    palette = data.styles
    for axes, key in zip(panels, titles, strict=True):
        for row, (name, arm) in enumerate(included_arms(data.stats).items()):
            value, ends = getattr(arm, key), getattr(arm, f"{key}_ci")
            _interval_row(axes, row, value, ends, [], palette[name])
    canvas.name_axes(metric_title(data.stats))


def _row_labels(data: FigureData) -> list[str]:
    """With what sets an arm's runs apart from the others'."""
    arms, labels = included_arms(data.stats), []
    unequal = len({span(arm.seed_counts) for arm in arms.values() if not arm.constant}) > 1
    for name, arm in arms.items():
        notes = [f"n = {span(arm.seed_counts)}"] if unequal and not arm.constant else []
        if arm.failed:
            notes.append(f"{arm.failed_runs} failed")
        if arm.unstable:
            notes.append("unstable")
        labels.append(f"{data.label(name)} ({', '.join(notes)})" if notes else data.label(name))
    return labels


def _interval_row(
    axes: Axes,
    row: int,
    value: float,
    ends: Sequence[float] | None,
    seeds: Sequence[float],
    look: ArmStyle,
) -> None:
    """A bar for the interval, a stroke for the estimate and a dot for each seed."""
    low, high = ends or (value, value)
    depth = 0.3 if seeds else 0.7
    axes.fill_betweenx([row - 0.3, row + 0.3], low, high, color=look.colour, alpha=depth, lw=0)
    marks.seed_dots(axes, seeds, row + marks.jitter(len(seeds), 0.5), look)
    axes.plot([value] * 2, [row - 0.36, row + 0.36], color="#222222", lw=1, solid_capstyle="butt")


def _has_bands(stats: Stats) -> bool:
    """A share of a few runs has so wide an interval that three such bands fill the axes."""
    arms = [arm for arm in included_arms(stats).values() if not arm.constant]
    most = MAX_BANDS if all(arm.runs >= 20 for arm in arms) else 2
    return stats.presentation.band not in ("seeds", "none") and len(arms) <= most


def _profile_notes(stats: Stats) -> Iterator[str]:
    yield f"Each arm has {sample_size(stats)}."
    if _has_bands(stats):
        yield "Bands are pointwise 95% Clopper-Pearson intervals."
    else:
        yield "No intervals are drawn."


@score_figure(
    "Performance profiles: the share of runs whose final score is better than each threshold.",
    _profile_notes,
)
def performance_profiles(data: FigureData, canvas: Canvas) -> None:
    stats, palette, axes = data.stats, data.styles, canvas.axes()
    arms, thresholds = included_arms(stats), np.array(stats.profile_thresholds)
    lower = stats.metrics[stats.metric].lower_is_better
    side: Literal["pre", "post"] = "pre" if lower else "post"
    for place, (name, arm) in enumerate(arms.items()):
        look, profile = palette[name], arm.profile
        if _has_bands(stats) and not arm.constant:
            band: dict[str, Any] = {"color": look.colour, "alpha": band_alpha(len(arms)), "lw": 0}
            axes.fill_between(thresholds, profile.low, profile.high, step=side, **band)
        # Markers stand where the line falls, since all lines meet at the top and the bottom.
        falls = np.flatnonzero(np.diff(profile.share)) + (not lower)
        first, spacing = marks.staggered(place, len(arms), len(falls), 3)
        marked = {"markevery": falls[first::spacing].tolist(), **marks.marker_options(look)}
        axes.step(
            thresholds, profile.share, where=side, ls=look.line, label=data.label(name), **marked
        )
    axes.set(xlim=_profile_limits(stats), ylim=(-0.03, 1.03), yticks=[0, 0.25, 0.5, 0.75, 1])
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 2.5, 5, 10])
    x = metric_title(stats, form="{} threshold")
    canvas.name_axes(x, f"Share of runs {'below' if lower else 'above'} threshold")
    canvas.legend(data.legend(arms))


def _profile_limits(stats: Stats) -> tuple[float, float]:
    """Without a long tail, such as one game on which every arm is far above the human score."""
    thresholds = np.array(stats.profile_thresholds)
    shares = np.array([arm.profile.share for arm in included_arms(stats).values()])
    busy = thresholds[(shares.max(axis=0) > 0.1) & (shares.min(axis=0) < 0.9)]
    reach = np.ptp(busy) / 2 if len(busy) > 20 else np.inf
    return max(thresholds[0], min(busy, default=0) - reach), min(
        thresholds[-1], max(busy, default=0) + reach
    )


def _pairs(stats: Stats) -> list[Comparison]:
    """Each once, and those that no hypothesis names in the plan's order."""
    found = {
        _measure(entry): entry
        for entry in stats.comparisons
        if entry.probability_of_improvement is not None and not entry.excluded
    }
    # A test of ranks has the interval that agrees with its verdict.
    found |= {_measure(entry): entry for entry in stats.comparisons if _on_ranks(entry)}
    places = {name: place for place, name in enumerate(stats.arms)}
    return sorted(
        found.values(), key=lambda it: () if it.id else sorted([places[it.a], places[it.b]])
    )


def _measure(entry: Comparison) -> tuple[str, ...]:
    return entry.a, entry.b, entry.metric, entry.score, *entry.tasks


def _on_ranks(entry: Comparison) -> bool:
    return entry.tested and entry.difference_of == "iqm" and not entry.step_ratio


def _is_matrix(stats: Stats) -> bool:
    return len(pairs := _pairs(stats)) > MAX_PAIRS and not any(entry.id for entry in pairs)


def _improvement_notes(stats: Stats) -> Iterator[str]:
    if _is_matrix(stats):
        yield "The first arm is a cell's row. No intervals are drawn."
        return
    levels = [it.effect.level if it.effect and _on_ranks(it) else 0.95 for it in _pairs(stats)]
    ends = dict.fromkeys(percent(end(levels, default=0.95)) for end in (min, max))
    yield f"Bars are {' to '.join(ends)} intervals, and each dot is one seed of the first arm."
    if stats.analysis.improvement > 0.5:
        yield "A win needs a test over seeds, and must also pass the right-hand dashed line."


@score_figure(
    "The probability that a run of the first arm ends better than a run of the second.",
    _improvement_notes,
)
def probability_of_improvement(data: FigureData, canvas: Canvas) -> None:
    stats, pairs, palette = data.stats, _pairs(data.stats), data.styles
    if _is_matrix(stats):
        return _matrix(data, canvas, pairs)
    axes = canvas.rows([_pair_label(entry, stats) for entry in pairs])
    threshold = stats.analysis.improvement
    axes.axvline(0.5, color="#444444", lw=0.6)
    for end in (1 - threshold, threshold) if threshold > 0.5 else ():
        axes.axvline(end, color="#444444", lw=0.6, ls="--")
    for row, entry in enumerate(pairs):
        value, ends = entry.probability_of_improvement or 0, entry.probability_of_improvement_ci
        _interval_row(axes, row, value, ends, entry.improvement_by_seed, palette[entry.a])
    if not pairs:
        marks.explain_empty(axes, "No two arms to compare")
    axes.set_xlim(-0.04, 1.04)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    return canvas.name_axes("Probability of improvement")


def _pair_label(entry: Comparison, stats: Stats) -> str:
    metric = stats.metrics[entry.metric].label if entry.metric != stats.metric else ""
    measure = ", ".join(filter(None, [metric, scope(entry, stats)]))
    pair = f"{stats.label(entry.a)} vs {stats.label(entry.b)}"
    return f"{pair} ({measure})" if measure else pair


def _matrix(data: FigureData, canvas: Canvas, pairs: Sequence[Comparison]) -> None:
    """The columns have the numbers of the rows, since names would have to stand upright."""
    arms = {name: place for place, name in enumerate(data.arms)}
    count, cells = len(arms), np.full((len(arms), len(arms)), np.nan)
    for entry in pairs:
        a, b, value = arms[entry.a], arms[entry.b], entry.probability_of_improvement or 0
        cells[a, b], cells[b, a] = value, 1 - value
    axes = canvas.rows(
        [
            f"{data.label(name)}\N{NO-BREAK SPACE}\N{MIDDLE DOT}\N{NO-BREAK SPACE}{n + 1}"
            for name, n in arms.items()
        ],
        0.15,
    )
    edges = np.arange(count + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, cells, cmap="RdBu", vmin=-0.2, vmax=1.2)
    mesh.set_rasterized(count > 30)
    ticks = range(0, count, 1 + 4 * count // canvas.letters)
    axes.set_xticks(ticks, [str(tick + 1) for tick in ticks])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    if canvas.letters < 4 * count + 10:
        scale = axes.figure.colorbar(mesh, ax=axes, aspect=30, pad=0.02)
        scale.ax.set(ylim=(0, 1), ylabel="Probability of improvement")
        scale.ax.spines[:].set_visible(False)
        return canvas.name_axes("Second arm")
    for (row, column), value in np.ndenumerate(cells):
        if not np.isnan(value):
            ink, text = "white" if abs(value - 0.5) > 0.42 else "black", f"{100 * value:.0f}"
            axes.text(column, row, text, ha="center", va="center", color=ink, size="x-small")
    return canvas.name_axes("Probability of improvement (%)")
