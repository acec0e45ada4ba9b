"""A figure that is drawn from the statistics alone, and what all such figures share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rltrials.api.figures.base import Figure, FigureData
from rltrials.api.figures.canvas import Canvas
from rltrials.report.text.wording import are_ranges, pooled_words
from rltrials.storage.stats import FEWEST_FOR_INTERVAL, ArmStats, Stats
from rltrials.words import plural, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Draw = Callable[[FigureData, Canvas], None]
Notes = Callable[[Stats], Iterable[str]]


@dataclass(frozen=True)
class ScoreFigure(Figure):
    caption: str
    plot: Draw
    explain: Notes
    paired: bool = False
    """Whether it sets arms beside a baseline on the same episodes."""

    category = "Scores"

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        self.plot(data, canvas)

    def notes(self, stats: Stats) -> Iterable[str]:
        return self.explain(stats)

    @property
    def survivors_only(self) -> bool:
        return self.paired


def score_figure(caption: str, notes: Notes, paired: bool = False) -> Callable[[Draw], ScoreFigure]:
    return lambda plot: ScoreFigure(caption, plot, notes, paired)


def included_arms(stats: Stats) -> dict[str, ArmStats]:
    """All but those that the plan's own rule excludes."""
    return {name: arm for name, arm in stats.arms.items() if not arm.excluded}


def sample_size(stats: Stats, pooled: bool = True) -> str:
    """Such as `5 seeds on each of 26 tasks`."""
    arms = (arm for arm in included_arms(stats).values() if not arm.constant)
    counts = [count for arm in arms for count in arm.seed_counts] or [1]
    seeds, tasks = f"{span(counts)} {plural(max(counts), 'seed')}", len(stats.pooled_tasks)
    if not pooled:
        return seeds
    return seeds + (pooled_words(stats) or (f" on each of {tasks} tasks" if tasks > 1 else ""))


def interval_words(stats: Stats, pooled: bool = True, pointwise: bool = False) -> str:
    """What the ends about the arms' estimates are, in the plural."""
    ranges = are_ranges(included_arms(stats).values(), not pooled)
    intervals = "pointwise 95% intervals" if pointwise else "95% intervals"
    if True not in ranges:
        return intervals
    few = "the range of the runs"
    return (
        f"{intervals}, or {few} if there are under {FEWEST_FOR_INTERVAL}"
        if False in ranges
        else few
    )


def final_scores(arm: ArmStats) -> list[float]:
    """Each seed's IQM over tasks."""
    return [scores[-1] for scores in arm.curve.seeds.values()]


def keep_in_view(axes: Axes, axis: str, scores: Sequence[float]) -> None:
    """Let an interval of two or three seeds run off the figure, where it would squash all else."""
    least, most = min(scores, default=0), max(scores, default=0)
    if reach := (most - least) / 2:
        low, high = getattr(axes, f"get_{axis}lim")()
        axes.set(**{f"{axis}lim": (max(low, least - reach), min(high, most + reach))})
