import csv
import io
import math

from hypothesis import example, given
from hypothesis import strategies as st

from rltrials.analysis.score_tables import read_score_table
from rltrials.analysis.scores import ScoreTable
from rltrials.cli.analyze import analyze
from rltrials.report.ledger import write_ledger
from rltrials.storage.attempts import Attempt
from rltrials.storage.escaping import csv_text, unescape_cell
from rltrials.storage.paths import StudyPaths
from rltrials.storage.stats import Stats


@given(st.text("=+-@'\" \t\n,a1"))
@example("'=a")
def test_any_name_is_text_and_can_be_had_back(name):
    ((cell, number, blank),) = csv.reader(io.StringIO(csv_text([[name, -1e-7, None]])))
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert (unescape_cell(cell), float(number), blank) == (name, -1e-7, "")


def test_analyze_gets_the_true_names_back(tmp_path):
    rows = [["=a", seed, "@t", -1.5] for seed in (1, 2)]
    (tmp_path / "scores.csv").write_text(csv_text([["arm", "seed", "task", "score"], *rows]))
    analyze([tmp_path / "scores.csv"], "score", tmp_path, figures=False)
    stats = Stats.read(tmp_path / "stats.json")
    assert (stats.tasks, stats.arms["=a"].mean) == (["@t"], -1.5)


def test_a_study_reads_its_own_table_back_exactly(tmp_path):
    rows = [["NA", None, "@t", 0, 0.1 + 0.2], ["-a", 7, "007", 10, 1.8476447384189623e-07]]
    (tmp_path / "scores.csv").write_text(csv_text([["arm", "seed", "task", "step", "+x"], *rows]))
    assert read_score_table(tmp_path / "scores.csv").to_dict("list") == {
        "arm": ["NA", "-a"],
        "seed": ["", "7"],
        "task": ["@t", "007"],
        "step": [0, 10],
        "+x": [row[-1] for row in rows],
    }


def test_the_analysis_takes_the_rows_as_they_are_and_knows_their_lines(tmp_path):
    header, path = ["arm", "seed", "task", "step", "x", "run_failed"], tmp_path / "scores.csv"
    rows = [["NA", None, "@t", 0, 0.1 + 0.2, 0], ["-a", 2**60 + 1, "007", 10, None, 1]]
    first, second = ScoreTable.from_study([header, *rows], path).of("x").itertuples()
    assert (first.arm, first.seed, first.value, first.failed) == ("NA", "", 0.1 + 0.2, False)
    assert (second.seed, second.task, second.failed) == (str(2**60 + 1), "007", True)
    assert math.isnan(second.value) and second.where == f"{path}, line 3"


def test_the_ledger_holds_no_formula_and_no_markup(tmp_path):
    study = StudyPaths(tmp_path)
    Attempt(
        run="runs/a/1",
        job="train",
        attempt=1,
        arm="_a_",
        seed=1,
        status="finished",
        started=0,
        started_utc="2026-01-01T00:00:00Z",
        hardware="=1|2",
        host="host",
        slurm_job=None,
        gpus=0,
        visible_gpus=None,
        commit=None,
        dirty=None,
        packages={},
        log="train-1.log",
        warnings=["<script> & $x$ in rom_sha1"],
    ).write(study.run("runs/a/1").attempt("train", 1))
    write_ledger(study)
    (row,) = csv.DictReader((tmp_path / "ledger.csv").read_text().splitlines())
    assert (row["arm"], row["hardware"]) == ("_a_", "'=1|2")
    page = (tmp_path / "ledger.md").read_text()
    for escaped in (r"&lt;script&gt; &amp; \$x\$ in rom_sha1", r"| \_a\_ |", r"| =1\|2 |"):
        assert escaped in page
