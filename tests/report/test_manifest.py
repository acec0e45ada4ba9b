"""Copying into a folder that is someone else's."""

import hashlib

import pytest

from rltrials.report.own_files import remove_outdated_summaries
from rltrials.report.paper.destination import outdated_copies
from rltrials.storage.files import write_text
from rltrials.storage.manifest import MANIFEST, Manifest, sync_folder
from rltrials.study.study import Study


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target"


@pytest.fixture
def send(tmp_path_factory, target):
    def send(files):
        source = tmp_path_factory.mktemp("source")
        for name, text in files.items():
            write_text(source / name, text)
        return " ".join(sync_folder(source, target, "study", "protocol"))

    return send


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_own_files_are_replaced_and_removed_and_no_others(send, target):
    write_text(target / "notes", "mine")
    assert not send({"a": "1", "same": "1", "figures/old": "1"})
    age = (target / "same").stat().st_mtime_ns
    assert not send({"a": "2", "same": "1"})
    assert content(target) == {"a": "2", "same": "1", "notes": "mine"}
    assert (target / "same").stat().st_mtime_ns == age and not (target / "figures").exists()


def test_a_file_of_the_users_stays_with_a_warning_each_time(send, target):
    write_text(target / "a", "mine")
    for _ in range(2):
        assert "was not written by rltrials" in send({"a": "1", "b": "1"})
    send({"b": "2"})
    assert content(target) == {"a": "mine", "b": "2"}


def test_an_edited_file_stays_and_is_named_once_it_is_out_of_date(send, target):
    send({"a": "1", "b": "1"})
    write_text(target / "a", "edited")
    write_text(target / "b", "edited")
    assert not send({"a": "1", "b": "1"})
    warnings = send({"a": "2"})
    assert "a was edited" in warnings and "b is no longer exported" in warnings
    assert "a was edited" in send({"a": "2"})
    assert content(target) == {"a": "edited", "b": "edited"}
    (target / "a").unlink()
    assert not send({"a": "2"}) and content(target)["a"] == "2"


def test_nothing_outside_the_folder_is_touched(send, target, tmp_path):
    send({"a": "1"})
    outside = tmp_path / "outside"
    write_text(outside / "a", "1")
    (target / "figures").symlink_to(outside)
    digest = hashlib.sha256(b"1").hexdigest()
    names = ("../outside/a", str(outside / "a"), "figures/a")
    Manifest(owner="study", files=dict.fromkeys(names, digest)).write(target / MANIFEST)
    assert "OUT OF DATE" in send({"figures/b": "2"})
    assert content(outside) == {"a": "1"}


def test_a_change_of_protocol_takes_exports_back_and_names_a_papers_copy(lab, target, capsys):
    source = lab.folder / "source"
    for name in ("scores.tex", "figures/a.pdf"):
        write_text(source / name, "1")
    before = Study(lab.plan_file, lab.grid(paper=target), None)
    before.freeze()
    before.protocol_file.touch()
    for folder in (lab.results / "paper", lab.results / "cards", target / "tiny"):
        sync_folder(source, folder, "tiny", before.protocol_key)
    write_text(lab.results / "paper/scores.tex", "edited")
    remove_outdated_summaries(before)
    assert len(content(lab.results / "cards")) == 2 and not outdated_copies(before)

    after = Study(lab.plan_file, lab.grid(budget=256), None)
    remove_outdated_summaries(after)
    assert content(lab.results / "paper") == {"scores.tex": "edited"}
    assert "scores.tex was edited" in capsys.readouterr().err
    assert not (lab.results / "cards").exists() and len(content(target)) == 2
    own, copy = outdated_copies(after)
    assert f"{target / 'tiny'} is OUT OF DATE" in copy and "paper is OUT OF DATE" in own

    # An edited table with the old numbers is told of for as long as it lies among the new ones.
    write_text(source / "scores.tex", "2")
    for folder in (lab.results / "paper", target / "tiny"):
        sync_folder(source, folder, "tiny", after.protocol_key)
    (own,) = outdated_copies(after)
    assert "still hold earlier results" in own
    (lab.results / "paper/scores.tex").unlink()
    sync_folder(source, lab.results / "paper", "tiny", after.protocol_key)
    assert not outdated_copies(after)
