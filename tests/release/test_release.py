"""What release 0.1.0 wrote opens in every later one. write.py made the archives with it.

These tests use only the public interface, and are not to be changed along with the code.
"""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

HERE = Path(__file__).parent
common = SimpleNamespace(**runpy.run_path(str(HERE / "common.py")))
cli, table, unpack = common.cli, common.table, common.unpack

pytestmark = pytest.mark.slow


def read(file):
    return json.loads(file.read_text())


def assert_rows_kept(rows, released):
    """Later releases may add columns."""
    assert len(rows) == len(released)
    for row, old in zip(rows, released, strict=True):
        assert {column: row[column] for column in old} == old


def work(results):
    """The files that only training or evaluation writes."""
    patterns = ("trained.json", "curve.jsonl", "snapshots/*/*", "evaluation-*.json", "attempts/*")
    files = [file for pattern in patterns for file in results.glob(f"*/*/*/{pattern}")]
    return {file: file.read_bytes() for file in files}


@pytest.mark.parametrize("rebuilt", [False, True], ids=["as it was left", "without summaries"])
def test_a_finished_study_redoes_no_work(tmp_path, rebuilt):
    results = unpack("finished", tmp_path) / "results/finished"
    registration = tmp_path / "finished.registration.json"
    done, registered = work(results), read(registration)
    tables = {name: table(results / name) for name in ("scores.csv", "episodes.csv", "ledger.csv")}
    if rebuilt:
        shutil.rmtree(tmp_path / ".snakemake")
        shutil.rmtree(results / "figures")
        for name in (*tables, "stats.json", "ledger.md", "report.html"):
            (results / name).unlink()
        cli(tmp_path, "run", "plan.yaml")
        assert "Four episodes were too few" in (results / "report.html").read_text()
        assert all((results / f"figures/{name}.svg").exists() for name in ("arrivals", "earned"))
    else:
        status = cli(tmp_path, "status", "plan.yaml")
        assert "done" in status and "waiting" not in status
        cli(tmp_path, "run", "plan.yaml")

    assert work(results) == done
    for name, released in tables.items():
        assert_rows_kept(table(results / name), released)
    assert read(results / "stats.json")["registration"] == "amended"
    assert read(registration) == registered


def test_a_users_classes_give_the_same_scores_afresh(tmp_path):
    results = unpack("finished", tmp_path) / "results/finished"
    released = table(results / "scores.csv")
    for pattern in ("runs/learning/1-*", "baselines/random/1-*", "baselines/left/*"):
        shutil.rmtree(next(results.glob(pattern)))
    (results / "scores.csv").unlink()
    cli(tmp_path, "run", "plan.yaml", "results/finished/scores.csv")
    assert_rows_kept(table(results / "scores.csv"), released)


@pytest.mark.parametrize("name", ["table", "lantern", "tasks", "text", "review"])
def test_a_killed_run_goes_on_from_its_checkpoint(tmp_path, name):
    results = unpack(name, tmp_path) / "results" / name
    budget = yaml.safe_load((tmp_path / "plan.yaml").read_text())["budget"]
    runs = sorted(results.glob("runs/*/*"))
    saved = {run: max(int(f.stem) for f in run.glob("checkpoints/[0-9]*.ckpt")) for run in runs}
    inputs = sorted(results.glob("inputs/*"))
    assert runs

    cli(tmp_path, "status", "plan.yaml")
    cli(tmp_path, "run", "plan.yaml", *(f"results/{name}/{n}.csv" for n in ("scores", "ledger")))

    assert (sorted(results.glob("runs/*/*")), sorted(results.glob("inputs/*"))) == (runs, inputs)
    ledger, scores = table(results / "ledger.csv"), table(results / "scores.csv")
    for run in runs:
        rows = [row for row in ledger if (row["job"], row["arm"]) == ("train", run.parent.name)]
        assert [row["status"] for row in rows] == ["killed", "done"]
        assert 0 < int(rows[1]["steps"]) == budget - saved[run] < budget
        assert {int(row["step"]) for row in scores if row["arm"] == run.parent.name} == {budget}
    if name == "table":  # Plain Python, so every processor gives the same numbers.
        released = read(HERE / "table.json")
        assert_rows_kept(scores, released["scores"])
        assert (runs[0] / f"snapshots/{budget}/values.json").read_text() == released["values"]


@pytest.mark.parametrize("name", ["tasks-export", "lantern-export"])
def test_an_exported_policy_acts_as_it_did(tmp_path, name):
    assert common.actions(unpack(name, tmp_path)) == read(HERE / f"{name}.json")["actions"]


@pytest.mark.parametrize("name", read(HERE / "names.json"))
def test_a_bundled_plan_keeps_its_names_and_its_registration(tmp_path, name):
    released = read(HERE / "names.json")[name]
    # An example's code is in its hashes, so the release's copy lets today's be edited.
    example = name.startswith("examples/")
    name = {"config.yaml": "studies/observations.yaml"}.get(name, name)  # No longer the default.
    plan = (unpack("examples", tmp_path) if example else HERE.parents[1]) / name
    # A plan that needs an amendment is refused here.
    assert common.names(plan, plan.parent if example else tmp_path) == released["names"]
    if released["registration"]:
        study = yaml.safe_load(plan.read_text())["study"]
        entry = read(plan.with_name(f"{study}.registration.json"))
        assert [e["hash"] for e in [entry, *entry["deviations"]]] == released["registration"]
