"""The figures that a study has, and the files that each is drawn from."""

from collections.abc import Sequence
from pathlib import Path

from rltrials.analysis.evaluations import final_entries
from rltrials.analysis.score_tables import read_score_table
from rltrials.api.figures.base import Figure, FigureData
from rltrials.report.figures import paired, scores
from rltrials.storage.curves import read_curve
from rltrials.storage.stats import Stats
from rltrials.study.grid import Grid
from rltrials.study.runs import Run
from rltrials.study.study import Study


def score_figures(pairs: bool, tasks: bool, factors: bool = False) -> dict[str, Figure]:
    """By file name, in the report's order.

    The flags say whether there are arms to pair with a baseline, several tasks, and factors.
    """
    figures = [
        scores.aggregate_iqm,
        scores.performance_profiles,
        scores.probability_of_improvement,
        scores.sample_efficiency,
    ]
    if pairs:
        figures += [paired.before_after, paired.sorted_differences]
    if tasks:
        figures.append(scores.task_curves)
    if factors:
        figures.append(scores.interaction)
    return {figure.plot.__name__: figure for figure in figures}


def study_figures(grid: Grid) -> dict[str, Figure]:
    """Those of its scores, and then those of its environments and learners."""
    pairs = bool(grid.baselines and grid.arms.keys() - grid.sources().keys())
    figures = score_figures(pairs, len(grid.tasks) > 1, bool(grid.plan.factors))
    for name in grid.logged_metrics():
        caption = scores.sample_efficiency.caption.replace("the score", name.replace("_", " "))
        figures[f"sample_efficiency_{name.replace('.', '__')}"] = scores.MetricCurve(name, caption)
    return figures | grid.figures()


def figure_files(study: Study, figure: Figure, runs: Sequence[Run]) -> list[Path]:
    """What `figure_data` needs. A curve is no rule's output, so trained.json stands for it."""
    files = {
        "scores": [study.summaries.scores],
        "curves": [run.paths.trained for run in runs if run.arm.trained],
        "episodes": [study.grid.evaluation_file(run) for run in runs],
    }
    return [study.summaries.stats, *(path for name in figure.inputs for path in files[name])]


def figure_data(study: Study, figure: Figure) -> FigureData:
    data = FigureData(Stats.read(study.summaries.stats))
    if "scores" in figure.inputs:
        data.scores = read_score_table(study.summaries.scores)
    if "curves" in figure.inputs:
        data.curves = {
            run.key: read_curve(run.paths.curve)
            for run in study.looks.runs()
            # A run may have crashed before its first update.
            if run.arm.trained and (run.paths.curve.exists() or not run.paths.failure.exists())
        }
    if "episodes" in figure.inputs:
        data.episodes = {
            arm: [episode for entry in entries for episode in entry.episodes]
            for arm, entries in final_entries(study).items()
        }
    return data
