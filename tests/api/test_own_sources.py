import pytest

from rltrials.errors import UserError
from rltrials.study.protocol import differences, protocol


def sources(folder, **environment):
    return folder.study(environment=environment).grid.environment.sources()


@pytest.mark.parametrize(
    ("name", "file", "role"),
    [
        ("gymnasium", "docking", "environment"),
        ("text", "shelves", "environment"),
        ("learner", "tabular", "learner"),
    ],
)
def test_only_an_edit_of_code_changes_the_runs_and_the_protocol(example, name, file, role):
    folder = example(name)
    before = folder.study().grid
    registered = protocol(before)
    folder.study().freeze()
    folder.replace(f"{file}.py", "A home-made", "Another")
    reworded = folder.study().grid
    assert (reworded.runs.keys(), protocol(reworded)) == (before.runs.keys(), registered)
    folder.replace(f"{file}.py", "\nclass ", "\nLIMIT = 3\nclass ")
    after = folder.study().grid
    assert not [run for run in before.runs if run in after.runs and run.startswith("runs/")]
    changed = {difference.setting for difference in differences(registered, after)}
    assert {f"arms.{arm}.{role}.sources.{file}" for arm in after.arms} <= changed


def test_neither_the_place_nor_line_endings_count(example, tmp_path):
    folder = example("gymnasium")
    runs = list(folder.study().grid.runs)
    source = (folder.path / "docking.py").read_bytes()
    (folder.path / "docking.py").write_bytes(b"\xef\xbb\xbf" + source.replace(b"\n", b"\r\n"))
    folder.lab.plan_file = folder.path.rename(tmp_path / "a b") / "plan.yaml"
    assert list(folder.study().grid.runs) == runs


def test_imports_from_the_same_folder_are_followed(example):
    folder = example("gymnasium")
    folder.write("ship.py", "import numpy, json\nfrom parts.hull import Hull as Ship")
    folder.write("parts/__init__.py", "")
    folder.write(
        "parts/hull.py", "from docking import Docking as Hull\ndef f():\n from . import fin"
    )
    folder.write("parts/fin.py", "import ship")
    folder.write("parts/spare.py", "")
    folder.write("noise.py", "def add(env): return env")
    folder.write("numpy/data.txt", "A folder that only looks like a package.")
    found = sources(folder, id="ship:Ship", wrappers=["noise:add", "gymnasium.wrappers:ClipAction"])
    assert list(found) == ["docking", "noise", "parts", "parts.fin", "parts.hull", "ship"]


def test_a_registered_id_counts_its_entry_point(example):
    folder = example("gymnasium")
    folder.write("ids.py", "import gymnasium\ngymnasium.register('Dock-v7', 'docking:Docking')")
    environment = folder.checked(environment={"id": "ids:Dock-v7"}).grid.environment
    assert list(environment.sources()) == ["docking", "ids"]


def test_an_installed_package_counts_without_its_neighbours(example, tmp_path, monkeypatch):
    (package := tmp_path / "site-packages/fleet").mkdir(parents=True)
    (package / "__init__.py").write_text("import neighbour, fleet.ships")
    (package / "ships.py").touch()
    (package.parent / "neighbour.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    assert list(sources(example("gymnasium"), id="fleet:Ship")) == ["fleet", "fleet.ships"]


def test_the_hashes_of_built_in_kinds_hold_no_code(lab):
    assert [part.sources() for part in lab.grid().arms["slow"].components()] == [{}, {}]


@pytest.mark.parametrize("name", ["code", "yaml", "sys"])
def test_a_file_with_the_name_of_another_module_is_refused(example, name):
    folder = example("gymnasium")
    (folder.path / "docking.py").rename(folder.path / f"{name}.py")
    with pytest.raises(UserError, match=f"another module is named '{name}'.*Rename yours"):
        sources(folder, id=f"{name}:Docking")
