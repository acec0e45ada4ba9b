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
    assert figure_files(study, figures["aggregate_iqm"], runs) == [stats]
    assert figure_files(study, figures["training_return"], runs) == [stats, *trained]
    assert figure_files(study, MetricsFigure((), "", ""), runs) == [stats, study.summaries.scores]
    assert figure_files(study, VisitMap(), runs) == [stats, *map(grid.evaluation_file, runs)]
