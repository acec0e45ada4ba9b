import csv
import shutil
import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from rltrials.analysis.infer_design import infer_design
from rltrials.analysis.logs import import_scores
from rltrials.analysis.score_tables import read_score_table
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.api.figures import marks
from rltrials.api.figures.base import FigureData
from rltrials.api.figures.curve import CurveFigure, _trend
from rltrials.api.figures.fonts import fallback_style
from rltrials.api.figures.metrics import MetricsFigure
from rltrials.api.figures.palette import arm_styles
from rltrials.api.figures.style_sheets import styled
from rltrials.importers.source import LogFlags
from rltrials.report.figures.catalog import figure_files, score_figures, study_figures
from rltrials.report.figures.render import render, save_figure
from rltrials.storage.paths import FIGURE_FORMATS, RunKey, SummaryPaths
from rltrials.study.study import Study
from rltrials_studies.gameboy.visit_map import VisitMap

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ODD = r"_a $\x$ & <b>"
FIGURES = score_figures(pairs=True, tasks=False) | {
    "loss": CurveFigure("loss", "Loss", ""),
    "bars": MetricsFigure(("score",), "Score", ""),
}
SHAPES = {
    "plain": ([ODD, "b"], 4, [10, 20], 1),
    "crowded": ([f"arm {i}" for i in range(9)] + ["a long name " * 4 + "indeed"], 2, [10], 1e5),
    "flat": (["only"], 1, [10], 0),
}


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """For each shape, what figures are drawn from."""
    made = {}
    for shape, (arms, seeds, steps, scale) in SHAPES.items():
        random = np.random.default_rng(0)
        runs = [(arm, seed, step) for arm in arms for seed in range(seeds) for step in steps]
        path = tmp_path_factory.mktemp(shape) / "scores.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["arm", "seed", "step", "task", "episode", "score"])
            for run in [*runs, ("base", "", 0)]:
                writer.writerows([*run, "t", n, scale * random.normal()] for n in range(3))
        rows, episodes, _ = import_scores(LogFlags(files=str(path), key="score"))
        stats = summarise(rows, episodes, infer_design(rows, Metric("Score")))
        stats.comparisons = stats.comparisons[:12]
        # Only the first arm logs a loss, and not in every row.
        rows = [{"step": 0}, *({"step": step, "loss": scale} for step in steps)]
        curves = {RunKey(arms[0], seed): rows for seed in range(seeds)}
        made[shape] = FigureData(stats, read_score_table(path), curves)
    return made


def composed(name, data):
    with styled({}):
        return render(FIGURES[name], data)


def words(figure):
    return " ".join(text.get_text().replace("\n", " ") for text in figure.findobj(Text))


@pytest.mark.parametrize(
    "shape", ["plain", "flat", pytest.param("crowded", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_fits_its_column_and_says_what_it_is(studies, name, shape):
    figure = composed(name, studies[shape])
    drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert page.contains(*drawn.min) and page.contains(*drawn.max)
    assert any(axes.get_xlabel() for axes in figure.axes) or name == "before_after"
    caption = FIGURES[name].describe(studies[shape].stats)
    assert "exploratory" in caption and "exploratory" not in words(figure)
    assert ("training data" in caption) == (name == "loss")
    assert shape != "plain" or ODD in words(figure)


@pytest.mark.parametrize("name", ["aggregate_iqm", "before_after"])
def test_every_seed_is_a_dot_in_its_arms_colour(studies, name):
    stats = studies["plain"].stats
    lines = [line for axes in composed(name, studies["plain"]).axes for line in axes.lines]
    for arm, arm_style in arm_styles(stats.arms, stats.baselines).items():
        dots = [
            line
            for line in lines
            if (line.get_color(), line.get_ls()) == (arm_style.colour, "None")
        ]
        assert set(stats.arms[arm].scores.values()) <= set(dots[0].get_xydata().ravel())


def test_ten_arms_have_ten_colours(studies):
    stats = studies["crowded"].stats
    assert len({each.colour for each in arm_styles(stats.arms, stats.baselines).values()}) == 11


def test_an_excluded_arm_is_named_but_not_drawn(studies):
    stats = studies["plain"].stats.model_copy(deep=True)
    stats.arms["b"].excluded, stats.registration = True, "amended"
    figure = composed("aggregate_iqm", FigureData(stats))
    assert FIGURES["aggregate_iqm"].describe(stats).endswith("Left out as unstable: b.")
    assert len(figure.axes[0].get_yticks()) == 2


def test_a_long_curve_is_thinned_and_its_trend_follows_the_seeds(studies):
    runs = {
        RunKey("b", k): [{"step": i, "loss": k + i % 2} for i in range(100_000)] for k in (0, 2)
    }
    *seeds, trend = composed("loss", FigureData(studies["plain"].stats, curves=runs)).axes[0].lines
    assert [len(line.get_xdata()) for line in seeds] == [400, 400]
    assert np.allclose(trend.get_ydata(), 1.5)


@pytest.mark.slow
def test_files_are_the_same_every_time_with_fonts_embedded(studies, tmp_path):
    for stem in ("one", "v1.2"):
        save_figure(FIGURES["sample_efficiency"], studies["plain"], SummaryPaths(tmp_path), stem)
    files = {suffix: (tmp_path / f"figures/one.{suffix}").read_bytes() for suffix in FIGURE_FORMATS}
    assert files == {
        suffix: (tmp_path / f"figures/v1.2.{suffix}").read_bytes() for suffix in FIGURE_FORMATS
    }
    assert b"/FontFile2" in files["pdf"] and b"/CreationDate" not in files["pdf"]


@pytest.mark.slow
def test_chinese_japanese_and_korean_names_are_drawn_in_a_system_font(studies, tmp_path, needs):
    """Matplotlib warns of each character that it cannot draw, and here a warning is an error."""
    needs(shutil.which("fc-list") and shutil.which("pdftotext"), "fontconfig and pdftotext")
    needs(subprocess.check_output(["fc-list", ":lang=zh-cn|ja|ko"]), "a CJK font")
    stats, names = studies["plain"].stats.model_copy(), ["学习率", "ひらがな", "한국어"]
    stats.arms = dict(zip(names, stats.arms.values(), strict=True))
    save_figure(FIGURES["aggregate_iqm"], FigureData(stats), SummaryPaths(tmp_path), "names")
    read = subprocess.run(["pdftotext", tmp_path / "figures/names.pdf", "-"], capture_output=True)
    assert all(name in read.stdout.decode() for name in names) and not read.stderr


def test_a_system_font_is_used_only_for_what_the_own_one_lacks():
    assert fallback_style("größe \u2212 λ\n") == {}


def test_the_names_of_figures_cost_no_heavy_import():
    code = "import sys, rltrials; rltrials.CurveFigure, rltrials.MetricsFigure; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "pandas", "numpy"} & set(modules)


def test_listing_the_figures_imports_no_plotting_library():
    imports = "rltrials.report.figures.catalog, rltrials_studies.gameboy.figures"
    code = f"import sys, {imports}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "pandas"} & set(modules)


def test_declared_figures_are_frozen_values():
    assert FIGURES["loss"] == CurveFigure(column="loss", label="Loss", caption="")
    assert FIGURES["bars"] == MetricsFigure(metrics=("score",), label="Score", caption="")
    with pytest.raises(FrozenInstanceError):
        FIGURES["loss"].label = "Other"


def test_five_baselines_can_be_told_apart():
    found = arm_styles("ab12345", "12345")
    assert len({arm_style.colour for arm_style in found.values()}) == 7
    assert [arm_style.line == "-" for arm_style in found.values()] == [True] * 2 + [False] * 5


def test_a_long_name_breaks_between_its_parts():
    assert marks.wrap("hybrid_long_horizon vs b", 12).split("\n") == [
        "hybrid_long_",
        "horizon",
        "vs b",
    ]
    assert marks.wrap("x" * 9, 4) == "xxxx\nxxxx\nx"
    assert marks.wrap("学习率很高", 4) == "学习\n率很\n高"


def test_no_line_spans_the_steps_that_a_run_lacks(tmp_path):
    steps = {1: range(10, 101, 10), 2: range(10, 101, 10), 3: (10, 20, 30, 40, 100)}
    rows = [f"a,{seed},{step},{step + seed}" for seed in steps for step in steps[seed]]
    (tmp_path / "s.csv").write_text("\n".join(["arm,seed,step,score", *rows]))
    scores, *_ = import_scores(LogFlags(files=str(tmp_path / "s.csv"), key="score"))
    stats = summarise(scores, None, infer_design(scores, Metric("Score")))
    (axes,) = composed("sample_efficiency", FigureData(stats)).axes
    assert {tuple(line.get_xdata()) for line in axes.lines} == {(10, 20, 30, 40), (100,)}


def test_the_run_that_logs_first_and_last_does_not_bend_the_trend():
    often, seldom = pd.Series(3.0, range(1, 101)), pd.Series(1.0, range(4, 100, 4))
    assert set(_trend([often, seldom])) == {2}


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
