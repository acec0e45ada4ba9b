"""`labels` and `figures`, and the figures and tables of a sweep, an ablation and a suite."""

import html
import re
import shutil
import subprocess
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

import rltrials
from rltrials.analysis.ablation import full_method
from rltrials.errors import UserError
from rltrials.report import tables
from rltrials.report.contents import Contents
from rltrials.report.figures.catalog import study_figures
from rltrials.report.figures.gallery import Gallery
from rltrials.report.own_files import store_presentation
from rltrials.report.paper.documents import write_paper
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.presentation import Presentation
from rltrials.study.presentation import study_presentation
from rltrials.study.registration import register
from rltrials.watch.dashboard import markup
from rltrials.watch.dashboard.study_state import read_state

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ODD = r"$\x$ a_b <b>&"
SCRIPT = """#!/bin/sh
eval "$@"
echo step,return,cost > log.csv
for step in 5 10; do echo $step,$((step * (lr * algo + seed))),$((seed + lr)) >> log.csv; done
"""
FACTORS = {
    "lr": {"0.01": 3, "0.0001": 1, "0.001": 7},
    "algo": {"ppo": 10, "a2c": 1},
}


def write_sweep(lab, order=("lr", "algo"), **more):
    (lab.folder / "train.sh").write_text(SCRIPT)
    scores = {"files": "log.csv", "key": "return", "final": "last", "metrics": {"cost": "cost"}}
    run = "sh {plan}/train.sh seed={seed} steps={budget}"
    lab.plan = {
        "study": "tiny",
        "learner": {"kind": "command", "run": run, "option_format": "{key}={value}"},
        "factors": {
            name: {level: {"learner": {"options": {name: n}}} for level, n in FACTORS[name].items()}
            for name in order
        },
    }
    lab.edit(learner={"scores": scores})
    lab.edit(seeds=[1, 2], budget=10, snapshots=2, analysis={"resamples": 100}, **more)


@pytest.fixture(scope="module")
def sweep(new_lab, finish, write_up):
    lab = new_lab()
    claim = {"id": "H1", "factor": "algo", "level": "ppo", "beats": "a2c"}
    labels = {"PPO": ODD, "lr": "Learning rate", "return": "Episode return", "cost": "Falls"}
    figures = {"colors": {"a2c": "tab:red", "0.01-ppo": "#123456"}, "style": "paper.mplstyle"}
    figures["full_method"] = "0.01-ppo"
    (lab.folder / "paper.mplstyle").write_text("font.family: STIXGeneral  # Like Times.")
    write_sweep(lab, hypotheses=[claim], labels=labels, figures=figures)
    study = finish(lab)
    store_presentation(study, study_presentation(study.grid))
    write_up(study)
    return lab


def words(plot):
    return " ".join(text.get_text().replace("\n", " ") for text in plot.findobj(Text))


def lines(axes):
    return {line.get_label(): line for line in axes.lines if line.get_label()[:1] not in "_"}


def scores(arms, tasks=1, seeds=5):
    random = np.random.default_rng(0)
    return {f"arm{n}": random.normal(n, 1, (seeds, tasks, 4)) for n in range(arms)}


def analysed(arrays, **options):
    return rltrials.analyze(arrays, steps=[1, 2, 3, 4], analysis={"resamples": 100}, **options)


def paper_of(results, folder):
    """By name, the texts of the paper's files, without any figure."""
    source = results.source
    write_paper(Contents("x", SummaryPaths(folder), source.design, source.stats, {}, ()), folder)
    return {file.stem: file.read_text() for file in folder.glob("*.tex")}


def test_sensitivity_has_a_line_for_each_algorithm_whichever_factor_comes_first(
    sweep, new_lab, finish
):
    write_sweep(swapped := new_lab(), ["algo", "lr"], labels={"ppo": ODD})
    store_presentation(study := finish(swapped), study_presentation(study.grid))
    for lab in (sweep, swapped):
        (axes,) = rltrials.load(lab.results).plot("sensitivity").axes
        drawn = {name: line.get_ydata() for name, line in lines(axes).items()}
        assert {name: list(y) for name, y in drawn.items()} == {
            ODD: [115, 715, 315],
            "a2c": [25, 85, 45],
        }
        # The first arm of a sweep is no full method, unless the plan says so.
        assert (full_method(rltrials.load(lab.results)._gallery.shown) is None) == (lab is swapped)
        assert [it.get_text() for it in axes.get_xticklabels()] == ["0.0001", "0.001", "0.01"]
        assert list(axes.get_xticks()) == [-4, -3, -2]


def test_labels_and_colours_reach_everything_and_stay_text(sweep):
    results, arm = rltrials.load(sweep.results), f"0.01 / {ODD}"
    (axes,) = results.plot("sensitivity").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Learning rate", "Episode return, IQM")
    assert axes.xaxis.label.get_fontfamily()[0] == "STIXGeneral"
    assert to_hex(lines(axes)["a2c"].get_color()) == to_hex("tab:red")
    assert lines(results.plot("sample_efficiency").axes[0])[arm].get_color() == "#123456"
    assert "Falls" in words(results.plot("sample_efficiency_cost"))

    page = (sweep.results / "report.html").read_text()
    assert "<b>&" not in page
    text = html.unescape(page.replace("<wbr>", ""))
    assert f"algo={ODD} scored better than algo=a2c on mean episode return" in text
    assert f"minus that of {arm}." in text
    assert ODD not in (sweep.results / "stats.json").read_text()

    state = read_state(sweep.results)
    assert state.styles[arm].colour == "#123456"
    legend = markup.render("legend", state.frames(), state.styles, "")
    assert arm in html.unescape(legend) and "<b>&" not in legend


@pytest.mark.slow
def test_a_paper_prints_labels_and_names_its_macros_as_the_plan_does(sweep, needs, tmp_path):
    needs(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex and poppler-utils")
    folder = shutil.copytree(sweep.results / "paper", tmp_path / "paper")
    assert "tiny/arm/0.01-ppo/iqm" in (folder / "macros.tex").read_text()
    (folder / "a.tex").write_text(
        r"\documentclass{article}\input{macros}\begin{document}\input{ablation}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-raw", folder / "a.pdf", "-"], text=True)
    assert "".join(f"0.001 / {ODD} 715 +400".split()) in "".join(text.split())
    assert "self-reported" in text.replace("-\n", "-")


def test_every_figure_is_drawn_on_a_callers_axes_and_changes_no_setting(sweep):
    suite = analysed(scores(2, 3), labels={"arm0": ODD})
    for results in (rltrials.load(sweep.results), suite):
        assert results is suite or {"training_time", "training_return"} < {*results.figures}
        for name in results.figures:
            before, count = dict.copy(matplotlib.rcParams), len(results.plot(name).axes)
            grid = (mine := Figure()).subplots(1, count, squeeze=False)
            assert results.plot(name, ax=grid) is mine
            mine.draw_without_rendering()  # As a formula, the label would be an error.
            assert all(axes.has_data() for axes in grid.flat) and len(mine.axes) == count
            assert dict.copy(matplotlib.rcParams) == before
    with pytest.raises(UserError, match="needs 3 of matplotlib's axes"):
        suite.plot("task_curves", ax=Figure().subplots())


def test_the_look_is_in_no_identity_and_needs_no_amendment(new_lab):
    write_sweep(lab := new_lab())
    (lab.folder / "data").mkdir()
    (lab.folder / "data/table.csv").write_text("1")
    register(lab.plan_file, lab.grid())
    before = lab.study()
    (lab.folder / "paper.mplstyle").write_text("font.size: 9")
    lab.edit(labels={"ppo": "data"}, figures={"style": "paper.mplstyle", "band": "none"})
    after = lab.study()
    assert after.registration_status == "registered"
    assert (after.grid.runs.keys(), after.protocol_key) == (
        before.grid.runs.keys(),
        before.protocol_key,
    )


@pytest.mark.slow
def test_an_edit_of_the_style_redraws_the_figures_and_nothing_else(lab):
    (style := lab.folder / "paper.mplstyle").write_text("font.size: huge")
    lab.write_dial({"a": {}}, seeds=[1], figures={"style": style.name})
    assert "paper.mplstyle, line 1" in lab.run(succeeds=False)
    assert not (lab.results / "runs").exists()
    style.write_text("font.size: 8")
    wanted = [f"results/tiny/figures/{name}.svg" for name in ("aggregate_iqm", "training_time")]
    lab.run(*wanted)
    before, picture = lab.ages(), (lab.folder / wanted[0]).read_bytes()
    assert "Nothing to be done" in lab.run(*wanted)
    style.write_text("font.size: 11")
    lab.run(wanted[0])
    assert (lab.folder / wanted[0]).read_bytes() != picture
    assert not (lab.folder / wanted[1]).exists()  # It would pass for one in the new style.
    kept = [name for name in before if name.startswith(("runs/", "stats.json", "scores.csv"))]
    assert all(lab.ages()[name] == before[name] for name in kept)


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"labels": {"ppoo": "PPO"}}, "named 'ppoo'. Did you mean 'ppo'"),
        ({"labels": {"0.01-ppo": "0.01-a2c"}}, "would both be shown as"),
        ({"labels": {"ppo": "A", "a2c": "A"}}, "would both be shown as"),
        ({"labels": {"ppo": " "}}, "the label is empty"),
        ({"labels": {"ppo": "\beta"}}, "control character"),
        ({"figures": {"colors": {"ppo": None}}}, "in quotes"),
        ({"figures": {"colors": {"ppo": "blurple"}}}, "is no colour"),
        ({"figures": {"colors": {"lr": "red"}}}, "no arm or level named 'lr'"),
        ({"figures": {"width": 240}}, "inches"),
        ({"figures": {"band": "sem"}}, "standard_error"),
        ({"figures": {"full_method": "ppo"}}, "no arm named 'ppo'"),
        ({"figures": {"style": "gglot"}}, "Did you mean 'ggplot'"),
        ({"figures": {"style": "other.mplstyle"}}, "there is no file"),
    ],
)
def test_a_mistake_is_refused_with_the_plan(lab, given, told):
    write_sweep(lab, **given)
    with pytest.raises(UserError, match=told):
        study_presentation(lab.grid())


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("font.sise: 9", "Did you mean 'font.size'"),
        ("lines.linewidth = 2", "expected `key: value`"),
        ("text.usetex: True", "LaTeX"),
        ("font.family: No Such Font", "none of the fonts"),
        ("axes.prop_cycle: cycler(ls=['-'])", "list its colours"),
    ],
)
def test_a_style_that_cannot_have_its_effect_is_refused(tmp_path, line, told):
    (file := tmp_path / "my style.mplstyle").write_text(f"# Mine.\n{line}\n")
    with pytest.raises(UserError, match=told):
        analysed(scores(1), figures={"style": str(file)})


def test_a_stored_style_is_never_evaluated(monkeypatch):
    """Matplotlib takes a cycle for Python, and imports the modules of hooks."""
    monkeypatch.setitem(matplotlib.RcParams.validate, "figure.hooks", lambda it: it and 1 / 0)
    style = {"axes.prop_cycle": "#111111 #222222", "figure.hooks": "a:b", "text.usetex": "True"}
    stats = analysed(scores(2)).source.stats.shown(Presentation(style=style))
    (axes,) = Gallery(stats).plot("sample_efficiency").axes
    assert [line.get_color() for line in lines(axes).values()] == ["#111111", "#222222"]
    assert not axes.xaxis.label.get_usetex()


@pytest.mark.parametrize("band", ["interval", "standard_error", "standard_deviation"])
def test_a_band_is_what_its_caption_says(band):
    arrays = scores(1)
    results, runs = analysed(arrays, figures={"band": band}), arrays["arm0"][:, 0]
    (axes,) = results.plot("sample_efficiency").axes
    points = axes.collections[0].get_paths()[0].vertices
    drawn = [f(points[points[:, 0] == 4, 1]) for f in (min, max)]
    half = runs[:, -1].std(ddof=1) / (5**0.5 if band == "standard_error" else 1)
    right = runs[:, -1].mean() + np.array([-half, half])
    assert drawn == pytest.approx(results.arms.iqm_ci.arm0 if band == "interval" else right)
    assert band.replace("_", " ") in Gallery(results.source.stats).caption("sample_efficiency")


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "tasks", "width"), [(20, 1, None), (2, 26, 3.25)])
def test_no_figure_outgrows_a_page(arms, tasks, width):
    results = analysed(scores(arms, tasks), figures={"width": width})
    for name in results.figures:
        plot = results.plot(name)
        drawn, page = plot.get_tightbbox(), plot.bbox_inches.padded(0.01)
        assert page.contains(*drawn.min) and page.contains(*drawn.max)
        assert plot.get_figheight() <= 8 and plot.get_figwidth() == (width or 3.4)


def test_an_ablation_has_the_differences_and_intervals_of_the_comparisons():
    claims = [{"id": f"H{n}", "arm": "arm1", "beats": f"arm{n}"} for n in (0, 2)]
    references = {"a": (0, 2), "b": (1, 9)}
    results = analysed(
        scores(3, 2), tasks=["a", "b"], hypotheses=claims, reference_scores=references
    )
    full, *others = tables.ablation(results.source.stats, results.source.design).rows
    assert full[0].text == "arm1"
    for (_, _, gap, ends, claim), entry in zip(
        others, results.source.stats.comparisons, strict=True
    ):
        assert claim.text == entry.id
        shown = [-float(text) for text in (gap.text, *reversed(ends.text.split(" to ")))]
        assert shown == pytest.approx([entry.mean_difference, *entry.mean_difference_ci], rel=0.005)


def test_arms_and_tasks_are_in_the_plans_order_and_held_out_ones_are_marked(lab):
    results = analysed(scores(2, 2), tasks=["z", "a"], held_out=["a"], labels={"a": "Far"})
    assert [axes.get_title() for axes in results.plot("task_curves").axes] == [
        "z",
        "Far (held out)",
    ]
    write_sweep(lab, arms={"plain": {"crossed": False}, "mine": {}}, suite=["z", "a"])
    shown = study_presentation(lab.grid())
    assert (shown.arms[:2], shown.tasks) == (["plain", "mine-0.01-ppo"], ["z", "a"])
    assert "sensitivity" in study_figures(lab.grid())


def test_an_environments_tasks_are_in_the_plans_order(lab):
    lab.write_one_run(environment={"kind": "gymnasium", "id": "CartPole-v1"})
    lab.edit(environment={"tasks": {"z": {}, "a": {"max_episode_steps": 9}}})
    assert study_presentation(lab.grid()).tasks == ["z", "a"]


def test_no_name_with_a_label_is_left_in_a_paper(sweep, tmp_path):
    for name in ("methods", "findings", "cautions", "settings", "compute"):
        assert "1-ppo" not in (sweep.results / f"paper/{name}.tex").read_text()
    claim = {"id": "H1", "arm": "arm1", "beats": "arm0", "tasks": ["task1"]}
    labels = {"arm0": "Old", "arm1": "New", "task0": "Near", "task1": "Far"}
    given = {"tasks": ["task0", "task1"], "held_out": "task1", "failed": {"arm0": [1]}}
    results = analysed(scores(2, 2), hypotheses=[claim], labels=labels, **given)
    texts = paper_of(results, tmp_path)
    assert "runs of Old failed" in texts["cautions"] and "for Old" in texts["methods"]
    texts["macros"] = words(results.plot("probability_of_improvement"))
    assert not [name for name, text in texts.items() if re.search(r"(arm|task)\d", text)]


@pytest.mark.parametrize("word", ["episodes", "twenty", "held-out", "2"])
def test_a_name_that_is_also_a_word_or_a_seed_is_labelled_only_as_a_name(word):
    """With a label, each sentence is the one that an arm of that name gets."""

    def said(name, **labels):
        arrays = dict(zip([name, "other"], scores(2, 2).values(), strict=True))
        given = {"tasks": ["near", "far"], "held_out": "far", "failed": {name: [2]}}
        claim = {"id": "H1", "arm": "other", "beats": name, "tasks": "held_out"}
        found = analysed(arrays, hypotheses=[claim], labels=labels, **given).source
        stats = Contents("", None, found.design, found.stats, {}, ()).stats
        return [*stats.warnings, stats.comparisons[0].sentence, stats.task_label("far")]

    assert said(word, **{word: "Mine"}) == said("Mine")


def test_an_analysis_has_its_further_metrics_in_the_paper(tmp_path):
    rows = [(arm, seed, seed + 0.5, 1.4 + seed - 2) for arm in "ab" for seed in range(5)]
    table = pd.DataFrame(rows, columns=["arm", "seed", "return", "cost"])
    table.loc[table.arm == "b", ["return", "cost"]] += 10
    claim = {"id": "H1", "arm": "a", "beats": "b", "metric": "cost"}
    texts = paper_of(rltrials.analyze(table, hypotheses=[claim]), tmp_path)
    assert "a & 1.40 (" in texts["metrics"] and "\\input{metrics}" in texts["main"]
    assert "caption{Return at the end" in texts["scores"]


def test_a_large_study_has_one_table_by_task_and_no_pages_of_undecidable_pairs(tmp_path):
    arrays = {name: 1e-3 * values for name, values in scores(6, 26, seeds=3).items()}
    texts = paper_of(analysed(arrays), tmp_path)
    assert texts["tasks"].count("toprule") == 1 and "interval" not in texts["tasks"]
    assert f"& {arrays['arm5'][:, 25, -1].mean():#.3g} \\\\" in texts["tasks"]
    assert texts["hypotheses"] == "" and "seeds would do" in texts["cautions"]


def test_the_large_type_of_a_style_overlaps_nowhere():
    arrays = {name: 1e-4 * values for name, values in scores(2, 2).items()}
    results = analysed(arrays, figures={"style": "ggplot", "width": 5.5})
    plot = results.plot("aggregates")
    boxes = [axes.title.get_window_extent() for axes in plot.axes]
    for axes in plot.axes:
        low, high = axes.get_xlim()
        ticks = (it for it in axes.get_xticklabels() if low <= it.get_position()[0] <= high)
        boxes += [tick.get_window_extent() for tick in ticks]
    assert len(boxes) > 8 and not [1 for a, b in combinations(boxes, 2) if a.overlaps(b)]
    label = (plot := results.plot("performance_profiles")).axes[0].yaxis.label
    assert label.get_window_extent().y1 <= plot.bbox.y1
