from rltrials.environments.gameboy.figures.visit_map import VisitMap
from rltrials.figures.metrics import MetricsFigure
from rltrials.plan.study import Study
from rltrials.reporting.figures import figure_files, study_figures


def test_a_figure_declares_the_files_that_it_is_drawn_from(lab):
    grid = lab.grid()
    study, figures = Study(lab.plan_file, grid, None, ()), study_figures(grid)
    stats, runs = study.summaries.stats, grid.runs.values()
    trained = [run.paths.trained for run in runs if run.arm.trained]
    assert len(trained) == 4
    assert figure_files(study, figures["aggregate_iqm"]) == [stats]
    assert figure_files(study, figures["training_return"]) == [stats, *trained]
    assert figure_files(study, MetricsFigure((), "", "")) == [stats, study.summaries.scores]
    assert figure_files(study, VisitMap()) == [stats, *map(grid.evaluation_file, runs)]
