"""A study is called registered before any result existed only if it was."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from rltrials.cli.register import register as register_command
from rltrials.report.text.wording import registration_status
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import RESULTS_FOLDERS
from rltrials.study import registration
from rltrials.study.registration import amend, register

pytestmark = pytest.mark.slow


def add_comment(lab):
    with (lab.folder / "world.py").open("a") as file:
        file.write("# Tidied up.\n")


@pytest.fixture
def later(monkeypatch):
    """Registrations are made a minute from now, as times are kept to the second."""
    time = (datetime.now(UTC) + timedelta(minutes=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    monkeypatch.setattr(registration, "utc_now", lambda: time)


@pytest.mark.parametrize("results", ["scratch", "far/scratch"])
def test_an_overlay_and_a_comment_hide_no_result(bandit, finish, results):
    finish(bandit, results=results)
    if results == "scratch":
        shutil.rmtree(".snakemake")
    add_comment(bandit)
    assert register(bandit.plan_file, bandit.grid()).results_existed
    stats = finish(bandit).stats()
    assert "after results existed" in registration_status(stats)
    assert "already existed in scratch/tiny, for 2 runs" in stats.disclosures[0]


@pytest.mark.parametrize("command", ["register", "amend"])
def test_the_ledger_corrects_a_command_that_missed_the_results(bandit, finish, command, request):
    if command == "amend":
        register(bandit.plan_file, bandit.grid())
    finish(bandit, results="far/scratch")
    RESULTS_FOLDERS.unlink()  # As if the command were given in another folder.
    with (bandit.folder / "world.py").open("a") as file:
        file.write("UNUSED = 1\n")
    request.getfixturevalue("later")
    arguments = (bandit.plan_file, bandit.grid())
    entry = register(*arguments) if command == "register" else amend(*arguments, "A constant")
    assert not entry.results_existed
    headline = registration_status(finish(bandit, results="far/scratch").stats())
    assert headline.endswith("after results existed.")
    assert ("before any result existed" in headline) == (command == "amend")


@pytest.mark.parametrize("edited", [False, True], ids=["as it is", "with a comment"])
def test_a_renamed_study_says_that_its_runs_exist_beside_it(finished, edited, capsys):
    finished.edit(study="again", arms={"c": {"learner": {"epsilon": 0.2}}})
    if edited:
        add_comment(finished)
    register_command([finished.plan_file])
    said = capsys.readouterr().out
    assert "after results existed" in said and "existed in results/tiny, for 8 runs" in said


def test_a_study_remembers_results_that_no_longer_lie_beside_it(bandit, finish):
    finish(bandit, study="first")
    register(bandit.plan_file, bandit.grid())
    before = finish(bandit).stats().disclosures
    shutil.rmtree(bandit.folder / "results/first")
    assert finish(bandit).stats().disclosures == before != []


def test_a_pilot_on_other_seeds_is_no_result(finished):
    finished.edit(study="main", seeds=[11, 12])
    assert not register(finished.plan_file, finished.grid()).results_existed


def test_runs_that_were_copied_in_bring_their_times(bandit, finish, later):
    finish(bandit, results="far/cluster")
    (bandit.folder / "far/cluster/tiny/runs").rename(bandit.folder / "fetched")
    shutil.rmtree(bandit.folder / "far")
    assert not register(bandit.plan_file, bandit.grid()).results_existed
    shutil.copytree(bandit.folder / "fetched", bandit.results / "runs")
    for _ in range(2):
        study = finish(bandit)
        assert registration_status(study.stats()).endswith("after results existed.")
        assert len(read_attempts(study.paths)) == 4


def test_a_claim_about_imported_scores_follows_its_results(bandit):
    (bandit.folder / "old.csv").write_text("seed,score\n1,4\n2,5\n")
    bandit.edit(arms={"old": {"logs": {"files": "old.csv", "key": "score"}}})
    for arm, other in (("a", "old"), ("old", "a")):
        grid = bandit.grid(study=arm, hypotheses=[{"id": "H1", "arm": arm, "beats": other}])
        assert register(bandit.plan_file, grid).results_existed == (arm == "old")


def test_a_backup_is_no_other_result(finished, finish):
    shutil.copytree(finished.results, finished.results.with_name("backup"))
    stats = finish(finished).stats()
    assert not stats.registered.results_existed and stats.disclosures == []


def test_deleted_runs_are_still_results(bandit, finish):
    finish(bandit)
    shutil.rmtree(bandit.results / "runs")
    assert register(bandit.plan_file, bandit.grid()).results_existed


def test_the_headline_counts_the_amendments_after_results(bandit, finish):
    register(bandit.plan_file, bandit.grid(budget=2000))
    amend(bandit.plan_file, bandit.grid(), "Shorter")
    finish(bandit)
    bandit.edit(metric="length")
    amend(bandit.plan_file, bandit.grid(), "Another metric")
    assert registration_status(finish(bandit).stats()).endswith(
        "before any result existed, and amended 2 times, 1 of them after results existed."
    )
