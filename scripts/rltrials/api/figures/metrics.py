"""`MetricsFigure`, which an environment or a learner declares for itself."""

from dataclasses import dataclass

from rltrials.api.figures import style
from rltrials.api.figures.base import Figure, FigureData, Plot
from rltrials.storage.runs import RUN_FAILED
from rltrials.storage.stats import Stats

MAX_INCHES = 6


@dataclass(frozen=True)
class MetricsFigure(Figure):
    """A figure of the final scores on several metrics that share a unit."""

    metrics: tuple[str, ...]
    """The names of the metrics, each of which gets a row."""
    label: str
    """The label of the x axis."""
    caption: str
    """What the report and the paper say about it."""

    inputs = ("scores",)

    def notes(self, stats: Stats) -> list[str]:
        return (
            [f"raw means over {len(stats.pooled_tasks)} tasks"]
            if len(stats.pooled_tasks) > 1
            else []
        )

    def draw(self, data: FigureData) -> Plot:
        """A row for each metric, with a bar for each arm's mean and a dot for each seed."""
        stats, scores = data.stats, data.scores
        assert scores is not None
        arms, palette = style.included_arms(stats), data.styles
        metrics = [metric for metric in self.metrics if metric in stats.metrics]  # Of every arm.
        final = scores[scores.step == scores.groupby(["arm", "task"]).step.transform("max")]
        final = final[final.task.isin(stats.pooled_tasks)]
        if RUN_FAILED in final:
            final = final[final[RUN_FAILED] == 0]
        means = final.groupby(["arm", "seed"])[metrics].mean()
        labels = [style.wrap(stats.metrics[metric].label, 20) for metric in metrics]
        row_inches = min(0.1 + 0.09 * len(arms), max(MAX_INCHES / max(len(labels), 1), 0.3))
        figure, axes = style.labelled_rows(labels, row_inches)
        height = 0.8 / len(arms)
        for name, offset in zip(arms, style.jitter(len(arms), 0.8), strict=True):
            look = palette[name]
            for row, metric in enumerate(metrics):
                values = means[metric].get(name, means[metric][:0]).dropna()
                if len(values):
                    y = row + offset
                    axes.barh(y, values.mean(), 0.9 * height, color=look.colour, alpha=0.35)
                    style.seed_dots(axes, values, y + style.jitter(len(values), height / 2), look)
        axes.use_sticky_edges = False
        axes.set_xlabel(style.wrap(self.label, 34))
        style.add_legend(figure, palette, arms)
        return figure
