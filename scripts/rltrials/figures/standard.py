"""The four figures that Agarwal et al. (2021) recommend, with every seed added."""

from matplotlib.figure import Figure

from rltrials.figures import style
from rltrials.figures.palette import looks
from rltrials.storage.stats import ArmStats, Stats


def aggregate_iqm(stats: Stats) -> Figure:
    arms, palette = style.shown(stats), looks(stats.arms, stats.baselines)
    labels = []
    for name, arm in arms.items():
        count = "constant" if arm.constant else f"n = {arm.n}"
        labels.append(f"{style.wrap(name, 20)}\n({count}{', unstable' * arm.unstable})")
    figure, axes = style.labelled_rows(labels)
    for row, (name, arm) in enumerate(arms.items()):
        seeds = _final_scores(arm)
        style.interval_row(axes, row, arm.iqm, arm.iqm_ci, seeds, palette[name])
    axes.set_xlabel(style.metric_label(stats, "{}, IQM"))
    return figure


def performance_profiles(stats: Stats) -> Figure:
    arms, palette = style.shown(stats), looks(stats.arms, stats.baselines)
    lower = stats.metrics[stats.metric].lower_is_better
    thresholds = stats.profile_thresholds
    rug = max(0.035, 0.1 / len(arms))
    figure = style.column(2.3 + 1.4 * rug * len(arms))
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


def probability_of_improvement(stats: Stats) -> Figure:
    palette = looks(stats.arms, stats.baselines)
    pairs = {
        (entry.a, entry.b, entry.metric): entry for entry in stats.comparisons if not entry.excluded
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
    for end in (1 - threshold, threshold):
        axes.axvline(end, color="#444444", lw=0.6, ls="--")
    for row, entry in enumerate(pairs.values()):
        style.interval_row(
            axes,
            row,
            entry.probability_of_improvement,
            entry.probability_of_improvement_ci,
            entry.improvement_by_seed,
            palette[entry.a],
        )
    if not pairs:
        style.say(axes, "No two arms to compare")
    axes.set_xlim(-0.04, 1.04)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    axes.set_xlabel("Probability of improvement")
    return figure


def sample_efficiency(stats: Stats) -> Figure:
    arms, palette = style.shown(stats), looks(stats.arms, stats.baselines)
    figure = style.column(2.4)
    axes = figure.subplots()
    band = min(0.18, 0.7 / len(arms))
    last = max(arm.step for arm in arms.values())
    # Lone snapshots at one step would hide each other, so they stand side by side.
    lone = [name for name, arm in arms.items() if not arm.baseline and _is_lone(arm)]
    offsets = dict(zip(lone, style.spread(len(lone), min(0.4, 0.05 * len(lone))), strict=True))
    for name, arm in arms.items():
        colour, marker, line = palette[name]
        curve = arm.curve
        if arm.baseline:
            axes.axhspan(*arm.iqm_ci, color=colour, alpha=band, lw=0)
            for score in _final_scores(arm):
                axes.axhline(score, color=colour, lw=0.4, alpha=0.3)
            axes.axhline(arm.iqm, color=colour, ls=line, lw=1.1)
            # Staggered, so that baselines at one level all show.
            across = 0.05 + 0.6 * [*arms].index(name) / len(arms)
            level = axes.get_yaxis_transform()
            axes.plot(across, arm.iqm, transform=level, zorder=3, **style.marks(palette[name]))
        elif name in lone:
            step = arm.step + offsets[name] * (last or 1)
            axes.plot([step] * 2, arm.iqm_ci, c=colour, lw=6, alpha=0.25, solid_capstyle="butt")
            style.seed_dots(axes, [step] * arm.n, _final_scores(arm), palette[name])
            axes.plot(step, arm.iqm, marker="_", ms=8, mew=1.4, color=colour)
        else:
            steps = curve.steps
            axes.fill_between(steps, curve.low, curve.high, color=colour, alpha=band, lw=0)
            for scores in curve.seeds.values():
                axes.plot(steps, scores, color=colour, lw=0.4, alpha=0.4)
            every = 1 + len(steps) // 12
            axes.plot(steps, curve.iqm, color=colour, marker=marker, markevery=every, zorder=3)
    style.step_axis(axes)
    if all(_is_lone(arm) for arm in arms.values()):
        axes.set_xticks(sorted({arms[name].step for name in lone} if last else []))
        axes.set_xlim((0, 1.25 * last) if last else (-0.25, 0.25))
        axes.set_xlabel("Training steps (one snapshot)" if last else "Final score (no steps given)")
    else:
        axes.set_xlim(left=0)
    axes.set_ylabel(style.metric_label(stats, "{}, IQM", 30))
    style.add_legend(figure, palette, arms)
    return figure


def _final_scores(arm: ArmStats) -> list[float]:
    """Each seed's IQM over tasks."""
    return [scores[-1] for scores in arm.curve.seeds.values()]


def _is_lone(arm: ArmStats) -> bool:
    return len(arm.curve.steps) == 1
