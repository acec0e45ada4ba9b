from rltrials.api.figures.metrics import MetricsFigure
from rltrials.report.figures.catalog import figure_files, study_figures
from rltrials.study.study import Study
from rltrials_studies.gameboy.visit_map import VisitMap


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
