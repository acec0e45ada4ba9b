"""A release's runs are found, whatever was edited around the upgrade."""

import runpy
from pathlib import Path

import pytest
import yaml

from rltrials.api.user_code import forget_modules
from rltrials.report.text.methods import unrecorded
from rltrials.study.kept_edits import keep_runs
from rltrials.study.registration import amend, binding_registration
from rltrials.study.study import Study
from rltrials.workflow.retraining import retraining

unpack = runpy.run_path(str(Path(__file__).parents[1] / "release/common.py"))["unpack"]
ARCHIVES = ("format-1/finished", "format-2/staged", "format-2/suite")


def upgrade(lab):
    """As a workflow does when it starts."""
    forget_modules()
    (study := Study(lab.plan_file, lab.grid(), None)).freeze()
    return study


def found(study):
    """The finished work that the plan leads to."""
    grid = study.grid
    files = [*map(grid.evaluation_file, (grid.runs | grid.trials).values()), study.looks.file(1)]
    return {study.paths.relative(file) for file in files if file.exists()}


@pytest.fixture
def released(lab, new_lab):
    def stored(archive):
        """Unpacks it into the lab, and returns what an upgrade finds if nothing was edited."""
        unpack(archive, lab.folder)
        lab.plan = yaml.safe_load(lab.plan_file.read_text())
        unpack(archive, (untouched := new_lab()).folder)
        work = found(upgrade(untouched))
        assert len(work) >= 7
        return work

    return stored


def append(file, text):
    file.write_text(file.read_text() + text)


@pytest.mark.parametrize("archive", ARCHIVES)
@pytest.mark.parametrize("edit", ["\n# Tidied up.\n", "\nUNUSED = 1\n", "budget", "evaluation"])
def test_an_edit_at_the_upgrade_can_be_undone(lab, released, archive, edit):
    work = released(archive)
    originals = {file: file.read_text() for file in (lab.plan_file, *lab.folder.glob("*.py"))}
    if edit == "budget":
        lab.edit(budget=2 * lab.plan["budget"])
    elif edit == "evaluation":
        lab.edit(evaluation={"seed": 7})
    else:
        for file in lab.folder.glob("*.py"):
            append(file, edit)
    upgrade(lab)
    for file, text in originals.items():
        file.write_text(text)
    assert found(upgrade(lab)) == found(upgrade(lab)) == work
    lab.study()  # Its registration holds it.


@pytest.mark.parametrize("archive", ARCHIVES)
def test_comments_may_be_edited_after_the_upgrade_and_an_amendment(lab, released, archive):
    work = released(archive)
    upgrade(lab)
    lab.edit(analysis={"seed": 7})
    assert len(amend(lab.plan_file, lab.grid(), "Another seed").differences) == 1
    for file in lab.folder.glob("*.py"):
        append(file, "\n# Tidied up.\n")
    assert found(lab.study()) == {name for name in work if not name.startswith("stages/")}


@pytest.mark.parametrize("archive", ARCHIVES)
def test_arms_may_be_renamed_at_the_upgrade(lab, released, archive):
    work = released(archive)
    lab.plan["arms"] = {f"new-{name}": arm for name, arm in lab.plan["arms"].items()}
    lab.edit(hypotheses=[])
    assert found(upgrade(lab)) == {name for name in work if not name.startswith("stages/")}


def test_an_edit_from_before_the_upgrade_can_be_kept(lab, released):
    work = released("format-2/staged")
    append(lab.folder / "made_up.py", "\nUNUSED = 1\n")
    assert "source made_up.py changed" in next(retraining(Study(lab.plan_file, lab.grid(), None)))
    grid, edit = keep_runs(lab.plan_file, lab.grid(), "It is unused", (), False)
    assert (sorted(edit.arms), len(grid.edits)) == (["high", "low", "near"], 2)
    assert found(lab.study()) == {name for name in work if not name.startswith("stages/")}


def test_reading_a_plan_writes_nothing(lab, released):
    released("format-2/staged")
    before = set(lab.folder.rglob("*.json"))
    assert found(lab.study())
    assert set(lab.folder.rglob("*.json")) == before


@pytest.mark.parametrize("archive", ARCHIVES)
def test_the_files_of_a_project_count_from_the_upgrade_on(lab, released, archive):
    work = released(archive)
    (lab.folder / "settings.json").write_text("1")
    assert found(study := upgrade(lab)) == work
    assert binding_registration(lab.plan_file, study.grid)
    assert "did not record the configs" in next(unrecorded(study.grid))
    (lab.folder / "settings.json").write_text("2")
    assert all(name.startswith("baselines/") for name in found(upgrade(lab)))
    (lab.folder / "settings.json").write_text("1")
    assert found(upgrade(lab)) == work
