"""Edited summaries are made again, and a copied study loses nothing."""

import os
import random
import re
import shutil
import time

import pytest

from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.evaluate import evaluate
from rltrials.report.figures.catalog import study_figures
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import RESULTS_FOLDERS, glob
from rltrials.storage.records import unfinished
from rltrials.storage.runs import EvaluationRecord
from rltrials.verify.folder import verify
from rltrials.workflow.finished_work import outdated_rule, reset_future_times

pytestmark = pytest.mark.slow


def strip(lab):
    for path in [*lab.results.rglob("snapshots"), *lab.results.rglob(".*")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def work(lab):
    patterns = ("*/*/*/*.json", "*/*/*/curve.jsonl", "attempts/**/*.json")
    return {path: path.read_bytes() for pattern in patterns for path in lab.results.glob(pattern)}


def edit(path, old, new):
    """Leaves the file's time as it was."""
    stamp, text = path.stat().st_mtime_ns, path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(stamp, stamp))


def test_a_stripped_clone_with_an_edited_table_redraws_its_report(finished):
    stats, done = finished.json("stats.json"), work(finished)
    table = (finished.results / "scores.csv").read_text()
    strip(finished)
    edit(finished.results / "scores.csv", ",1000,2.", ",1000,92.")
    generator = random.Random(0)
    for path in sorted(finished.results.rglob("*")):
        os.utime(path, (stamp := time.time() + generator.uniform(-1e5, 1e5), stamp))
    finished.run_paths("a").trained.touch()
    jobs = set(re.findall(r"(?m)^(?:local)?rule (\w+):", finished.run("--dry-run", "--verbose")))
    assert jobs - {"ledger"} == {"scores", "stats", "figure", "report", "all"}
    assert "scores.csv was edited" in finished.run("results/tiny/stats.json")
    for name in study_figures((study := finished.study()).grid):
        summaries.figure(study, name)
    summaries.report(study)
    assert work(finished) == done and not (finished.results / "logs/train").exists()
    assert finished.json("stats.json") == stats
    assert (finished.results / "scores.csv").read_text() == table
    findings = verify(finished.results)
    assert not findings.faults and any("are absent" in limit for limit in findings.limits)
    assert str(finished.results.parent) in RESULTS_FOLDERS.read_text()


def test_a_job_that_is_repeated_in_a_stripped_copy_finds_its_work_done(finished):
    done = work(finished)
    strip(finished)
    target = finished.grid().evaluation_file(next(iter(finished.grid().runs.values())))
    finished.run(target.relative_to(finished.folder), "--forcerun", "train")
    assert (finished.results / "logs/evaluate/a").exists()
    assert work(finished) == done


def test_times_that_are_past_are_left_alone(finished):
    ages = finished.ages()
    reset_future_times(finished.study())
    assert finished.ages() == ages and outdated_rule(finished.study()) is None


@pytest.mark.parametrize(
    ("name", "old", "rule"),
    [
        ("scores.csv", "b,1", "scores"),
        ("episodes.csv", "b,1", "scores"),
        ("stats.json", "better", "scores"),
        ("report.html", "better", "report"),
    ],
)
def test_an_edited_summary_is_made_again(finished, name, old, rule):
    edit(finished.results / name, old, "worse")
    assert outdated_rule(finished.study()) == rule
    assert (finished.study().stats() is None) == (name == "stats.json")


def test_statistics_of_other_scores_are_made_again(finished, finish):
    finish(finished, exploratory=True, seeds=[1, 2])
    shutil.copy(finished.results / "exploratory/stats.json", finished.results)
    (finished.results / "report.html").unlink()
    assert outdated_rule(finished.study()) == "scores"


def test_a_lost_copy_of_the_registration_gives_the_workflow_a_job(finished):
    (finished.results / "registration.json").unlink()
    assert outdated_rule(finished.study()) == "scores"


def test_the_extra_files_of_a_mac_are_ignored(finished, finish):
    stats, frozen = finished.json("stats.json"), finished.study().freeze()
    plans = set(frozen.parent.iterdir())
    for path in list(finished.results.rglob("*.json")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7Mac OS X")
    assert not verify(finished.results).faults
    assert set(glob(finished.grid().paths.frozen_plan("*"))) == plans
    finish(finished)
    assert finished.json("stats.json") == stats


def test_an_unfinished_evaluation_never_replaces_a_finished_one(finished):
    study, run = finished.study(), finished.run_paths("a")
    record = EvaluationRecord.read(file := run.evaluation(study.grid.evaluation_key))
    done, record.evaluations = file.read_bytes(), []
    record.write(unfinished(file))
    shutil.rmtree(run.folder / "snapshots")
    evaluate(study, run.name, 1, 0)
    assert file.read_bytes() == done


def test_the_advice_on_a_moved_run_works(bandit, finish):
    before = finish(bandit, arms={"c": {"learner": {"epsilon": 0.3}}}).stats().arms["c"].scores
    (bandit.results / "runs/c").rename(bandit.results / "runs/d")
    bandit.edit(arms={"d": {"learner": {"epsilon": 0.3}}})
    with pytest.raises(UserError, match=r"moved from \S+runs/c/1-.*Move it back"):
        finish(bandit)
    (bandit.results / "runs/d").rename(bandit.results / "runs/c")
    study = finish(bandit)
    assert study.stats().arms["d"].scores == before
    assert [a.arm for a in read_attempts(study.paths) if a.job == "train"] == ["a", "b", "d"]


def test_verdicts_never_come_from_a_table(finished):
    stats = finished.json("stats.json")
    edit(finished.results / "scores.csv", ",1000,2.", ",1000,92.")
    summaries.stats(finished.study())
    assert finished.json("stats.json") == stats


def test_an_edited_or_borrowed_evaluation_is_refused_and_then_restored(finished, finish):
    stats = finished.json("stats.json")
    ours, theirs = (next(finished.run_folder(arm).glob("evaluation-*")) for arm in "ba")
    edit(ours, '"length": 5.0', '"length": 6.0')
    with pytest.raises(UserError, match="no longer matches its hash"):
        summaries.scores(finished.study())
    shutil.copy(theirs, ours)
    with pytest.raises(UserError, match="is a copy of another evaluation, that of runs/a/1-"):
        summaries.scores(finished.study())
    ours.unlink()
    finish(finished)
    assert finished.json("stats.json") == stats
