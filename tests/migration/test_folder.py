"""The migration of a folder survives a kill, hides no edit, and leaves a reader's folder alone."""

import json
import os
import runpy
import shutil
from itertools import count
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rltrials
from rltrials.cli import app
from rltrials.jobs import summaries
from rltrials.migration.folder import is_old, migrate
from rltrials.report.own_files import remove_outdated_summaries
from rltrials.storage.locks import lock
from rltrials.storage.paths import StudyPaths
from rltrials.verify.folder import verify
from rltrials.watch.dashboard.study_state import read_state

COMMON = runpy.run_path(str(Path(__file__).parents[1] / "release/common.py"))
EVALUATION = "runs/frozen/1-a8764901e3bd/evaluation-ea9deedf.json"


def stored(archive, folder):
    return StudyPaths(COMMON["unpack"](archive, folder) / "results" / Path(archive).name)


def tree(folder):
    """Without the scratch files that a kill leaves."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".tmp" not in str(path))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def faults(paths):
    return " ".join(verify(paths.folder).faults)


def killed_at(write, paths):
    """Migrate in a process that dies before that change to a file. Returns whether it did."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return bool(status)
    try:
        changes = count()

        def dying(change):
            return lambda *a, **k: os._exit(9) if next(changes) == write else change(*a, **k)

        os.fsync = lambda _: None
        for name in ("replace", "rename", "unlink", "mkdir", "rmdir"):
            setattr(os, name, dying(getattr(os, name)))
        migrate(paths)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("archive", ["format-1/finished", "format-1/table", "format-2/finished"])
def test_a_kill_at_any_write_changes_nothing_in_the_end(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    original = stored(archive, tmp_path).folder
    for unneeded in ("figures", "logs", "report.html", "runs/*/[2-9]-*", "baselines"):
        for path in original.glob(unneeded):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for file in list(original.glob("runs/*/1-*/evaluation-*.json"))[:1]:
        file.unlink()  # As when Snakemake was about to repeat its job.
    migrate(whole := StudyPaths(shutil.copytree(original, tmp_path / "whole")))
    for write in count():
        paths = StudyPaths(shutil.copytree(original, tmp_path / "cut", copy_function=os.link))
        killed = killed_at(write, paths)
        migrate(paths)
        assert tree(paths.folder) == tree(whole.folder), write
        if not killed:
            break
        shutil.rmtree(paths.folder)
    assert write > 5 and not is_old(paths)


def test_the_migration_only_adds_to_what_was_stored(tmp_path):
    paths = stored("format-1/finished", tmp_path)
    before = tree(paths.folder)
    migrate(paths)
    after = tree(paths.folder)
    for name, content in before.items():
        if name not in after:  # A hidden copy
            assert before[name.with_name(f"{name.name[1:]}.json")] == content
        elif after[name] != content:
            new = json.loads(after[name])
            assert all(new[k] == it for k, it in json.loads(content).items() if k != "format")


def test_a_folder_of_a_later_format_is_refused(tmp_path):
    paths = stored("format-2/overshoot", tmp_path)
    paths.format.write_text('{"format": 99}')
    assert "Upgrade rltrials" in faults(paths)
    for call in (lambda: migrate(paths), lambda: rltrials.load(paths.folder)):
        with pytest.raises(rltrials.UserError, match="has format 99"):
            call()


def test_a_folder_in_use_is_not_migrated(tmp_path):
    paths = stored("format-1/table", tmp_path)
    before = tree(paths.folder)
    with lock(paths.controller_lock), pytest.raises(rltrials.UserError, match="another process"):
        migrate(paths)
    assert tree(paths.folder) == before


def test_an_old_run_that_is_copied_in_later_is_migrated_too(tmp_path):
    paths, other = (stored("format-1/finished", tmp_path / name) for name in "ab")
    run = paths.run(EVALUATION.rpartition("/")[0])
    migrate(paths)
    for folder in (run.folder, run.attempts):
        shutil.rmtree(folder)
    shutil.copytree(other.folder / run.name, run.folder)
    migrate(paths)
    assert json.loads((paths.folder / EVALUATION).read_text())["sha256"]


def test_summaries_that_an_old_release_writes_later_are_migrated_too(tmp_path):
    paths, other = (stored("format-2/suite", tmp_path / name) for name in "ab")
    migrate(paths)
    shutil.copy(other.summaries().protocols()[0], paths.folder)
    assert not faults(paths)


def raise_score(content):
    content["evaluations"][-1]["scores"]["return"] = 9.0


def raise_episodes(content):
    raise_score(content)
    for episode in content["evaluations"][-1]["episodes"]:
        episode["metrics"]["return"] = 9.0


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        (EVALUATION, raise_score),
        (EVALUATION, raise_episodes),
        ("stats.json", lambda content: content["arms"]["frozen"].update(iqm=9.0)),
        ("registration.json", lambda content: content.update(results_existed=True)),
    ],
)
def test_an_edit_in_format_1_is_found_before_and_after(tmp_path, name, change, migrated):
    paths = stored("format-1/finished", tmp_path)
    if migrated:
        migrate(paths)
    edit(paths.folder / name, change)
    assert str(paths.folder / name) in faults(paths)


@pytest.mark.parametrize("change", [raise_score, raise_episodes])
def test_an_edited_evaluation_gets_no_hash(tmp_path, change):
    paths = stored("format-1/finished", tmp_path)
    edit(file := paths.folder / EVALUATION, change)
    if change is raise_score:
        file.with_name(f".{file.stem}").unlink()
    with pytest.raises(rltrials.UserError, match="was edited"):
        migrate(paths)
    assert "sha256" not in file.read_text() and is_old(paths)


@pytest.mark.parametrize("edited", [False, True])
def test_summaries_of_format_2_still_vouch_for_evaluations_of_format_1(tmp_path, edited):
    paths = stored("format-2/finished", tmp_path)
    file = paths.folder / EVALUATION
    if edited:  # In a way that nothing but their hash of it shows.
        file.with_name(f".{file.stem}").unlink()
        edit(file, lambda content: content["evaluations"][0].update(distinct_episodes=99))
    migrate(paths)
    assert f"{file} was changed" in faults(paths) if edited else not faults(paths)


def pass_for_format_1(content):
    raise_score(content)
    content.update(format=1, sha256=None)


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        ("runs/long/1-*/evaluation-*.json", raise_score),
        ("runs/long/1-*/evaluation-*.json", pass_for_format_1),
        ("stats.json", lambda content: content["comparisons"][0].update(verdict="worse")),
        ("protocol-*.json", lambda content: content["runs"].pop()),
        ("protocol-*.json", lambda content: content.update(sha256=None)),
        ("attempts/runs/long/1-*/train-1.json", lambda content: content.update(started=0)),
    ],
)
def test_an_edit_in_format_2_outlives_the_migration(tmp_path, pattern, change):
    paths = stored("format-2/overshoot", tmp_path)
    edit(file := next(paths.folder.glob(pattern)), change)
    migrate(paths)
    assert str(file) in faults(paths)


def test_format_1_verifies_as_far_as_its_files_allow_and_whole_once_summarised(tmp_path, lab):
    paths = stored("format-1/finished", tmp_path)
    findings = verify(paths.folder)
    assert not findings.faults and "amended 1 time after results existed" in findings.results[0]
    assert "rltrials 0.1.0" in findings.limits[0] and "in 4 evaluations" in findings.limits[1]
    lab.folder, lab.plan_file = tmp_path, tmp_path / "plan.yaml"
    (study := lab.study()).migrate()
    remove_outdated_summaries(study)
    summaries.scores(study)
    summaries.stats(study)
    findings = verify(paths.folder)
    assert not findings.faults and "verdicts in stats.json follow" in " ".join(findings.passed)


def test_scores_that_were_read_from_logs_get_no_verdict_until_they_are_read_again(tmp_path):
    findings = verify(stored("format-2/overshoot", tmp_path).folder)
    assert not findings.faults
    assert findings.results[-1].startswith("H1 has no verdict until the study is run again")


COMMANDS = {
    "status": ["status", "plan.yaml"],
    "publish": ["publish", "{run}", "--out", "export"],
    "verify": ["verify", "{study}", "--plan", "plan.yaml", "--replay", "*"],
    "analyze": ["analyze", "{study}", "--metric", "return", "--out", "out", "--no-figures"],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("archive", "names"),
    [
        ("format-1/finished", ["status", "publish", "verify"]),
        ("format-1/tasks", ["status"]),
        ("format-2/suite", COMMANDS),
        ("format-2/staged", ["status", "verify"]),
    ],
)
def test_reading_a_study_changes_nothing_in_it(archive, names, tmp_path, monkeypatch):
    """By comparison, since a folder's permissions do not stop root."""

    def state():
        entries = [paths.folder, *paths.folder.rglob("*")]
        return tree(paths.folder), {path: path.lstat().st_mtime_ns for path in entries}

    paths = stored(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    before, run = state(), min(paths.folder.glob("runs/*/*"))
    for name in names:
        words = [word.format(run=run, study=paths.folder) for word in COMMANDS[name]]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        assert state() == before, name
    assert not read_state(paths.folder).problems
    assert len(rltrials.load(paths.folder).curves)
    assert state() == before
    COMMON["cli"](tmp_path, "run", "plan.yaml", "--dry-run")
    assert state() == before
