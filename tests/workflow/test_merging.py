"""One study on two machines, as the guide to clusters shows it."""

import os
import pkgutil
import shutil
from unittest import mock

import pytest

from rltrials.errors import UserError
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import folder_hashes
from rltrials.storage.paths import StudyPaths
from rltrials.storage.plans import OtherResults, OtherResultsRecord
from rltrials.study import merging
from rltrials.study.merging import merge
from rltrials.study.other_results import other_results
from rltrials.study.registration import register
from rltrials.verify.folder import verify
from rltrials.workflow.finished_work import outdated_rule

CLAIM = [{"id": "H1", "arm": "b", "beats": "a"}]


def read_odd(lab):
    dial = lab.folder / "dial.py"
    odd = "import os\n        mean = ('ODD' in os.environ) + self.mean +"
    dial.write_text(dial.read_text().replace("mean = self.mean +", odd))


@pytest.fixture
def other(lab, new_lab):
    """A copy of the project. Its scores differ while the variable ODD is set."""
    lab.write_dial({"a": {}, "b": {"mean": 9}}, seeds=[1, 2, 3, 4], hypotheses=CLAIM)
    read_odd(lab)
    other = new_lab()
    shutil.copytree(lab.folder, other.folder, dirs_exist_ok=True)
    other.plan = lab.plan
    return other


@pytest.fixture
def run_part(play_out):
    def run(lab, **config):
        study = lab.study(**config)
        study.freeze()
        return play_out(study).paths

    return run


@pytest.mark.slow
def test_halves_of_the_seeds_give_the_verdict_of_the_whole(lab, other, finish, new_lab):
    whole = new_lab()
    shutil.copytree(lab.folder, whole.folder, dirs_exist_ok=True)
    register(lab.plan_file, lab.grid())
    shutil.copy(lab.folder / "tiny.registration.json", other.folder)
    lab.run("--config", "only_seeds=1,2")
    other.run("--config", "only_seeds=3,4")
    assert "Copied 4 runs" in lab.cli("merge", other.results, "results/tiny")
    assert "Runs to train: 0" in lab.run("results/tiny/stats.json", "results/tiny/ledger.csv")
    finish(whole)
    assert lab.table("scores.csv") == whole.table("scores.csv")
    assert lab.json("stats.json")["comparisons"][0]["verdict"] == "better"
    assert len(lab.ledger()) == 8
    assert "verifies" in lab.cli("verify", "results/tiny")


def test_a_run_of_both_counts_once_and_is_reported_if_it_differs(
    lab, other, run_part, finish, monkeypatch
):
    here = run_part(lab, only_seeds=[1, 2, 3])
    run_part(other, only_seeds=[2])
    with monkeypatch.context() as patch:
        patch.setenv("ODD", "1")
        there = run_part(other, only_seeds=[3, 4], only_arms=["b"])
    theirs, ours = folder_hashes(there.folder), folder_hashes(lab.run_folder("b", 3))
    merged = merge(there, here)
    assert merged.added == [lab.run_paths("b", 4).name]
    assert (len(merged.repeated), merged.differing) == (3, [lab.run_paths("b", 3).name])
    once = folder_hashes(here.folder)
    assert not merge(there, here).added and folder_hashes(here.folder) == once
    assert (folder_hashes(there.folder), folder_hashes(lab.run_folder("b", 3))) == (theirs, ours)
    (told,) = finish(lab).stats().disclosures
    assert "merged" in told and "b seed 3 scored" in told and "seed 2" not in told
    assert sum(attempt.job == "train" for attempt in read_attempts(here)) == 8 + 3
    merge(here, there)
    merge(there, here)
    assert len(read_attempts(here)) == len(read_attempts(there)) == 2 * (8 + 3)


def test_a_finished_report_is_made_again_to_tell_of_a_merge(lab, other, run_part, finish):
    study = finish(lab)
    with mock.patch.dict(os.environ, ODD="1"):
        there = run_part(other, only_seeds=[1], only_arms=["b"])
    merge(there, study.paths)
    assert outdated_rule(study) == "scores"
    (told,) = finish(lab).stats().disclosures
    assert "b seed 1 scored" in told and not verify(lab.results).faults


def test_the_copy_holds_no_other_results_but_those_that_it_knew_of(
    lab, other, run_part, monkeypatch
):
    here, there = run_part(lab, only_seeds=[1]), run_part(other, only_seeds=[1])
    pilot = OtherResults(folder="old/tiny", runs=2, started_utc="2020-01-01T00:00:00Z")
    OtherResultsRecord(found=[pilot]).write(there.other_results)
    monkeypatch.chdir(lab.folder)
    merge(StudyPaths(shutil.copytree(there.folder, lab.folder / "copied/tiny")), here)
    assert other_results(lab.grid()) == [pilot]


def test_a_link_in_a_run_stays_a_link(lab, other, run_part):
    here, there = run_part(lab, only_seeds=[1]), run_part(other, only_seeds=[2])
    links = {"best.json": "action.json", "data": str(other.plan_file), "gone": "absent"}
    for name, to in links.items():
        (other.run_paths("a", 2).snapshot(2) / name).symlink_to(to)
    merge(there, here)
    snapshot = lab.run_paths("a", 2).snapshot(2)
    assert {name: str((snapshot / name).readlink()) for name in links} == links


@pytest.mark.parametrize("decision", ["look", "tuning"])
def test_a_decision_comes_only_with_the_runs_that_it_rests_on(lab, other, run_part, decision):
    tuning = {"trials": 2, "budget": 2, "episodes": 1, "space": {"options.x": [0, 50]}}
    for each in (lab, other):
        each.write_two_stages() if decision == "look" else each.edit(tuning=tuning)
        read_odd(each)
    here = run_part(lab, **{} if decision == "look" else {"only_seeds": [1]})
    shutil.rmtree(here.folder / "stages", ignore_errors=True)
    for file in here.folder.glob("trials/*/best-*"):
        file.unlink()
    with mock.patch.dict(os.environ, ODD="1"):
        there = run_part(other, **{} if decision == "look" else {"only_seeds": [2]})
    with pytest.raises(UserError, match="Merge the other way"):
        merge(there, here)


def test_runs_that_were_scored_otherwise_are_not_merged(lab, other, run_part):
    here, there = run_part(lab, only_seeds=[1]), run_part(other, only_seeds=[2])
    table = merging.AliasTable.of(there)
    (evaluation,) = (alias for alias in table.aliases if alias.kind == "evaluation")
    evaluation.runs[other.run_paths("b", 2).name] = "as by an arm that each added later"
    table.write(there.aliases)
    with pytest.raises(UserError, match="scored in another way"):
        merge(there, here)


def killed_in(run, function):
    def step(path, *arguments, **options):
        if run in str(path) and "duplicates" not in str(path):
            raise KeyboardInterrupt
        return function(path, *arguments, **options)

    return step


def test_a_finished_run_takes_the_place_of_an_unfinished_one(lab, other, run_part, finish):
    here, there = run_part(lab, only_seeds=[1]), run_part(other, only_seeds=[1])
    run = lab.run_paths("a", 1)
    for file in (run.trained, *run.folder.glob("evaluation-*")):
        file.unlink()
    for step in ("pathlib.Path.unlink", "shutil.copytree"):  # It is killed before each of these.
        killed = killed_in(run.name, pkgutil.resolve_name(step))
        with mock.patch(step, killed), pytest.raises(KeyboardInterrupt):
            merge(there, here)
    assert merge(there, here).added == [run.name]
    assert folder_hashes(run.attempts).items() >= {
        it for it in folder_hashes(run.folder / "attempts").items() if it[0].endswith(".json")
    }
    assert folder_hashes(run.folder) == folder_hashes(other.run_folder("a", 1))
    assert (lab.results / f"set-aside/{run.name}-1/curve.jsonl").exists()
    assert not finish(lab).stats().disclosures


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ({"a": {}, "b": {"mean": 8}}, "the arm b has another name, other settings"),
        ({"a": {}, "c": {"mean": 9}}, "the arm c has another name"),
    ],
)
def test_folders_of_different_plans_are_not_merged(lab, other, run_part, arms, message):
    other.edit(hypotheses=[])
    other.plan["arms"] = {name: {"learner": settings} for name, settings in arms.items()}
    other.edit()
    here, there = run_part(lab, only_seeds=[1]), run_part(other, only_seeds=[2])
    before = folder_hashes(here.folder / "runs")
    with pytest.raises(UserError, match=message):
        merge(there, here)
    with pytest.raises(UserError, match="not the folder of a study"):
        merge(StudyPaths(other.folder), here)
    there.aliases.unlink()
    with pytest.raises(UserError, match="An earlier release wrote"):
        merge(there, here)
    assert folder_hashes(here.folder / "runs") == before
