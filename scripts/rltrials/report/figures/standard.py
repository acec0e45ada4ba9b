"""The figures of every study: four that Agarwal et al. (2021) recommend, and two paired ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rltrials.api.figures import style
from rltrials.api.figures.base import Figure, FigureData
from rltrials.api.figures.palette import arm_styles
from rltrials.storage.stats import ArmStats, PairedComparison, Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot

MAX_COLUMNS = 3
STANDARD_FIGURES: dict[str, StandardFigure] = {}
"""By file name, in the report's order."""


@dataclass(frozen=True)
class StandardFigure(Figure):
    caption: str
    plot: Callable[[Stats], Plot]
    paired: bool
    """Whether it sets arms beside a baseline, and so needs one."""

    category = "Scores"

    def draw(self, data: FigureData) -> Plot:
        return self.plot(data.stats)

    @property
    def survivors_only(self) -> bool:
        return self.paired


def standard_figure(
    caption: str, paired: bool = False
) -> Callable[[Callable[[Stats], Plot]], None]:
    """Give every study a figure, whose files are named after the decorated function."""

    def register(plot: Callable[[Stats], Plot]) -> None:
        STANDARD_FIGURES[plot.__name__] = StandardFigure(caption, plot, paired)

    return register


@standard_figure(
    "Interquartile mean (IQM) of the final scores, with its 95% bootstrap interval. "
    "Each dot is one seed (with several tasks, its IQM over them)."
)
def aggregate_iqm(stats: Stats) -> Plot:
    arms, palette = style.included_arms(stats), arm_styles(stats.arms, stats.baselines)
    labels = []
    for name, arm in arms.items():
        count = "constant" if arm.constant else f"n = {arm.n}"
        marks = f", {len(arm.failed)} failed" * bool(arm.failed) + ", unstable" * arm.unstable
        labels.append(f"{style.wrap(name, 20)}\n{style.wrap(f'({count}{marks})', 20)}")
    figure, axes = style.labelled_rows(labels)
    for row, (name, arm) in enumerate(arms.items()):
        seeds = _final_scores(arm)
        style.interval_row(axes, row, arm.iqm, arm.iqm_ci, seeds, palette[name])
    style.keep_scores_in_view(axes, "x", [s for arm in arms.values() for s in _final_scores(arm)])
    axes.set_xlabel(style.metric_label(stats, "{}, IQM"))
    return figure


@standard_figure(
    "The share of runs whose final score is better than each threshold, with pointwise 95% "
    "Clopper-Pearson bands. Each dot below the curves is one seed."
)
def performance_profiles(stats: Stats) -> Plot:
    arms, palette = style.included_arms(stats), arm_styles(stats.arms, stats.baselines)
    lower = stats.metrics[stats.metric].lower_is_better
    thresholds = stats.profile_thresholds
    rug = max(0.035, 0.1 / len(arms))
    figure = style.new_figure(2.3 + 1.4 * rug * len(arms))
    axes = figure.subplots()
    for row, (name, arm) in enumerate(arms.items()):
        colour, _, line = palette[name]
        profile = arm.profile
        axes.fill_between(
            thresholds,
            profile.low,
            profile.high,
            step="pre" if lower else "post",
            color=colour,
            alpha=min(0.15, 0.6 / len(arms)),
            lw=0,
        )
        axes.step(thresholds, profile.share, where="pre" if lower else "post", c=colour, ls=line)
        seeds = _final_scores(arm)
        style.seed_dots(axes, seeds, [-0.06 - rug * row] * len(seeds), palette[name])
    axes.set_xlim(thresholds[0], thresholds[-1])
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y")
    axes.set_xlabel(style.metric_label(stats, "{} threshold", 46))
    axes.set_ylabel(f"Share of runs {'below' if lower else 'above'} threshold")
    style.add_legend(figure, palette, arms)
    return figure


@standard_figure(
    "The chance that a run of the first arm ends better than a run of the second, with its 95% "
    "interval. Each dot is one seed of the first arm. A win needs a test over seeds, and must also "
    "pass the right-hand dashed line if the study has such a threshold."
)
def probability_of_improvement(stats: Stats) -> Plot:
    palette = arm_styles(stats.arms, stats.baselines)
    pairs = {
        (entry.a, entry.b, entry.metric): entry
        for entry in stats.comparisons
        if entry.iqm and not entry.excluded
    }
    labels = []
    for a, b, metric in pairs:
        parts = [a, f"vs {b}"]
        if metric != stats.metric:
            parts.append(f"({stats.metrics[metric].label})")
        joined = " ".join(parts)
        labels.append(joined if len(joined) <= 22 else "\n".join(style.wrap(p, 22) for p in parts))
    figure, axes = style.labelled_rows(labels, 0.3 if len(pairs) <= 15 else 0.18)
    threshold = stats.analysis.improvement
    axes.axvline(0.5, color="#444444", lw=0.6)
    for end in (1 - threshold, threshold) if threshold > 0.5 else ():
        axes.axvline(end, color="#444444", lw=0.6, ls="--")
    for row, entry in enumerate(pairs.values()):
        style.interval_row(
            axes,
            row,
            entry.probability_of_improvement or 0,
            entry.probability_of_improvement_ci,
            entry.improvement_by_seed,
            palette[entry.a],
        )
    if not pairs:
        style.explain_empty(axes, "No two arms to compare")
    axes.set_xlim(-0.04, 1.04)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    axes.set_xlabel("Probability of improvement")
    return figure


@standard_figure(
    "IQM of the score in the course of training, with pointwise 95% bootstrap bands. Each faint "
    "line is one seed. Baselines are level lines."
)
def sample_efficiency(stats: Stats) -> Plot:
    arms, palette = style.included_arms(stats), arm_styles(stats.arms, stats.baselines)
    figure = style.new_figure(2.4)
    axes = figure.subplots()
    band = min(0.18, 0.7 / len(arms))
    last = max(arm.step for arm in arms.values())
    # Lone snapshots at one step would hide each other, so they stand side by side.
    lone = [name for name, arm in arms.items() if not arm.baseline and _is_lone(arm)]
    offsets = dict(zip(lone, style.jitter(len(lone), min(0.4, 0.05 * len(lone))), strict=True))
    for name, arm in arms.items():
        colour, _, line = palette[name]
        if arm.baseline:
            axes.axhspan(*arm.iqm_ci or [arm.iqm] * 2, color=colour, alpha=band, lw=0)
            for score in _final_scores(arm):
                axes.axhline(score, color=colour, lw=0.4, alpha=0.3)
            axes.axhline(arm.iqm, color=colour, ls=line, lw=1.1)
            # Staggered, so that baselines at one level all show.
            across = 0.05 + 0.6 * [*arms].index(name) / len(arms)
            level = axes.get_yaxis_transform()
            axes.plot(
                across, arm.iqm, transform=level, zorder=3, **style.marker_options(palette[name])
            )
        elif name in lone:
            step = arm.step + offsets[name] * (last or 1)
            ends = arm.iqm_ci or [arm.iqm] * 2
            axes.plot([step] * 2, ends, c=colour, lw=6, alpha=0.25, solid_capstyle="butt")
            style.seed_dots(axes, [step] * arm.n, _final_scores(arm), palette[name])
            axes.plot(step, arm.iqm, marker="_", ms=8, mew=1.4, color=colour)
        else:
            style.learning_curve(axes, arm.curve, palette[name], band, markers=12, zorder=3)
    style.step_axis(axes)
    drawn = [s for arm in arms.values() for scores in arm.curve.seeds.values() for s in scores]
    style.keep_scores_in_view(axes, "y", drawn)
    if all(_is_lone(arm) for arm in arms.values()):
        axes.set_xticks(sorted({arms[name].step for name in lone} if last else []))
        axes.set_xlim((0, 1.25 * last) if last else (-0.25, 0.25))
        axes.set_xlabel("Training steps (one snapshot)" if last else "Final score (no steps given)")
    else:
        axes.set_xlim(left=0)
        if any(len({task.step for task in arm.tasks.values()}) > 1 for arm in arms.values()):
            axes.set_xlabel("Training steps, mean over tasks")
    axes.set_ylabel(style.metric_label(stats, "{}, IQM", 30))
    style.add_legend(figure, palette, arms)
    return figure


@standard_figure(
    "The baseline and each arm on the same episodes. Each faint line is one episode, averaged over"
    " seeds; the heavy line joins the means, and each dot is one seed's mean.",
    paired=True,
)
def before_after(stats: Stats) -> Plot:
    from matplotlib.collections import LineCollection

    palette = arm_styles(stats.arms, stats.baselines)
    figure, panels = _panels(stats, style.metric_label(stats, width=28))
    for axes, entry in panels:
        arm, baseline = entry.arm, entry.baseline
        colour = palette[arm].colour
        lines = [[(0, a), (1, b)] for a, b in zip(entry.before, entry.after, strict=True)]
        faint = min(0.4, max(0.03, 12 / len(lines)))
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.5, alpha=faint))
        axes.plot([0, 1], [np.mean(entry.before), np.mean(entry.after)], c=colour, lw=2)
        for position, name in ((-0.2, baseline), (1.2, arm)):
            failed = set(map(str, stats.arms[name].failed))
            seeds = [s for seed, s in stats.arms[name].scores.items() if seed not in failed]
            style.seed_dots(axes, position + style.jitter(len(seeds), 0.26), seeds, palette[name])
        axes.set_xlim(-0.42, 1.42)
        axes.set_xticks([0, 1], ["baseline", "trained"], fontsize=6.5)
    figure.supxlabel(style.wrap(f"Same episodes; baseline: {stats.paired_baseline}", 48), size=8)
    return figure


@standard_figure(
    "Each arm's score minus the baseline's on the same episode, sorted. Bars are averages over "
    "seeds, dots are single seeds, and the dashed line is the mean difference.",
    paired=True,
)
def sorted_differences(stats: Stats) -> Plot:
    palette = arm_styles(stats.arms, stats.baselines)
    label = style.metric_label(stats, "{} minus baseline", 28)
    figure, panels = _panels(stats, label)
    for axes, entry in panels:
        colour = palette[entry.arm].colour
        differences = np.subtract(entry.after, entry.before)
        order = np.argsort(differences, kind="stable")
        ranks = np.arange(1, len(order) + 1)
        if len(order) <= 60:
            axes.bar(ranks, differences[order], color=colour, alpha=0.55, lw=0)
        else:  # Bars this thin would shimmer.
            edges = np.arange(len(order) + 1) + 0.5
            axes.stairs(differences[order], edges, fill=True, color=colour, alpha=0.55)
        seeds = (np.reshape(entry.after_by_seed, (-1, len(order))) - entry.before)[:, order]
        axes.plot(
            np.tile(ranks, len(seeds)),
            seeds.ravel(),
            ".",
            ms=3.5 if seeds.size < 200 else 2,
            mew=0,
            color=colour,
            alpha=0.7 if seeds.size < 1000 else 0.25,
            rasterized=seeds.size > 5000,
        )
        axes.use_sticky_edges = False
        axes.axhline(0, color="black", lw=0.6)
        axes.axhline(entry.mean_difference, color="black", lw=0.8, ls="--")
        axes.set_xticks(sorted({1, len(order)}))
    if panels and np.ptp(panels[0][0].get_ylim()) < 1e-12:  # All are zero, but for rounding.
        panels[0][0].set_ylim(-0.05, 0.05)
    text = f"Episodes, sorted; baseline: {stats.paired_baseline}"
    figure.supxlabel(style.wrap(text, 48), size=8)
    return figure


def _final_scores(arm: ArmStats) -> list[float]:
    """Each seed's IQM over tasks."""
    return [scores[-1] for scores in arm.curve.seeds.values()]


def _is_lone(arm: ArmStats) -> bool:
    return len(arm.curve.steps) == 1


def _panels(stats: Stats, label: str) -> tuple[Plot, list[tuple[Axes, PairedComparison]]]:
    """A titled panel for each arm that has a paired comparison, all on one scale."""
    entries = [entry for entry in stats.paired if entry.baseline == stats.paired_baseline]
    rows = max(1, math.ceil(len(entries) / MAX_COLUMNS))
    columns = max(1, math.ceil(len(entries) / rows))
    titles = [style.wrap(entry.arm, 40 // columns) for entry in entries]
    lines = [title.count("\n") for title in titles]
    wrapped = sum(max(lines[start : start + columns]) for start in range(0, len(lines), columns))
    figure = style.new_figure(1.1 + 1.2 * rows + 0.14 * wrapped)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
        axes.grid(axis="y")
    for axes in grid[len(entries) :]:
        axes.set_axis_off()
    if not entries:
        style.explain_empty(grid[0], "No arm can be paired with a baseline")
    figure.supylabel(label, size=8, multialignment="center")
    return figure, list(zip(grid, entries, strict=False))
