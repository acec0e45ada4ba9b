"""The paper export and the model cards of a study whose names and words are awkward."""

import re
import shutil
import subprocess
import unicodedata
from types import SimpleNamespace

import huggingface_hub
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rltrials.api.figures.fonts import fallback_style
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.report.figures.catalog import study_figures
from rltrials.report.paper.destination import destination
from rltrials.report.paper.latex import key, tex_with_code
from rltrials.report.paper.layout import latex_table
from rltrials.report.text.wording import outcome
from rltrials.report.text_table import Cell, Numeral, TextTable, numeral
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.stats import Comparison
from rltrials.study.registration import amend, bind_results, register
from rltrials.study.study import Study
from rltrials.workflow.report_inputs import ReportInputs

TEXT = r"=1+1 <script>alert(1)</script> & 100% a_b #1 \input{x} $5 ^2 ~y [z] |a| x--y café 中文"
LONG = "a_very_long_name_for_an_arm_that_goes_on_" + "WM" * 19 + "W"
ARMS = ["a_b", "a-b", "a.b", "_x_", "lr1e-4", "größe", "中文", "A+B", "plain", LONG]
CLAIMS = [
    {"id": "[1] <script> & 50% #_\\$^~{}", "arm": "a_b", "beats": LONG, "by": 1},
    {"id": "=H2", "arm": "中文", "equivalent_to": "größe", "margin": 2},
    {"id": "H3", "arm": "plain", "faster_than": "a-b", "reaches": 500, "step_share": 0.5},
]

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")  # The figures' font has no Chinese.


@pytest.fixture(scope="module")
def done(new_lab, finish):
    lab = new_lab()
    lab.write(
        question=TEXT,
        learner={"kind": "reinforce", "n_steps": 20},
        arms={name: {"learner": {"learning_rate": n / 100}} for n, name in enumerate(ARMS)},
        budget=20,
        hypotheses=CLAIMS,
        analysis={"resamples": 100},
    )
    register(lab.plan_file, lab.grid())
    lab.edit(budget=30)
    amend(lab.plan_file, lab.grid(), f"Too short, see /home/ada/notes.txt: {TEXT}")
    study = finish(lab)
    bind_results(study.grid, study.registration)
    for name in study_figures(study.grid):
        summaries.figure(study, name)
    summaries.paper(study)
    summaries.cards(study)
    return lab


@pytest.fixture(scope="module")
def latex(needs):
    needs(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex and poppler-utils")

    def compile(main):
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", main.name]
        run = subprocess.run(command, cwd=main.parent, capture_output=True, timeout=300)
        return run.returncode == 0, run.stdout.decode(errors="replace")

    return compile


@pytest.fixture(scope="module")
def compiled(done, latex, tmp_path_factory):
    folder = shutil.copytree(done.results / "paper", tmp_path_factory.mktemp("paper") / "copy")
    succeeded, log = latex(folder / "main.tex")
    assert succeeded, log
    return folder / "main.pdf", log


def squeezed(text):
    return "".join(unicodedata.normalize("NFC", text).split())


def printed(pdf):
    text = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True)
    return squeezed(text.replace("-\n", "-"))


@pytest.mark.slow
def test_awkward_text_prints_as_itself(compiled):
    text = printed(compiled[0])
    assert text.count(squeezed(TEXT)) == 2  # The question, and the reason for the deviation.
    for name in [*ARMS, *(claim["id"] for claim in CLAIMS)]:
        assert squeezed(name) in text


@pytest.mark.slow
def test_nothing_runs_off_the_page_and_fonts_are_embedded_outlines(compiled):
    pdf, log = compiled
    assert "Overfull" not in log and "too large" not in log
    fonts = subprocess.check_output(["pdffonts", pdf], text=True).splitlines()[2:]
    assert any("DejaVu" in font for font in fonts)  # Those of the figures.
    assert all(font.split()[-5] == "yes" for font in fonts)
    only_postscript_has_chinese = "pdf.fonttype" in fallback_style("中文")
    assert any("Type 3" in font for font in fonts) == only_postscript_has_chinese


@pytest.mark.slow
def test_the_methods_follow_the_plan(compiled):
    text = printed(compiled[0])
    for fact in (
        "on CartPole-v1. The baseline was random.",
        "trained for 30 steps, rounded up to whole updates, with 2 seeds",
        "Seeds 1, 2 Training steps 40 Evaluation episodes 3",
        "evaluated on 3 episodes of the task, with greedy actions",
        "from 100 resamples",
        "changed budget: 20 to 30. Its reason: Too short, see notes.txt",
        "two one-sided Welch tests",
    ):
        assert squeezed(fact).replace("-", "") in text.replace("-", "")
    for absent in ("/home/ada", "tuned", "Against a constant", "left out if", "reinforce ("):
        assert squeezed(absent) not in text
    prose = (compiled[0].parent / "methods.tex").read_text()
    assert " = " not in prose and "n\\rlchar{95}steps" not in prose
    assert r"{Tables~\ref{tab:tiny/settings} and \ref{tab:tiny/arms}}" in prose


@pytest.mark.slow
def test_every_number_in_a_table_is_a_macro(done):
    folder = done.results / "paper"
    macros = dict(
        re.findall(r"^\\rldefine\{(.*?)\}\{(.*)\}$", (folder / "macros.tex").read_text(), re.M)
    )
    for name, arm in done.json("stats.json")["arms"].items():
        assert macros[f"tiny/arm/{name}/iqm"] == numeral(arm["iqm"])
        assert macros[f"tiny/arm/{name}/seed/2"] == numeral(arm["scores"]["2"])
    assert macros["tiny/hypothesis/H3/arrived_a"] == "0"
    assert macros["tiny/compute/total/training_steps"] == str(len(ARMS) * 2 * 40)
    for name in ("scores", "hypotheses", "seeds", "metrics", "paired", "compute"):
        bodies = re.findall(
            r"midrule\n(.*?) \\\\\n\\bottom", (folder / f"{name}.tex").read_text(), re.S
        )
        rows = [row.split(" & ")[1:] for body in bodies for row in body.split(" \\\\\n")]
        cells = {cell for row in rows for cell in row}
        # An estimate may have its interval beside it, in brackets.
        parts = {part for it in cells - {*macros.values()} for part in it.rstrip(")").split(" (")}
        assert rows and parts <= set(macros.values())


@pytest.mark.slow
def test_the_table_of_hypotheses_says_what_the_report_says(done):
    first = Comparison(**done.json("stats.json")["comparisons"][0])
    refuted = first.model_copy(update={"verdict": "better", "supported": False})
    assert outcome(refuted) == "not supported: better"
    assert outcome(refuted.model_copy(update={"id": None})) == "better"
    assert outcome(refuted.model_copy(update={"excluded": ["a"]})) == "not tested"
    table = (done.results / "paper/hypotheses.tex").read_text()
    # No run reached the score, so the ratio can be anything.
    assert re.search(r"^H3: .* & Ratio of median steps & unknown & 1.000 & ", table, re.M)
    assert "continued" not in table


def test_backticks_in_a_caption_mark_code():
    assert tex_with_code("Of `x` and `y 5%`.") == r"Of \texttt{x} and \texttt{y 5\%}."


def test_exports_wait_for_the_ledger_and_refuse_part_of_a_study(lab):
    def inputs(**config):
        dag = SimpleNamespace(grid=lab.grid(**config), summaries=SummaryPaths(lab.results))
        return ReportInputs(dag).whole_study(None)

    assert lab.results / "ledger.csv" in inputs(only_seeds=[1, 2])
    with pytest.raises(SystemExit, match="leaves out 3 of 6"):
        inputs(only_seeds=[1])


@given(st.lists(st.text("a/(2F) %", max_size=4), min_size=1, max_size=3))
def test_a_key_can_be_read_back_so_none_collide(parts):
    def read(part):
        return re.sub(r"\((\w+)\)", lambda found: chr(int(found[1], 16)), part)

    assert [read(part) for part in key(parts).split("/")] == parts


@pytest.mark.slow
def test_a_table_of_any_size_fits(done, latex, tmp_path):
    rows = [[f"{LONG}{row}", *["12,345,678"] * 11, TEXT] for row in range(25)]
    table = latex_table(TextTable.of([["Arm", *ARMS, "x", "y"], *rows], "Large."), "tab:large")
    shutil.copy(done.results / "paper/macros.tex", tmp_path)
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\input{macros}\extrafloats{99}\begin{document}"
        + table
        + r"\end{document}"
    )
    succeeded, log = latex(tmp_path / "main.tex")
    assert succeeded and "Overfull" not in log and "too large" not in log, log
    assert printed(tmp_path / "main.pdf").count("12,345,678") == 25 * 11


@pytest.mark.parametrize(("rows", "columns"), [(2, 10), (2, 20), (3, 5), (6, 10), (26, 5), (45, 3)])
def test_a_table_that_a_page_can_hold_is_one_float(rows, columns):
    cell = Cell(Numeral("1,234"), ["1,000 to 1,500"])
    header = ["Task", *(f"method {n}" for n in range(columns))]
    body = [[f"task {n}", *[cell] * columns] for n in range(rows)]
    text = latex_table(TextTable.of([header, *body], "Scores."), "tab:scores")
    assert text.count(r"\begin{rltable}") == 1 and text.count("1{,}234") == rows * columns
    assert rows > 3 or text.count(r"\toprule") == 1


@pytest.mark.slow
def test_two_studies_share_a_paper_and_an_unknown_name_stops_it(done, latex, tmp_path):
    grid = done.grid(paper=tmp_path)
    summaries.paper(Study(done.plan_file, grid, None))
    # Without hypotheses or baselines, and outside the registration.
    grid = done.grid(paper=tmp_path, exploratory=True, hypotheses=[], baselines=[], seeds=[1])
    other = Study(done.plan_file, grid, None)
    summaries.scores(other)
    summaries.stats(other)
    shutil.copytree(done.results / "figures", other.summaries.figures)
    summaries.paper(other)
    document = (
        r"\documentclass[twocolumn]{article}\input{tiny/macros}\input{tiny-exploratory/macros}"
        r"\begin{document}\section{\rlresult{tiny/arm/größe/n} or $\rlresult{tiny-exploratory/%s}$}"
        r"\input{tiny/figures/aggregate_iqm}\input{tiny/scores}\input{tiny-exploratory/methods}"
        r"\end{document}"
    )
    main = tmp_path / "main.tex"
    main.write_text(document % "pair/a_b/a-b/n_a")
    succeeded, log = latex(main)
    assert succeeded and "Overfull" not in log, log
    assert "2or1" in printed(tmp_path / "main.pdf")
    assert "isexploratory" in printed(tmp_path / "main.pdf").replace("-", "")
    main.write_text(document % "arm/a_c/n")
    succeeded, log = latex(main)
    assert not succeeded and "There is no result tiny-exploratory/arm/a_c/n" in log


@pytest.mark.slow
def test_a_tuned_study_reports_its_search_and_the_winners_settings(done, lab, finish, latex):
    lab.write_one_run(
        learner={"kind": "reinforce", "n_steps": 32},
        tuning={"space": {"learning_rate": [1e-5, 2e-5]}, "trials": 2, "budget": 32, "episodes": 2},
    )
    study = finish(lab)
    shutil.copytree(done.results / "figures", lab.results / "figures")
    summaries.paper(study)
    summaries.cards(study)
    succeeded, log = latex(lab.results / "paper/main.tex")
    assert succeeded and "Overfull" not in log, log
    text, rate = (
        printed(lab.results / "paper/main.pdf"),
        study.grid.arms["slow"].learner.learning_rate,
    )
    assert "tunedin2trials" in text and "besttuningtrial" in text
    assert f"learning_rate{rate}" in text and "among1e-05,2e-05" in text
    assert (
        r"\rldefine{tiny/tuning/slow/trials}{2}" in (lab.results / "paper/macros.tex").read_text()
    )
    assert f"| learner.learning_rate | {rate} |" in (lab.results / "cards/slow/1.md").read_text()


@pytest.mark.slow
def test_the_target_copies_even_when_nothing_is_out_of_date(done, tmp_path):
    (tmp_path / "main.tex").write_text("The user's paper.")
    before = (done.results / "stats.json").stat().st_mtime_ns
    done.run("paper", "cards", "--config", f"paper={tmp_path}")
    assert (done.results / "stats.json").stat().st_mtime_ns == before
    assert (tmp_path / "main.tex").read_text() == "The user's paper."
    for name in ("macros.tex", "figures/aggregate_iqm.pdf"):
        copy, original = tmp_path / "tiny" / name, done.results / "paper" / name
        assert copy.read_bytes() == original.read_bytes()


@pytest.mark.parametrize(("place", "fault"), [("plan.yaml", "is a file"), ("results", "among")])
@pytest.mark.slow
def test_a_place_that_is_no_paper_is_refused(done, place, fault):
    with pytest.raises(UserError, match=fault):
        destination(Study(done.plan_file, done.grid(paper=done.folder / place), None))


@pytest.mark.slow
def test_each_run_has_a_card_with_its_own_results(done):
    stats = done.json("stats.json")
    assert len(list(done.results.glob("cards/*/*.md"))) == len(ARMS) * 2
    for arm in ("_x_", "中文"):
        card = huggingface_hub.ModelCard((done.results / f"cards/{arm}/2.md").read_text())
        (result,) = card.data.eval_results
        assert result.metric_value == pytest.approx(stats["arms"][arm]["scores"]["2"])
        assert card.data.license is None
        page = MarkdownIt().enable("table").render(card.text)
        low, high = map(numeral, stats["arms"][arm]["iqm_ci"])
        assert re.search(
            rf"<td>{arm}( \(unstable\))? \(this arm\)</td>(\n.*){{2}}\n<td>{low} to {high}<", page
        )
        assert "<td>random (baseline)</td>" in page and "had 1 deviation" in page
        assert page.count(TEXT.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")) == 2
        assert "<script" not in page and "/home/ada" not in page
