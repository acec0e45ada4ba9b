import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from rltrials.cli.analysis import analyze
from rltrials.storage.attempts import Attempt
from rltrials.storage.escaping import csv_text, unescape_cell
from rltrials.storage.files import read_json
from rltrials.storage.ledger import write_ledger


@given(st.text("=+-@'\" \t\n,a1"))
@example("'=a")
def test_any_name_is_text_and_can_be_had_back(name):
    ((cell, number, blank),) = csv.reader(io.StringIO(csv_text([[name, -1e-7, None]])))
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert (unescape_cell(cell), float(number), blank) == (name, -1e-7, "")


def test_analyze_gets_the_true_names_back(tmp_path):
    rows = [["=a", seed, "@t", -1.5] for seed in (1, 2)]
    (tmp_path / "scores.csv").write_text(csv_text([["arm", "seed", "task", "score"], *rows]))
    analyze(tmp_path / "scores.csv", "score", tmp_path, figures=False)
    stats = read_json(tmp_path / "stats.json")
    assert (stats["tasks"], stats["arms"]["=a"]["mean"]) == (["@t"], -1.5)


def test_the_ledger_holds_no_formula_and_no_markup(tmp_path):
    attempt = Attempt(tmp_path, "runs/a/1", "train", 1, 0, arm="_a_", seed=1, hardware="=1|2")
    with attempt.running() as record:
        record["warnings"].append("<script> & $x$ in rom_sha1")
    write_ledger(tmp_path, tmp_path)
    (row,) = csv.DictReader((tmp_path / "ledger.csv").read_text().splitlines())
    assert (row["arm"], row["hardware"]) == ("_a_", "'=1|2")
    page = (tmp_path / "ledger.md").read_text()
    for escaped in (r"&lt;script&gt; &amp; \$x\$ in rom_sha1", r"| \_a\_ |", r"| =1\|2 |"):
        assert escaped in page
