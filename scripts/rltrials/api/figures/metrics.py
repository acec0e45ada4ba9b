"""`MetricsFigure`, which an environment or a learner declares for itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from rltrials.api.figures import marks
from rltrials.api.figures.base import Figure, FigureData
from rltrials.api.figures.canvas import Canvas
from rltrials.storage.runs import RUN_FAILED
from rltrials.storage.stats import Stats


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

    def notes(self, stats: Stats) -> Iterator[str]:
        if len(stats.pooled_tasks) > 1:
            yield f"The values are raw means over {len(stats.pooled_tasks)} tasks."

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        """A row for each metric, with a bar for each arm's mean and a dot for each seed."""
        stats, scores, arms, palette = data.stats, data.scores, data.arms, data.styles
        assert scores is not None
        metrics = [metric for metric in self.metrics if metric in stats.metrics]  # Of every arm.
        scores = scores[scores.task.isin(stats.pooled_tasks)]
        final = scores[scores.step == scores.groupby(["arm", "task"]).step.transform("max")]
        final = final[final.task.isin(stats.pooled_tasks)]
        if RUN_FAILED in final:
            final = final[final[RUN_FAILED] == 0]
        means = final.groupby(["arm", "seed"])[metrics].mean()
        labels = [stats.metrics[metric].label for metric in metrics]
        axes, height = canvas.rows(labels, 0.1 + 0.09 * len(arms)), 0.8 / len(arms)
        for name, offset in zip(arms, marks.jitter(len(arms), 0.8), strict=True):
            look = palette[name]
            for row, metric in enumerate(metrics):
                values = means[metric].get(name, means[metric][:0]).dropna()
                if len(values):
                    y = row + offset
                    axes.barh(y, values.mean(), 0.9 * height, color=look.colour, alpha=0.35)
                    marks.seed_dots(axes, values, y + marks.jitter(len(values), height / 2), look)
        axes.use_sticky_edges = False
        canvas.name_axes(self.label)
        canvas.legend(data.legend(arms))
