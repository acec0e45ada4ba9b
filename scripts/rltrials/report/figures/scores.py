"""The figures of scores: those that Agarwal et al. (2021) recommend, and by task and factor."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rltrials.api.figures import style
from rltrials.api.figures.base import Figure, FigureData
from rltrials.api.figures.palette import ArmStyle, arm_styles
from rltrials.storage.stats import ArmStats, LearningCurve, Stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot

Palette = Mapping[str, ArmStyle]


@dataclass(frozen=True)
class ScoreFigure(Figure):
    """It is drawn from the statistics alone."""

    caption: str
    plot: Callable[[Stats, Palette], Plot]
    paired: bool
    """Whether it sets arms beside a baseline on the same episodes."""

    category = "Scores"

    def draw(self, data: FigureData) -> Plot:
        return self.plot(data.stats, arm_styles(data.stats.arms, data.stats.baselines))

    @property
    def survivors_only(self) -> bool:
        return self.paired


def score_figure(
    caption: str, paired: bool = False
) -> Callable[[Callable[[Stats, Palette], Plot]], ScoreFigure]:
    return lambda plot: ScoreFigure(caption, plot, paired)


@score_figure(
    "Interquartile mean (IQM) of the final scores, with its 95% bootstrap interval. "
    "Each dot is one seed (with several tasks, its IQM over them)."
)
def aggregate_iqm(stats: Stats, palette: Palette) -> Plot:
    arms = style.included_arms(stats)
    labels = []
    for name, arm in arms.items():
        marks = ["constant" if arm.constant else f"n = {arm.n}"]
        if arm.failed:
            marks.append(f"{len(arm.failed)} failed")
        if arm.unstable:
            marks.append("unstable")
        labels.append("\n".join(style.wrap(line, 20) for line in (name, f"({', '.join(marks)})")))
    figure, axes = style.labelled_rows(labels)
    for row, (name, arm) in enumerate(arms.items()):
        seeds = _final_scores(arm)
        style.interval_row(axes, row, arm.iqm, arm.iqm_ci, seeds, palette[name])
    style.keep_scores_in_view(axes, "x", [s for arm in arms.values() for s in _final_scores(arm)])
    axes.set_xlabel(style.metric_label(stats, "{}, IQM"))
    return figure


@score_figure(
    "The share of runs whose final score is better than each threshold, with pointwise 95% "
    "Clopper-Pearson bands. Each dot below the curves is one seed."
)
def performance_profiles(stats: Stats, palette: Palette) -> Plot:
    arms = style.included_arms(stats)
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


@score_figure(
    "The chance that a run of the first arm ends better than a run of the second, with its 95% "
    "interval. Each dot is one seed of the first arm. A win needs a test over seeds, and must also "
    "pass the right-hand dashed line if the study has such a threshold."
)
def probability_of_improvement(stats: Stats, palette: Palette) -> Plot:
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


@score_figure(
    "IQM of the score in the course of training, with pointwise 95% bootstrap bands. Each faint "
    "line is one seed. Baselines are level lines."
)
def sample_efficiency(stats: Stats, palette: Palette) -> Plot:
    arms = style.included_arms(stats)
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
    _keep_curves_in_view(axes, (arm.curve for arm in arms.values()))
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


@dataclass(frozen=True)
class MetricCurve(Figure):
    """`sample_efficiency` on a metric that scripts log beside the plan's."""

    metric: str
    caption: str

    category = "Scores"

    def notes(self, stats: Stats) -> list[str]:
        return [f"raw values of {len(stats.tasks)} tasks"] if len(stats.tasks) > 1 else []

    def draw(self, data: FigureData) -> Plot:
        arms = {
            name: arm.model_copy(update=dict(arm.metrics[self.metric]))
            for name, arm in data.stats.arms.items()
            if self.metric in arm.metrics
        }
        stats = data.stats.model_copy(update={"metric": self.metric, "arms": arms})
        if not style.included_arms(stats):
            style.explain_empty((figure := style.new_figure(1.5)).subplots(), "No arm has it")
            return figure
        return sample_efficiency.plot(stats, data.styles)


@score_figure(
    "IQM of the raw score on each task during training, with pointwise 95% bootstrap bands. "
    "Each faint line is one seed. Baselines are level lines."
)
def task_curves(stats: Stats, palette: Palette) -> Plot:
    arms = style.included_arms(stats)
    figure, panels = style.task_panels(stats.tasks, stats.raw_label)
    for task, axes in panels.items():
        for name, arm in arms.items():
            own, look = arm.tasks[task], palette[name]
            if arm.baseline:
                axes.axhline(own.iqm, color=look.colour, ls=look.line, lw=1)
            else:
                style.learning_curve(axes, own.curve, look, 0.15, markers=8, lw=1.1)
        _keep_curves_in_view(axes, (arm.tasks[task].curve for arm in arms.values()))
        axes.set_xlim(left=0)
    style.add_legend(figure, palette, arms)
    return figure


@score_figure(
    "Each arm's mean final score with its 95% interval, and a dot for each seed. A line joins "
    "the arms that differ only in the factor below it. Where the lines are not parallel, the "
    "effect of that factor depends on the others."
)
def interaction(stats: Stats, palette: Palette) -> Plot:
    arms = [name for name, arm in style.included_arms(stats).items() if arm.levels]
    factors = list(next(arm.levels for arm in stats.arms.values() if arm.levels))
    # The panels of the others already show each pair of factors that includes the last.
    shown = factors[:-1] or factors
    figure = style.new_figure(0.4 + 1.9 * len(shown))
    panels = figure.subplots(len(shown), squeeze=False).ravel()
    for axes, factor in zip(panels, shown, strict=True):
        _factor_panel(axes, stats, palette, arms, factor)
    style.add_legend(figure, palette, arms)
    return figure


def _factor_panel(axes: Axes, stats: Stats, palette: Palette, arms: list[str], factor: str) -> None:
    levels = list(dict.fromkeys(stats.arms[name].levels[factor] for name in arms))
    lines = _alike_but_for(factor, stats, arms)
    for names, offset in zip(lines, style.jitter(len(lines), 0.4), strict=True):
        places = [levels.index(stats.arms[name].levels[factor]) + offset for name in names]
        axes.plot(places, [stats.arms[name].mean for name in names], color="#777777", lw=0.8)
        for name, x in zip(names, places, strict=True):
            arm, colour = stats.arms[name], palette[name].colour
            ends = arm.mean_ci or [arm.mean] * 2
            axes.plot([x] * 2, ends, color=colour, lw=6, alpha=0.25, solid_capstyle="butt")
            axes.plot(x, arm.mean, marker="_", ms=10, mew=1.6, color=colour)
            style.seed_dots(axes, [x] * arm.n, list(arm.scores.values()), palette[name])
    scores = [score for name in arms for score in stats.arms[name].scores.values()]
    style.keep_scores_in_view(axes, "y", scores)
    axes.set_xticks(range(len(levels)), [style.wrap(level, 36 // len(levels)) for level in levels])
    axes.set(xlim=(-0.4, len(levels) - 0.6), xlabel=style.wrap(factor, 40))
    axes.set_ylabel(style.metric_label(stats, "{}, mean", 26))
    axes.grid(axis="y")


def _alike_but_for(factor: str, stats: Stats, arms: list[str]) -> list[list[str]]:
    groups, seen = defaultdict(list), Counter[tuple[str, ...]]()
    for name, arm in stats.arms.items():
        # A combination of levels comes once for each of the plan's own `arms`, in their order.
        seen[cell := tuple(arm.levels.values())] += 1
        if name in arms:
            others = tuple(level for key, level in arm.levels.items() if key != factor)
            groups[others, seen[cell]].append(name)
    return list(groups.values())


def _keep_curves_in_view(axes: Axes, curves: Iterable[LearningCurve]) -> None:
    scores = [score for curve in curves for seed in curve.seeds.values() for score in seed]
    style.keep_scores_in_view(axes, "y", scores)


def _final_scores(arm: ArmStats) -> list[float]:
    """Each seed's IQM over tasks."""
    return [scores[-1] for scores in arm.curve.seeds.values()]


def _is_lone(arm: ArmStats) -> bool:
    return len(arm.curve.steps) == 1
