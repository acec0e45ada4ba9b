"""What a release wrote opens in every later one. write.py made each format's archives with it.

format-2/retired is a `git archive` of that release's plans that are no longer bundled.

These tests use only the public interface, and are not to be changed along with the code.
"""

import html
import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import rltrials

HERE = Path(__file__).parent
common = SimpleNamespace(**runpy.run_path(str(HERE / "common.py")))
cli, summaries, table, unpack = common.cli, common.summaries, common.table, common.unpack

pytestmark = pytest.mark.slow

TABLES = ("scores.csv", "episodes.csv", "ledger.csv")
TRAINING = ("trained.json", "trial.json", "curve.jsonl", "snapshots/*/*", "work/*")


def archives(pattern):
    """The names of those archives, of every format."""
    files = sorted(HERE.glob(f"format-*/{pattern}.tar.xz"))
    assert files
    return [str(file.relative_to(HERE)).removesuffix(".tar.xz") for file in files]


def stored(archive, folder):
    """Unpack a study, and return the folder of its results."""
    return unpack(archive, folder) / "results" / Path(archive).name


def read(file):
    return json.loads(file.read_text())


def assert_rows_kept(rows, released):
    """Later releases may add columns."""
    assert len(rows) == len(released)
    for row, old in zip(rows, released, strict=True):
        assert {column: row[column] for column in old} == old


def contents(results, *patterns):
    files = [file for pattern in patterns for file in results.glob(f"*/*/*/{pattern}")]
    return {file: file.read_bytes() for file in files if file.is_file()}


def training(results):
    """The files that only training writes."""
    return contents(results, *TRAINING, "attempts/train-*")


def work(results):
    """What only training or evaluation writes."""
    evaluations = contents(results, "evaluation-*.json")
    # The migration adds hashes to an evaluation of format 1.
    played = {file: json.loads(text)["evaluations"] for file, text in evaluations.items()}
    return contents(results, *TRAINING, "attempts/*") | played


def verdicts(results):
    return [(c["verdict"], c["supported"]) for c in read(results / "stats.json")["comparisons"]]


def assert_opens(results):
    """`status`, `load` and `verify` read a finished study."""
    folder = results.parents[1]
    assert "done" in cli(folder, "status", "plan.yaml")
    study = rltrials.load(results)
    assert len(study.scores) == len(table(results / "scores.csv")) > 0
    assert len(study.episodes) == len(table(results / "episodes.csv"))
    assert len(study.curves) and len(study.ledger)
    cli(folder, "verify", results)


@pytest.mark.parametrize("name", ["staged", "imported", "suite", "dataset", "secret"])
def test_a_finished_study_opens_and_keeps_its_work_and_its_verdicts(tmp_path, name):
    results = stored(f"format-2/{name}", tmp_path)
    registration = tmp_path / f"{name}.registration.json"
    done, registered, decided = work(results), read(registration), verdicts(results)
    tables = {file: table(results / file) for file in TABLES}
    assert_opens(results)

    for file in (*TABLES, "stats.json"):
        (results / file).unlink()
    cli(tmp_path, "run", "plan.yaml", *(["all", "paper"] if name == "staged" else summaries(name)))

    assert (work(results), read(registration), verdicts(results)) == (done, registered, decided)
    for file, released in tables.items():
        assert_rows_kept(table(results / file), released)
    assert not read(results / "stats.json")["corrections"]
    cli(tmp_path, "verify", results, "--plan", "plan.yaml")
    if name == "staged":
        report = (results / "report.html").read_text()
        assert "The margin was too wide" in report and "Renamed a variable" in report


@pytest.mark.parametrize("name", ["diverged", "diverged-at-a-look", "copies", "overshoot"])
def test_a_false_verdict_is_withdrawn_and_the_report_says_so(tmp_path, name):
    results = stored(f"format-2/{name}", tmp_path)
    trained, claims = training(results), read(results / "stats.json")["comparisons"]
    assert all(claim["supported"] for claim in claims)
    assert_opens(results)

    cli(tmp_path, "run", "plan.yaml")

    assert training(results) == trained
    assert [supported for _, supported in verdicts(results)] == [False] * len(claims)
    corrections = read(results / "stats.json")["corrections"]
    for claim in claims:
        old = claim["verdict"].replace("_", "-")
        assert any(claim["id"] in text and old in text for text in corrections)
    report = html.unescape((results / "report.html").read_text())
    assert all(text in report for text in corrections)
    cli(tmp_path, "verify", results)

    # The old verdicts are gone from stats.json by now, and still must not be forgotten.
    (results / "stats.json").unlink()
    cli(tmp_path, "run", "plan.yaml", *summaries(name))
    assert read(results / "stats.json")["corrections"] == corrections


@pytest.mark.parametrize("rebuilt", [False, True], ids=["as it was left", "without summaries"])
def test_a_finished_study_redoes_no_work(tmp_path, rebuilt):
    results = stored("format-1/finished", tmp_path)
    registration = tmp_path / "finished.registration.json"
    done, registered = work(results), read(registration)
    tables = {name: table(results / name) for name in TABLES}
    if rebuilt:
        shutil.rmtree(tmp_path / ".snakemake")
        shutil.rmtree(results / "figures")
        for name in (*tables, "stats.json", "ledger.md", "report.html"):
            (results / name).unlink()
        cli(tmp_path, "run", "plan.yaml")
        assert "Four episodes were too few" in (results / "report.html").read_text()
        assert all((results / f"figures/{name}.svg").exists() for name in ("arrivals", "earned"))
    else:
        assert_opens(results)
        assert "waiting" not in cli(tmp_path, "status", "plan.yaml")
        cli(tmp_path, "run", "plan.yaml")

    assert work(results) == done
    for name, released in tables.items():
        assert_rows_kept(table(results / name), released)
    assert read(results / "stats.json")["registration"] == "amended"
    assert read(registration) == registered


def test_a_users_classes_give_the_same_scores_afresh(tmp_path):
    results = stored("format-1/finished", tmp_path)
    released = table(results / "scores.csv")
    for pattern in ("runs/learning/1-*", "baselines/random/1-*", "baselines/left/*"):
        shutil.rmtree(next(results.glob(pattern)))
    (results / "scores.csv").unlink()
    cli(tmp_path, "run", "plan.yaml", "results/finished/scores.csv")
    assert_rows_kept(table(results / "scores.csv"), released)


KILLED = ("table", "lantern", "tasks", "control", "text", "review")
KILLED += ("board", "bugs", "functions", "mujoco")


@pytest.mark.parametrize("archive", [archive for name in KILLED for archive in archives(name)])
def test_a_killed_run_goes_on_from_its_checkpoint(tmp_path, archive):
    results = stored(archive, tmp_path)
    plan = yaml.safe_load((tmp_path / "plan.yaml").read_text())
    runs = sorted(results.glob("runs/*/*"))
    saved = {run: max(int(f.stem) for f in run.glob("checkpoints/[0-9]*.ckpt")) for run in runs}
    inputs = sorted(results.glob("inputs/*"))
    assert runs

    cli(tmp_path, "status", "plan.yaml")
    cli(tmp_path, "run", "plan.yaml", *summaries(results.name))
    cli(tmp_path, "verify", results)

    assert (sorted(results.glob("runs/*/*")), sorted(results.glob("inputs/*"))) == (runs, inputs)
    ledger, scores = table(results / "ledger.csv"), table(results / "scores.csv")
    for run in runs:
        budget = common.budget_of(run.parent.name, plan)
        rows = [row for row in ledger if (row["job"], row["arm"]) == ("train", run.parent.name)]
        assert [row["status"] for row in rows] == ["killed", "done"]
        assert 0 < int(rows[1]["steps"]) == budget - saved[run] < budget
        assert {int(row["step"]) for row in scores if row["arm"] == run.parent.name} == {budget}
    if results.name == "table":  # Plain Python, so every processor gives the same numbers.
        released = read(HERE / f"{archive}.json")
        assert_rows_kept(scores, released["scores"])
        assert (runs[0] / f"snapshots/{budget}/values.json").read_text() == released["values"]


@pytest.mark.parametrize("name", archives("*-export"))
def test_an_exported_policy_acts_as_it_did(tmp_path, name):
    assert common.actions(unpack(name, tmp_path)) == read(HERE / f"{name}.json")["actions"]


@pytest.mark.parametrize(
    ("release", "name"),
    [(f.parent.name, name) for f in sorted(HERE.glob("format-*/names.json")) for name in read(f)],
)
def test_a_bundled_plan_keeps_its_names_and_its_registration(tmp_path, release, name):
    released = read(HERE / release / "names.json")[name]
    # An example's code is in its hashes, so the release's copy lets today's be edited.
    example = name.startswith("examples/")
    if (release, name) == ("format-1", "config.yaml"):
        name = "studies/observations.yaml"  # No longer the default.
    plan = unpack(f"{release}/examples" if example else "format-2/retired", tmp_path) / name
    if not plan.exists():  # Those in the archive were since replaced, but users hold their results.
        plan = HERE.parents[1] / name
    study, folder = yaml.safe_load(plan.read_text())["study"], plan.parent if example else tmp_path
    for path in released["names"]:  # As if the release had begun each of them.
        if path.count("/") != 2 or not path.endswith(".json"):
            (folder / "results" / study / path.split("/evaluation-")[0]).mkdir(parents=True)
    # A plan that needs an amendment is refused here.
    assert common.names(plan, folder) == released["names"]
    if released["registration"]:
        entry = read(plan.with_name(f"{study}.registration.json"))
        assert [e["hash"] for e in [entry, *entry["deviations"]]] == released["registration"]
