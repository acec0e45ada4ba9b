"""The figures that a study has, and the files that each is drawn from."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rltrials.analysis.evaluations import final_entries
from rltrials.analysis.score_tables import read_score_table
from rltrials.analysis.training_time import training_seconds
from rltrials.api.figures.base import Figure, FigureData
from rltrials.plan.factors import Cells, numeric_factors
from rltrials.report.figures import curves, factors, paired, scores
from rltrials.storage.curves import read_curve
from rltrials.storage.paths import RunKey, RunPaths, SummaryPaths
from rltrials.storage.presentation import Presentation
from rltrials.storage.stats import Stats
from rltrials.study.grid import Grid
from rltrials.study.presentation import study_presentation
from rltrials.study.runs import Run
from rltrials.study.study import Study

MAX_METRICS = 6
"""With more further metrics than this, those that no claim is about share one figure."""
OF_FIXED_MODELS: dict[str, Figure] = {"mean_scores": scores.mean_scores}
"""All others show seeds or training."""


def score_figures(
    pairs: bool, tasks: bool, cells: Cells | None = None, metrics: Iterable[str] = ()
) -> dict[str, Figure]:
    """By file name, in the report's order.

    The flags say whether there are arms to pair with a baseline, and several tasks.
    """
    figures = [
        scores.aggregate_iqm,
        *([scores.aggregates] if tasks else []),
        scores.performance_profiles,
        scores.probability_of_improvement,
        curves.sample_efficiency,
    ]
    if pairs:
        figures += [paired.before_after, paired.sorted_differences]
    if tasks:
        figures.append(curves.task_curves)
    if cells and numeric_factors(cells):
        figures.append(factors.sensitivity)
    if cells and any(cells.values()):
        figures.append(factors.interaction)
    return {figure.plot.__name__: figure for figure in figures} | {
        curve_name(name): curves.metric_curve(name) for name in metrics
    }


def curve_name(metric: str | None) -> str:
    """That of the learning curves on a further metric, or on the plan's own."""
    return "sample_efficiency" + (f"_{metric.replace('.', '__')}" if metric else "")


def stats_figures(stats: Stats) -> dict[str, Figure]:
    """All that need nothing but the statistics."""
    if stats.only_fixed:
        return OF_FIXED_MODELS
    cells = {name: arm.levels for name, arm in stats.arms.items()}
    further = [
        name for name in stats.metrics if any(name in it.metrics for it in stats.arms.values())
    ]
    figures = score_figures(bool(stats.paired), len(stats.tasks) > 1, cells, further)
    return figures | ({"metric_curves": curves.metric_curves} if further[1:] else {})


def study_figures(grid: Grid) -> dict[str, Figure]:
    """Those of its scores, and then those of its environments and learners."""
    if not grid.plan.seeds:
        return OF_FIXED_MODELS
    plan, untrained = grid.plan, {*grid.baselines, *grid.fixed}
    pairs = bool(untrained and grid.arms.keys() - grid.sources().keys())
    further = [name for name in grid.metrics if name != plan.metric]
    named = {*grid.logged_metrics(), *(claim.metric for claim in plan.hypotheses)}
    own = [name for name in further if len(further) <= MAX_METRICS or name in named]
    figures = score_figures(pairs, len(grid.tasks) > 1, plan.cells, own)
    if own != further:
        figures["metric_curves"] = curves.metric_curves
    return figures | {"training_time": curves.TrainingTime()} | grid.figures()


def shown_stats(study: Study) -> Stats:
    """The controller has stored the presentation, so no job needs the style's file."""
    file = study.summaries.presentation
    stored = Presentation.read(file) if file.exists() else study_presentation(study.grid)
    return Stats.read(study.summaries.stats).shown(stored)


def figure_files(study: Study, figure: Figure, runs: Sequence[Run]) -> list[Path]:
    """What `figure_data` needs. trained.json stands for a curve and a time, which no rule names."""
    trained = [run.paths.trained for run in runs if run.arm.trained]
    files = {
        "scores": [study.summaries.scores],
        "curves": trained,
        "seconds": trained,
        "episodes": [study.grid.evaluation_file(run) for run in runs],
    }
    return [study.summaries.stats, *(path for name in figure.inputs for path in files[name])]


def figure_data(study: Study, figure: Figure) -> FigureData:
    runs = {run.key: run.paths for run in study.looks.runs() if run.arm.trained}
    data = stored_data(figure, shown_stats(study), study.summaries, runs)
    if "episodes" in figure.inputs:
        data.episodes = {
            arm: [episode for entry in entries for episode in entry.episodes]
            for arm, entries in final_entries(study).items()
        }
    return data


def stored_data(
    figure: Figure, stats: Stats, files: SummaryPaths, runs: dict[RunKey, RunPaths]
) -> FigureData:
    """All inputs but the episodes. `runs` are the trained ones."""
    data = FigureData(stats)
    if "scores" in figure.inputs:
        data.scores = read_score_table(files.scores)
    if "curves" in figure.inputs:
        data.curves = {
            key: read_curve(run.curve)
            for key, run in runs.items()
            # A run may have crashed before its first update.
            if run.curve.exists() or not run.failure.exists()
        }
    if "seconds" in figure.inputs:
        data.seconds = training_seconds(stats, runs)
    return data
