"""The figures that a study has, and the files that each is drawn from."""

from collections.abc import Sequence
from pathlib import Path

from rltrials.analysis.evaluations import final_entries
from rltrials.analysis.score_tables import read_score_table
from rltrials.api.figures.base import Figure, FigureData
from rltrials.report.figures.interaction import InteractionFigure
from rltrials.report.figures.standard import STANDARD_FIGURES
from rltrials.report.figures.tasks import TaskCurves
from rltrials.storage.curves import read_curve
from rltrials.storage.stats import Stats
from rltrials.study.grid import Grid
from rltrials.study.runs import Run
from rltrials.study.study import Study


def study_figures(grid: Grid) -> dict[str, Figure]:
    """By file name, in the report's order."""
    figures: dict[str, Figure] = {
        name: figure
        for name, figure in STANDARD_FIGURES.items()
        if not figure.paired or (grid.baselines and grid.arms.keys() - grid.sources().keys())
    }
    if len(grid.tasks) > 1:
        figures["task_curves"] = TaskCurves()
    if grid.plan.factors:
        figures["interaction"] = InteractionFigure()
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
