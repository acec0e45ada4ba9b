"""The figures that a study has, and the files that each is drawn from."""

from pathlib import Path

from rltrials.figures.base import Figure, FigureData
from rltrials.figures.standard import STANDARD_FIGURES
from rltrials.plan.grid import Grid
from rltrials.plan.study import Study
from rltrials.reporting.score_tables import final_entries, read_score_table
from rltrials.storage.curves import read_curve
from rltrials.storage.stats import Stats


def study_figures(grid: Grid) -> dict[str, Figure]:
    """By file name, in the report's order."""
    standard = {
        name: figure
        for name, figure in STANDARD_FIGURES.items()
        if grid.baselines or not figure.paired
    }
    return {**standard, **grid.figures()}


def figure_files(study: Study, figure: Figure) -> list[Path]:
    """What `figure_data` needs. A curve is no rule's output, so trained.json stands for it."""
    runs = study.grid.runs.values()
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
        runs = study.grid.runs.values()
        data.curves = {run.key: read_curve(run.paths.curve) for run in runs if run.arm.trained}
    if "episodes" in figure.inputs:
        data.episodes = {
            arm: [episode for entry in entries for episode in entry.episodes]
            for arm, entries in final_entries(study.grid).items()
        }
    return data
